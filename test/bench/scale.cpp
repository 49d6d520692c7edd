#include <dirent.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "dat/base/handle_arena.hpp"
#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"
#include "test/bench/ping_pong.hpp"

namespace dapple::bench {
namespace {

/// The number after `key` in a file of /proc.
std::int64_t proc_value(const char* path, std::string_view key) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) fail("cannot open", path);
  std::int64_t value = -1;
  for (char line[256]; std::fgets(line, sizeof line, file) != nullptr;) {
    if (std::string_view(line).starts_with(key)) value = std::atoll(line + key.size());
  }
  std::fclose(file);
  if (value < 0) fail(path, "a field is missing");
  return value;
}

std::int64_t count_descriptors() {
  DIR* folder = opendir("/proc/self/fd");
  require(folder != nullptr, "cannot list descriptors");
  std::int64_t count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

/// What this process holds at the moment of construction.
struct Footprint {
  std::int64_t private_bytes = 1024 * proc_value("/proc/self/smaps_rollup", "Anonymous:");
  /// A page that two processes map counts half in each.
  std::int64_t shared_bytes = 1024 * proc_value("/proc/self/smaps_rollup", "Pss_Shmem:");
  std::int64_t descriptors = count_descriptors();
  std::int64_t threads = proc_value("/proc/self/status", "Threads:");
};

/// The most that any rank has grown since a footprint was taken.
struct Growth {
  Growth(Team& team, const Footprint& before) {
    team.barrier();
    const Footprint now;
    const std::int64_t own = now.private_bytes - before.private_bytes;
    private_bytes = static_cast<double>(team.max(own));
    all_bytes = static_cast<double>(team.sum(own + now.shared_bytes - before.shared_bytes));
    descriptors = static_cast<double>(team.max(now.descriptors - before.descriptors));
    threads = static_cast<double>(team.max(now.threads - before.threads));
  }

  void report(const Team& team, std::size_t cycles, double seconds_each) const {
    team.report({{"cycles", static_cast<double>(cycles)},
                 {"seconds", seconds_each},
                 {"bytes", all_bytes},
                 {"descriptors", descriptors},
                 {"threads", threads}});
  }

  double private_bytes;
  double all_bytes;  ///< private and shared, in all ranks together
  double descriptors;
  double threads;
};

/// Freed handles rest in a quarantine before they are used again. It is bounded, and no leak.
void fill_quarantine(const Adapter& adapter) {
  for (std::size_t made = 0; made < 2 * dat::handle_quarantine; ++made) Pz(adapter.ia).reset();
}

/// Connects a new endpoint, calls `use` with it, and frees it once both ends have seen it end.
void connection_cycle(Pair& pair, auto use) {
  const Endpoint endpoint = pair.adapter.create_endpoint();
  pair.join(endpoint);
  use(endpoint);
  // The acceptor is the last to know that the connection is up, so it is the one to end it.
  if (!pair.team.leads()) endpoint.disconnect();
  pair.adapter.await(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace

void many_endpoints(Team& team, const Options& options) {
  raise_descriptor_limit();
  const std::size_t count = std::max<std::size_t>(options.count, 1);
  Pair pair(team, options);
  Rally rally(pair, options.size);
  const double alone = time_sends(pair, rally, options.seconds);
  std::deque<Endpoint> idle;
  const Footprint before;
  const double set_up = team.time(count, [&](std::size_t) {
    for (std::size_t made = 0; made < count; ++made) {
      const Endpoint& endpoint = idle.emplace_back(pair.adapter.create_endpoint());
      pair.join(endpoint);
      send_round_trips(pair, endpoint, rally, options.rounds);
    }
  });
  const Growth growth(team, before);
  const auto endpoints = static_cast<double>(count);
  team.report({{"alone", alone},
               {"beside", time_sends(pair, rally, options.seconds)},
               {"set_up", set_up},
               {"private_bytes", growth.private_bytes / endpoints},
               {"both_ends_bytes", growth.all_bytes / endpoints},
               {"descriptors", growth.descriptors / endpoints},
               {"threads", growth.threads}});
}

void connect_rate(Team& team, const Options& options) {
  Pair pair(team, options);
  const auto work = [&](std::size_t count) {
    for (; count > 0; --count) connection_cycle(pair, [](const Endpoint&) {});
  };
  team.time(20, work);
  team.report({{"seconds", team.time(std::max<std::size_t>(options.count, 1), work)}});
}

void huge_message(Team& team, const Options& options) {
  const auto peak_bytes = [] { return 1024 * proc_value("/proc/self/status", "VmHWM:"); };
  Pair pair(team, options);
  const Buffer& buffer = pair.allocate(options.size);
  if (team.leads()) fill_pattern(buffer.bytes, 1);
  const std::int64_t before = peak_bytes();
  const double seconds = team.time(1, [&](std::size_t) {
    team.leads() ? pair.endpoint.post_send(buffer.whole) : pair.endpoint.post_recv(buffer.whole);
    pair.adapter.next_completion();
    team.barrier();
  });
  check_pattern(buffer.bytes, 1);
  const auto extra = static_cast<double>(team.sum(peak_bytes() - before));
  team.report({{"seconds", seconds}, {"bytes", extra}});
}

void open_cycles(Team& team, const Options& options) {
  const auto work = [&](std::size_t count) {
    for (; count > 0; --count) Adapter(options.adapter).create_endpoint().reset();
  };
  const std::size_t cycles = std::max<std::size_t>(options.count, 1);
  work(100);
  fill_quarantine(Adapter(options.adapter));
  const Footprint before;
  const double each = team.time(cycles, work);
  Growth(team, before).report(team, cycles, each);
}

void churn(Team& team, const Options& options) {
  constexpr std::size_t largest = 1 << 20;
  const HeapBuffer memory(largest);
  Pair pair(team, options);
  Rally rally(pair, options.size);
  std::size_t cycles = 0;

  const auto traffic = [&](const Endpoint& endpoint) {
    const Bytes bytes = memory.bytes().first(largest >> (++cycles % 18));
    const Lmr region(pair.adapter.pz, bytes, DAT_MEM_PRIV_ALL_FLAG);
    const DAT_RMR_TRIPLET remote = pair.swap(region, bytes);
    if (team.leads()) {
      fill_pattern(bytes, cycles);
      endpoint.post_rdma_write(region.segment(bytes), remote);
      pair.adapter.next_completion();
      std::ranges::fill(bytes, std::byte{0});
      endpoint.post_rdma_read(region.segment(bytes), remote);
      pair.adapter.next_completion();
    }
    send_round_trips(pair, endpoint, rally, 50);
    send_round_trips(pair, pair.endpoint, rally, 50);
    check_pattern(bytes, cycles);
  };
  const auto run_for = [&](double seconds) {
    const Stopwatch stopwatch;
    do {
      connection_cycle(pair, traffic);
    } while (team.from(0, stopwatch.seconds() < seconds));
  };

  fill_quarantine(pair.adapter);
  run_for(options.seconds / 5);
  const Footprint before;
  const std::size_t warm_up = cycles;
  run_for(options.seconds);
  const std::size_t counted = cycles - warm_up;
  Growth(team, before).report(team, counted, options.seconds / static_cast<double>(counted));
}

}  // namespace dapple::bench
