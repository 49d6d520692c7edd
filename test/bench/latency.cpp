#include <atomic>
#include <vector>

#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"
#include "test/bench/ping_pong.hpp"

namespace dapple::bench {
namespace {

template <Touch touch = Touch::stamps>
void report_send_latency(Team& team, const Options& options, Waiting waiting) {
  Pair pair(team, options, waiting);
  Rally<touch> rally(pair, options.size);
  const auto work = [&](std::size_t count) { send_round_trips(pair, pair.endpoint, rally, count); };
  const double round_trip =
      options.count > 0 ? team.time(options.count, work) : team.time_for(options.seconds, work);
  team.report({{"seconds", round_trip / 2}});
}

enum class BetweenLooks { dequeue, nothing, nothing_after_a_burst };

/// As an MPI's progress loop makes them, before it settles down to watch memory.
constexpr int burst_of_dequeues = 32;

/// The ping-pong that MPIs use: the target sees an RDMA write by watching its last word.
void report_write_latency(Team& team, const Options& options, BetweenLooks between) {
  Pair pair(team, options);
  Rally rally(pair, options.size);
  const DAT_RMR_TRIPLET target = pair.swap(rally.in.lmr, rally.in.bytes);
  const std::atomic_ref tail(
      *reinterpret_cast<std::uint64_t*>(rally.in.bytes.last(word_size).data()));

  const auto write = [&] {
    pair.endpoint.post_rdma_write(rally.next_to_send(), target);
    pair.adapter.next_completion();
  };
  const auto dequeue_nothing = [&] {
    require(!pair.adapter.completions.dequeue(), "a stray completion came");
  };
  const auto watch = [&] {
    if (between == BetweenLooks::nothing_after_a_burst) {
      for (int call = 0; call < burst_of_dequeues; ++call) dequeue_nothing();
    }
    while (tail.load(std::memory_order_acquire) != rally.expected()) {
      if (between == BetweenLooks::dequeue) dequeue_nothing();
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
std::vector<Endpoint> connect_all(Team& team, const Adapter& adapter) {
  const auto qualifiers = team.gather(adapter.listener().qualifier);
  std::vector<Endpoint> endpoints;
  for (int caller = 0; caller < team.size(); ++caller) {
    if (caller < team.rank()) adapter.accept(endpoints.emplace_back(adapter.create_endpoint()));
    for (int peer = caller + 1; caller == team.rank() && peer < team.size(); ++peer) {
      adapter.connect(endpoints.emplace_back(adapter.create_endpoint()),
                      {adapter.ia.address(), qualifiers[peer]});
    }
    team.barrier();
  }
  return endpoints;
}

}  // namespace

void send_latency(Team& team, const Options& options) {
  report_send_latency(team, options, Waiting::poll);
}

void touched_send_latency(Team& team, const Options& options) {
  report_send_latency<Touch::every_byte>(team, options, Waiting::poll);
}

void latency_beside_idle(Team& team, const Options& options) {
  Pair pair(team, options);
  const Adapter neighbour(options.idle_adapter != nullptr ? options.idle_adapter : options.adapter);
  std::deque<Endpoint> idle;
  for (std::size_t made = 0; made < options.count; ++made) {
    const Endpoint& mine = idle.emplace_back(pair.adapter.create_endpoint());
    pair.adapter.join(mine, neighbour, idle.emplace_back(neighbour.create_endpoint()));
    if (options.transport != nullptr) require_transport(mine, "tcp");
  }
  Rally rally(pair, options.size);
  team.report({{"seconds", time_sends(pair, rally, options.seconds)}});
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

void write_burst_latency(Team& team, const Options& options) {
  report_write_latency(team, options, BetweenLooks::nothing_after_a_burst);
}

void all_to_all(Team& team, const Options& options) {
  const std::size_t peers = team.size() - 1;
  const Adapter adapter(options.adapter, Waiting::block);
  const Buffer memory(adapter.pz, (peers + 1) * options.size);
  const auto slot = [&](std::size_t index) {
    return memory.bytes.subspan(index * options.size, options.size);
  };
  const Bytes out = slot(peers);
  const std::vector<Endpoint> endpoints = connect_all(team, adapter);

  std::uint64_t round = 0;
  const double seconds = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      stamp(out, ++round);
      for (std::size_t peer = 0; peer < peers; ++peer) {
        endpoints[peer].post_recv(memory.lmr.segment(slot(peer)), peer);
      }
      for (const Endpoint& endpoint : endpoints) endpoint.post_send(memory.lmr.segment(out));
      for (std::size_t done = 0; done < 2 * peers; ++done) {
        const Completion completion = adapter.next_completion();
        if (completion.operation == DAT_DTO_RECEIVE) check_stamp(slot(completion.number()), round);
      }
    }
  });
  team.report({{"seconds", seconds}});
}

}  // namespace dapple::bench
