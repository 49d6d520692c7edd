// The send ping-pong on kDAPL: every step after the first is taken inside an upcall.
#include <semaphore>

#include "test/bench/command_line.hpp"
#include "test/bench/ping_pong.hpp"

namespace dapple::bench {
namespace {

class UpcallRally {
 public:
  UpcallRally(Pair& pair, std::size_t size) : pair_(pair), rally_(pair, size) {
    // Two receives stay posted throughout, so a run needs no set-up that could race an upcall.
    pair.endpoint.post_recv(rally_.in.whole);
    pair.endpoint.post_recv(rally_.in.whole);
    pair.adapter.completions.start_upcalls(*this);
  }
  UpcallRally(const UpcallRally&) = delete;
  UpcallRally& operator=(const UpcallRally&) = delete;
  ~UpcallRally() {
    pair_.adapter.completions.stop_upcalls();
    pair_.team.barrier();
  }

  /// The other rank only answers, so it has nothing to do here.
  void run(std::size_t round_trips) {
    if (!pair_.team.leads()) return;
    remaining_ = round_trips;
    pair_.endpoint.post_send(rally_.next_to_send());
    finished_.acquire();
  }

  void operator()(const Event& event) {
    if (event.expect<Completion>().operation != DAT_DTO_RECEIVE) return;
    rally_.check_received();
    const bool last = pair_.team.leads() && --remaining_ == 0;
    if (!last) pair_.endpoint.post_send(rally_.next_to_send());
    pair_.endpoint.post_recv(rally_.in.whole);
    if (last) finished_.release();
  }

 private:
  Pair& pair_;
  Rally<> rally_;
  std::size_t remaining_ = 0;
  std::binary_semaphore finished_{0};
};

void upcall_latency(Team& team, const Options& options) {
  Pair pair(team, options);
  UpcallRally rally(pair, options.size);
  const double round_trip =
      team.time_for(options.seconds, [&](std::size_t count) { rally.run(count); });
  team.report({{"seconds", round_trip / 2}});
}

constexpr Benchmark benchmarks[] = {
    {"upcall-latency", 2, upcall_latency, "half a round trip of sends, driven by upcalls"},
};

}  // namespace
}  // namespace dapple::bench

int main(int argc, char** argv) {
  return dapple::bench::run_command_line(dapple::bench::benchmarks, argc, argv);
}
