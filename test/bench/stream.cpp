#include <algorithm>
#include <vector>

#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"

namespace dapple::bench {
namespace {

/// Messages up to this size each have a slot and a stamp. Larger ones go from one buffer to one
/// buffer, as in ucx_perftest, so that both programs make the same use of the caches.
constexpr std::size_t largest_stamped = 64;

/// A one-way stream from the leader. The clock stops when the other rank says that all has come.
class Stream {
 public:
  explicit Stream(Pair& pair) : pair_(pair), note_(pair.allocate(word_size)) {}

  /// The leader calls `post(index)` for `count` operations, with a window of them in flight.
  void pump(std::size_t count, auto post, std::size_t in_flight = window) {
    std::size_t posted = 0;
    for (std::size_t done = 0; done < count; ++done) {
      for (; posted < count && posted - done < in_flight; ++posted) post(posted);
      pair_.adapter.next_completion();
    }
  }

  /// A round trip behind the stream. The target of RDMA polls in here, as UCX's does.
  void finish() {
    pair_.endpoint.post_recv(note_.whole);
    if (!pair_.team.leads()) pair_.adapter.next_completion();
    pair_.endpoint.post_send(note_.whole);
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
  const Buffer& note_;
};

void rdma_stream(Team& team, const Options& options, int source_rank, auto post) {
  Pair pair(team, options);
  Stream stream(pair);
  const Buffer& buffer = pair.allocate(options.size);
  const DAT_RMR_TRIPLET remote = pair.swap(buffer.lmr, buffer.bytes);
  const auto work = [&](std::size_t count) {
    if (team.leads())
      stream.pump(count, [&](std::size_t) { post(pair.endpoint, buffer.whole, remote); });
    stream.finish();
  };
  team.report(
      {{"seconds", stream.time_and_check(options.seconds, buffer.bytes, source_rank, work)}});
}

/// Either each message has a slot and is checked, or all go from one buffer to one buffer.
template <Touch touch>
void report_send_stream(Team& team, const Options& options) {
  Pair pair(team, options);
  Stream stream(pair);
  const std::size_t size = options.size;
  const bool slotted = touch == Touch::every_byte || size <= largest_stamped;
  const std::size_t in_flight = touch == Touch::every_byte ? touched_window(size) : window;
  const std::size_t depth = 2 * in_flight;
  const std::size_t slots = slotted ? depth : 1;
  const Buffer& memory = pair.allocate(slots * size);
  const auto slot = [bytes = memory.bytes, size, slots](std::size_t index) {
    return bytes.subspan((index & (slots - 1)) * size, size);
  };

  const auto send = [&](std::size_t index) {
    const Bytes message = slot(index);
    if (slotted) write_message<touch>(message, index + 1);
    pair.endpoint.post_send(memory.lmr.segment(message));
  };
  const auto receive = [&](std::size_t count) {
    std::size_t posted = 0;
    for (std::size_t done = 0; done < count; ++done) {
      for (; posted < count && posted - done < depth; ++posted) {
        pair.endpoint.post_recv(memory.lmr.segment(slot(posted)), posted);
      }
      const Completion completion = pair.adapter.next_completion();
      require(completion.number() == done && completion.transfered_length == size,
              "a receive completed wrongly");
      if (slotted) read_message<touch>(slot(done), done + 1);
    }
  };
  const auto work = [&](std::size_t count) {
    team.leads() ? stream.pump(count, send, in_flight) : receive(count);
    stream.finish();
  };
  team.report(
      {{"seconds", slotted ? team.time_for(options.seconds, work)
                           : stream.time_and_check(options.seconds, memory.bytes, 0, work)}});
}

}  // namespace

void send_stream(Team& team, const Options& options) {
  report_send_stream<Touch::stamps>(team, options);
}

void touched_send_stream(Team& team, const Options& options) {
  report_send_stream<Touch::every_byte>(team, options);
}

void write_stream(Team& team, const Options& options) {
  rdma_stream(team, options, 0,
              [](const Endpoint& endpoint, const auto& local, const auto& remote) {
                endpoint.post_rdma_write(local, remote);
              });
}

void read_stream(Team& team, const Options& options) {
  rdma_stream(team, options, 1,
              [](const Endpoint& endpoint, const auto& local, const auto& remote) {
                endpoint.post_rdma_read(local, remote);
              });
}

void many_regions(Team& team, const Options& options) {
  const std::size_t count = std::max(options.count, window);
  Pair pair(team, options);
  Stream stream(pair);
  const Bytes memory = pair.allocate(window * options.size).bytes;

  // The regions in use are spread evenly among all that exist, and lie side by side in memory,
  // so that only the number of registrations differs between the two runs.
  std::deque<Lmr> regions;
  std::vector<const Lmr*> used;
  const auto slot = [&](std::size_t place) {
    return memory.subspan(place * options.size, options.size);
  };
  const auto register_regions = [&](std::size_t total) {
    used.clear();
    for (std::size_t index = 0; index < total; ++index) {
      const std::size_t place = index * window / total;
      regions.emplace_back(pair.adapter.pz, slot(place), DAT_MEM_PRIV_ALL_FLAG);
      if (place == used.size()) used.push_back(&regions.back());
    }
  };
  const auto time_writes = [&] {
    std::array<DAT_LMR_TRIPLET, window> sources{};
    std::array<DAT_RMR_TRIPLET, window> targets{};
    for (std::size_t place = 0; place < window; ++place) {
      sources[place] = used[place]->segment(slot(place));
      targets[place] = pair.swap(*used[place], slot(place));
    }
    std::ranges::fill(memory, std::byte{0});
    const auto write = [&](std::size_t index) {
      pair.endpoint.post_rdma_write(sources[index % window], targets[index % window]);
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
