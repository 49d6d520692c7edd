// What a server meets: threads, bulk beside small messages, quiet times and many connections.
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <numeric>
#include <thread>
#include <vector>

#include "test/bench/adapter.hpp"
#include "test/bench/benchmarks.hpp"

namespace dapple::bench {
namespace {

constexpr std::chrono::milliseconds message_gap{1};

/// Of all this process's threads, the library's included.
double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// Carries numbers between the two ranks of a pair, on its endpoint.
class DatChannel {
 public:
  explicit DatChannel(Pair& pair)
      : pair_(pair), out_(pair.allocate(word_size)), in_(pair.allocate(window * word_size)) {
    for (std::size_t slot = 0; slot < window; ++slot) post_receive(slot);
  }

  void send(std::uint64_t number) {
    while (sending_) take_completion();
    stamp(out_.bytes, number);
    pair_.endpoint.post_send(out_.whole);
    sending_ = true;
  }

  std::uint64_t receive() {
    while (arrived_ == taken_) take_completion();
    const std::size_t slot = taken_++ % window;
    const std::uint64_t number = load_word(in_.bytes, slot * word_size);
    post_receive(slot);
    return number;
  }

 private:
  void post_receive(std::size_t slot) {
    pair_.endpoint.post_recv(in_.lmr.segment(in_.bytes.subspan(slot * word_size, word_size)));
  }

  void take_completion() {
    if (pair_.adapter.next_completion().operation == DAT_DTO_RECEIVE) {
      ++arrived_;
    } else {
      sending_ = false;
    }
  }

  Pair& pair_;
  const Buffer& out_;
  const Buffer& in_;
  bool sending_ = false;
  std::size_t arrived_ = 0;
  std::size_t taken_ = 0;
};

/// The same on a blocking Unix socket.
class SocketChannel {
 public:
  explicit SocketChannel(const Team& team) : socket_(team.socket()) {}

  void send(std::uint64_t number) const {
    require(write(socket_, &number, word_size) == word_size, "cannot write to the socket");
  }

  [[nodiscard]] std::uint64_t receive() const {
    std::uint64_t number = 0;
    require(read(socket_, &number, word_size) == word_size, "cannot read from the socket");
    return number;
  }

 private:
  int socket_;
};

/// The leader makes round trips for `seconds`, with a pause before each, and gets their times.
std::vector<double> round_trip_times(const Team& team, auto& channel, double seconds,
                                     std::chrono::milliseconds pause = {}) {
  std::vector<double> times;
  if (!team.leads()) {
    while (const std::uint64_t number = channel.receive()) channel.send(number);
    return {0};
  }
  const Stopwatch whole;
  do {
    std::this_thread::sleep_for(pause);
    const Stopwatch trip;
    channel.send(times.size() + 1);
    require(channel.receive() == times.size() + 1, "another number came back");
    times.push_back(trip.seconds());
  } while (whole.seconds() < seconds);
  channel.send(0);
  return times;
}

double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Both ends of a connection, with EVDs and memory of their own, for one thread to drive.
class Loop {
 public:
  explicit Loop(const Adapter& adapter)
      : memory_(adapter.pz, 2 * burst * word_size),
        sends_(adapter.create_completion_evd()),
        receives_(adapter.create_completion_evd()),
        sender_(adapter.create_endpoint(sends_)),
        receiver_(adapter.create_endpoint(receives_)) {
    adapter.join(sender_, adapter, receiver_);
  }

  double messages_a_second(double seconds) const {
    const auto word = [&](std::size_t index) {
      return memory_.bytes.subspan(index * word_size, word_size);
    };
    const Stopwatch stopwatch;
    std::uint64_t sent = 0;
    for (; sent == 0 || stopwatch.seconds() < seconds; sent += burst) {
      for (std::size_t index = 0; index < burst; ++index) {
        stamp(word(index), sent + index + 1);
        receiver_.post_recv(memory_.lmr.segment(word(burst + index)));
        sender_.post_send(memory_.lmr.segment(word(index)));
      }
      for (std::size_t index = 0; index < burst; ++index) {
        next<Completion>(sends_, Waiting::poll);
        next<Completion>(receives_, Waiting::poll);
        check_stamp(word(burst + index), sent + index + 1);
      }
    }
    return static_cast<double>(sent) / stopwatch.seconds();
  }

