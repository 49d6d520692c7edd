#include <algorithm>
#include <vector>

#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"

namespace dapple::bench {
namespace {

/// Messages up to this size each have a slot and a stamp. Larger ones go from one buffer to one
/// buffer, as in ucx_perftest, so that both programs make the same use of the caches.
constexpr std::size_t largest_stamped = 64;
constexpr std::size_t receive_depth = 2 * window;

/// A one-way stream from the leader. The clock stops when the other rank says that all has come.
class Stream {
 public:
  explicit Stream(Pair& pair) : pair_(pair), note_(pair.allocate(word_size)) {}

  /// The leader calls `post(index)` for `count` operations, with a window of them in flight.
  void pump(std::size_t count, auto post) {
    std::size_t posted = 0;
    for (std::size_t done = 0; done < count; ++done) {
      for (; posted < count && posted - done < window; ++posted) post(posted);
      pair_.adapter.next_completion();
    }
  }

  /// A round trip behind the stream. The target of RDMA polls in here, as UCX's does.
  void finish() {
    post_receive(pair_.endpoint, note_);
    if (!pair_.team.leads()) pair_.adapter.next_completion();
    post_send(pair_.endpoint, note_);
    pair_.adapter.next_completion();
    if (pair_.team.leads()) pair_.adapter.next_completion();
  }

  /// Times `work`, which moves the bytes of `source_rank`'s buffer to the other's. Then fresh
  /// patterns are moved and every byte is compared, which is too slow to do while timing.
  double time_and_check(double seconds, Bytes buffer, int source_rank, auto work) {
    const auto checked = [&](std::uint64_t seed, auto run) {
      if (pair_.team.rank() == source_rank) fill_pattern(buffer, seed);
      const double each = run();
      check_pattern(buffer, seed);
      return each;
    };
    const double each = checked(1, [&] { return pair_.team.time_for(seconds, work); });
    for (std::uint64_t seed = 2; seed < 6; ++seed) {
      checked(seed, [&] { return pair_.team.time(1, work); });
    }
    return each;
  }

 private:
  Pair& pair_;
  Region note_;
};

void rdma_stream(Team& team, const Options& options, int source_rank, auto post) {
  Pair pair(team, options);
  Stream stream(pair);
  const Region buffer = pair.allocate(options.size);
  const DAT_RMR_TRIPLET remote = buffer.swap(team);
  const auto work = [&](std::size_t count) {
    if (team.leads()) stream.pump(count, [&](std::size_t) { post(pair.endpoint, buffer, remote); });
    stream.finish();
  };
  team.report(
      {{"seconds", stream.time_and_check(options.seconds, buffer.bytes, source_rank, work)}});
}

}  // namespace

void send_stream(Team& team, const Options& options) {
  Pair pair(team, options);
  Stream stream(pair);
  const std::size_t size = options.size;
  const bool stamped = size <= largest_stamped;
  const Region memory = pair.allocate(stamped ? receive_depth * size : size);
  const auto slot = [&](std::size_t index) {
    return memory.part(stamped ? index % receive_depth * size : 0, size);
  };

  const auto send = [&](std::size_t index) {
    const Region message = slot(index);
    if (stamped) stamp(message.bytes, index + 1);
    post_send(pair.endpoint, message);
  };
  const auto receive = [&](std::size_t count) {
    std::size_t posted = 0;
    for (std::size_t done = 0; done < count; ++done) {
      for (; posted < count && posted - done < receive_depth; ++posted) {
        post_receive(pair.endpoint, slot(posted), posted);
      }
      const Completion completion = pair.adapter.next_completion();
      require(completion.tag == done && completion.length == size, "a receive completed wrongly");
      if (stamped) check_stamp(slot(done).bytes, done + 1);
    }
  };
  const auto work = [&](std::size_t count) {
    team.leads() ? stream.pump(count, send) : receive(count);
    stream.finish();
  };
  team.report(
      {{"seconds", stamped ? team.time_for(options.seconds, work)
                           : stream.time_and_check(options.seconds, memory.bytes, 0, work)}});
}

void write_stream(Team& team, const Options& options) { rdma_stream(team, options, 0, post_write); }

void read_stream(Team& team, const Options& options) { rdma_stream(team, options, 1, post_read); }

void many_regions(Team& team, const Options& options) {
  const std::size_t count = std::max(options.count, window);
  Pair pair(team, options);
  Stream stream(pair);
  const Bytes memory = pair.allocate(window * options.size).bytes;

  // The regions in use are spread evenly among all that exist, and lie side by side in memory,
  // so that only the number of registrations differs between the two runs.
  std::vector<Region> used;
  const auto register_regions = [&](std::size_t total) {
    used.clear();
    for (std::size_t index = 0; index < total; ++index) {
      const std::size_t place = index * window / total;
      const Region region(pair.adapter, memory.subspan(place * options.size, options.size));
      if (place == used.size()) used.push_back(region);
    }
  };
  const auto time_writes = [&] {
    std::vector<DAT_RMR_TRIPLET> targets;
    targets.reserve(window);
    for (const Region& region : used) targets.push_back(region.swap(team));
    std::ranges::fill(memory, std::byte{0});
    const auto write = [&](std::size_t index) {
      post_write(pair.endpoint, used[index % window], targets[index % window]);
    };
    const auto work = [&](std::size_t sweeps) {
      if (team.leads()) stream.pump(sweeps * window, write);
      stream.finish();
    };
    return stream.time_and_check(options.seconds, memory, 0, work) / window;
  };

  register_regions(window);
  const double among_few = time_writes();
  const double registration = team.time(count, register_regions);
  team.report({{"few", among_few}, {"many", time_writes()}, {"registration", registration}});
}

}  // namespace dapple::bench
