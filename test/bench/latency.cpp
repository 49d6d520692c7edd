#include <atomic>
#include <vector>

#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"
#include "test/bench/ping_pong.hpp"

namespace dapple::bench {
namespace {

void report_send_latency(Team& team, const Options& options, Waiting waiting) {
  Pair pair(team, options, waiting);
  Rally rally(pair, options.size);
  const auto work = [&](std::size_t count) { send_round_trips(pair, pair.endpoint, rally, count); };
  const double round_trip =
      options.count > 0 ? team.time(options.count, work) : team.time_for(options.seconds, work);
  team.report({{"seconds", round_trip / 2}});
}

enum class BetweenLooks { dequeue, nothing };

/// The ping-pong that MPIs use: the target sees an RDMA write by watching its last word.
void report_write_latency(Team& team, const Options& options, BetweenLooks between) {
  Pair pair(team, options);
  Rally rally(pair, options.size);
  const DAT_RMR_TRIPLET target = rally.in.swap(team);
  const std::atomic_ref tail(
      *reinterpret_cast<std::uint64_t*>(rally.in.bytes.last(word_size).data()));

  const auto write = [&] {
    post_write(pair.endpoint, rally.next_to_send(), target);
    pair.adapter.next_completion();
  };
  const auto watch = [&] {
    while (tail.load(std::memory_order_acquire) != rally.expected()) {
      DAT_EVENT event;
      if (between == BetweenLooks::dequeue && try_dequeue(pair.adapter.completions, event)) {
        fail_event(event);
      }
    }
    rally.check_received();
  };
  const double round_trip = team.time_for(options.seconds, [&](std::size_t count) {
    for (std::size_t trip = 0; trip < count; ++trip) {
      if (team.leads()) write();
      watch();
      if (!team.leads()) write();
    }
  });
  team.report({{"seconds", round_trip / 2}});
}

/// An endpoint for each other rank. Pairs connect in one agreed order, so each knows who called.
std::vector<DAT_EP_HANDLE> connect_all(Team& team, Adapter& adapter) {
  const auto qualifiers = team.gather(adapter.qualifier);
  std::vector<DAT_EP_HANDLE> endpoints;
  for (int caller = 0; caller < team.size(); ++caller) {
    if (caller < team.rank()) adapter.accept(endpoints.emplace_back(adapter.create_endpoint()));
    for (int peer = caller + 1; caller == team.rank() && peer < team.size(); ++peer) {
      adapter.connect(endpoints.emplace_back(adapter.create_endpoint()), qualifiers[peer]);
    }
    team.barrier();
  }
  return endpoints;
}

}  // namespace

void send_latency(Team& team, const Options& options) {
  report_send_latency(team, options, Waiting::poll);
}

void wait_latency(Team& team, const Options& options) {
  report_send_latency(team, options, Waiting::block);
}

void write_dequeue_latency(Team& team, const Options& options) {
  report_write_latency(team, options, BetweenLooks::dequeue);
}

void write_spin_latency(Team& team, const Options& options) {
  report_write_latency(team, options, BetweenLooks::nothing);
}

void all_to_all(Team& team, const Options& options) {
  const std::size_t peers = team.size() - 1;
  const HeapBuffer memory((peers + 1) * options.size);
  Adapter adapter(options.adapter, Waiting::block);
  const Region whole(adapter, memory.bytes());
  const auto slot = [&](std::size_t index) {
    return whole.part(index * options.size, options.size);
  };
  const Region out = slot(peers);
  const std::vector<DAT_EP_HANDLE> endpoints = connect_all(team, adapter);

  std::uint64_t round = 0;
  const double seconds = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      stamp(out.bytes, ++round);
      for (std::size_t peer = 0; peer < peers; ++peer) {
        post_receive(endpoints[peer], slot(peer), peer);
      }
      for (DAT_EP_HANDLE endpoint : endpoints) post_send(endpoint, out);
      for (std::size_t done = 0; done < 2 * peers; ++done) {
        const Completion completion = adapter.next_completion();
        if (completion.is_receive) check_stamp(slot(completion.tag).bytes, round);
      }
    }
  });
  team.report({{"seconds", seconds}});
}

}  // namespace dapple::bench