 private:
  static constexpr std::size_t burst = 16;

  Buffer memory_;
  Evd sends_;
  Evd receives_;
  Endpoint sender_;
  Endpoint receiver_;
};

/// Seconds for a message, with a thread on each core.
double time_two_loops(const Team& team, const Adapter& first, const Adapter& second,
                      double seconds) {
  const Loop loops[] = {Loop(first), Loop(second)};
  std::array<double, 2> rates{};
  const auto drive = [&](std::size_t index, Team::Cores core) {
    team.pin(core);
    rates[index] = loops[index].messages_a_second(seconds);
  };
  {
    const std::jthread one(drive, 0, Team::Cores::first);
    const std::jthread other(drive, 1, Team::Cores::second);
  }
  return 1 / (rates[0] + rates[1]);
}

/// The median round trip on `small`, while a thread of the leader streams writes through `bulk`.
double time_beside_writes(Pair& small, Pair& bulk, const Options& options) {
  constexpr int in_flight = 8;
  Team& team = bulk.team;
  const Buffer& data = bulk.allocate(options.size);
  const DAT_RMR_TRIPLET target = bulk.swap(data.lmr, data.bytes);
  const Evd writes = bulk.adapter.create_completion_evd();
  const Endpoint endpoint = bulk.adapter.create_endpoint(writes);
  bulk.join(endpoint);
  if (team.leads()) fill_pattern(data.bytes, 1);
  DatChannel channel(small);
  team.barrier();

  double time = 0;
  {
    const std::jthread writer([&](const std::stop_token& stop) {
      if (!team.leads()) return;
      for (int posted = 0; posted < in_flight; ++posted)
        endpoint.post_rdma_write(data.whole, target);
      for (int left = in_flight; left > 0;) {
        next<Completion>(writes, Waiting::block);
        if (stop.stop_requested()) {
          --left;
        } else {
          endpoint.post_rdma_write(data.whole, target);
        }
      }
    });
    time = median(round_trip_times(team, channel, options.seconds, message_gap));
  }
  team.barrier();
  check_pattern(data.bytes, 1);
  return time;
}

/// The receiver's CPU seconds for each of a series of messages that come far apart.
double cpu_for_sparse_messages(Team& team, auto& channel, double seconds) {
  const auto count = static_cast<std::uint64_t>(
      std::max(10.0, std::chrono::duration<double>(seconds) / message_gap));
  team.barrier();
  const double before = cpu_seconds();
  for (std::uint64_t number = 1; number <= count; ++number) {
    if (team.leads()) {
      require(channel.receive() == number, "a message was lost");
    } else {
      std::this_thread::sleep_for(message_gap);
      channel.send(number);
    }
  }
  return (cpu_seconds() - before) / static_cast<double>(count);
}

/// Many connections on one EVD. The leader sends numbers, and the other rank returns them.
class Crowd {
 public:
  Crowd(Pair& pair, std::size_t count)
      : pair_(pair), memory_(pair.allocate(2 * count * word_size)) {
    for (std::size_t index = 0; index < count; ++index) {
      const Endpoint& endpoint = endpoints_.emplace_back(pair.adapter.create_endpoint());
      endpoint.post_recv(memory_.lmr.segment(in(index)), index);
      pair.join(endpoint);
    }
  }

