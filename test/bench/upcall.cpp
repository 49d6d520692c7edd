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
    post_receive(pair.endpoint, rally_.in);
    post_receive(pair.endpoint, rally_.in);
    set_policy(DAT_UPCALL_SINGLE_INSTANCE);
  }
  UpcallRally(const UpcallRally&) = delete;
  UpcallRally& operator=(const UpcallRally&) = delete;
  ~UpcallRally() {
    set_policy(DAT_UPCALL_TEARDOWN);
    pair_.team.barrier();
  }

  /// The other rank only answers, so it has nothing to do here.
  void run(std::size_t round_trips) {
    if (!pair_.team.leads()) return;
    remaining_ = round_trips;
    post_send(pair_.endpoint, rally_.next_to_send());
    finished_.acquire();
  }

 private:
  void set_policy(DAT_UPCALL_POLICY policy) {
    const DAT_UPCALL_OBJECT upcall{
        .instance_data = this, .upcall_func = [](void* self, const DAT_EVENT* event, DAT_BOOLEAN) {
          static_cast<UpcallRally*>(self)->on_completion(Completion(*event));
        }};
    check(dat_evd_modify_upcall(pair_.adapter.completions, policy, &upcall, DAT_UPCALL_INVOC_ANY),
          "dat_evd_modify_upcall");
  }

  void on_completion(const Completion& completion) {
    if (!completion.is_receive) return;
    rally_.check_received();
    const bool last = pair_.team.leads() && --remaining_ == 0;
    if (!last) post_send(pair_.endpoint, rally_.next_to_send());
    post_receive(pair_.endpoint, rally_.in);
    if (last) finished_.release();
  }

  Pair& pair_;
  Rally rally_;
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