  /// The leader's CPU seconds for a round trip. With `all_busy` every connection has one under
  /// way, and otherwise they take turns.
  double cpu_for_a_round_trip(bool all_busy, double seconds) {
    pair_.team.barrier();
    if (!pair_.team.leads()) {
      for (std::size_t index = receive(); load_word(in(index), 0) != 0; index = receive()) {
        send(index, load_word(in(index), 0));
      }
      return 0;
    }
    const std::size_t at_once = all_busy ? endpoints_.size() : 1;
    const double before = cpu_seconds();
    const Stopwatch stopwatch;
    std::uint64_t sent = 0;
    for (; sent < at_once; ++sent) send(sent, sent + 1);
    for (std::uint64_t done = 0; done < sent; ++done) {
      const std::size_t index = receive();
      check_stamp(in(index), load_word(out(index), 0));
      if (stopwatch.seconds() < seconds) {
        send(all_busy ? index : (index + 1) % endpoints_.size(), ++sent);
      }
    }
    const double each = (cpu_seconds() - before) / static_cast<double>(sent);
    send(0, 0);
    return each;
  }

 private:
  [[nodiscard]] Bytes in(std::size_t index) const {
    return memory_.bytes.subspan(2 * index * word_size, word_size);
  }
  [[nodiscard]] Bytes out(std::size_t index) const {
    return memory_.bytes.subspan((2 * index + 1) * word_size, word_size);
  }

  /// The answer to a message shows that its buffer is free again, so sends need no completions.
  void send(std::size_t index, std::uint64_t number) const {
    stamp(out(index), number);
    endpoints_[index].post_send(memory_.lmr.segment(out(index)), {}, DAT_COMPLETION_SUPPRESS_FLAG);
  }

  [[nodiscard]] std::size_t receive() const {
    const std::size_t index = pair_.adapter.next_completion().number();
    endpoints_[index].post_recv(memory_.lmr.segment(in(index)), index);
    return index;
  }

  Pair& pair_;
  const Buffer& memory_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace

void two_threads(Team& team, const Options& options) {
  team.pin(Team::Cores::both);
  const auto time = [&](bool together) {
    const Adapter first(options.adapter, Waiting::block);
    if (together) return time_two_loops(team, first, first, options.seconds);
    return time_two_loops(team, first, Adapter(options.adapter, Waiting::block), options.seconds);
  };
  team.report({{"together", time(true)}, {"apart", time(false)}});
}

void beside_bulk(Team& team, const Options& options) {
  team.pin(Team::Cores::both);
  const auto time = [&](bool together) {
    Pair bulk(team, options, Waiting::block);
    if (together) return time_beside_writes(bulk, bulk, options);
    Pair small(team, options, Waiting::block);
    return time_beside_writes(small, bulk, options);
  };
  team.report({{"together", time(true)}, {"apart", time(false)}});
}

void idle_cost(Team& team, const Options& options) {
  team.pin(Team::Cores::both);
  Pair pair(team, options, Waiting::block);
  DatChannel dat(pair);
  const SocketChannel socket(team);
  team.report({{"dat", cpu_for_sparse_messages(team, dat, options.seconds)},
               {"socket", cpu_for_sparse_messages(team, socket, options.seconds)}});
}

void hogged_core(Team& team, const Options& options) {
  team.pin(Team::Cores::first);
  Pair pair(team, options, Waiting::block);
  DatChannel dat(pair);
  const SocketChannel socket(team);
  const std::jthread hog([&](const std::stop_token& stop) {
    while (team.leads() && !stop.stop_requested()) {
    }
  });
  team.report({{"dat", mean(round_trip_times(team, dat, options.seconds))},
               {"socket", mean(round_trip_times(team, socket, options.seconds))}});
}

void busy_connections(Team& team, const Options& options) {
  raise_descriptor_limit();
  Pair pair(team, options, Waiting::block);
  Crowd crowd(pair, std::max<std::size_t>(options.count, 1));
  crowd.cpu_for_a_round_trip(true, options.seconds / 4);  // pays for first touches
  team.report({{"all_busy", crowd.cpu_for_a_round_trip(true, options.seconds)},
               {"in_turn", crowd.cpu_for_a_round_trip(false, options.seconds)}});
  team.barrier();
}

}  // namespace dapple::bench
