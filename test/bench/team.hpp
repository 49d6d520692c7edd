#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>

namespace dapple::bench {

/// Operations in flight in a stream.
inline constexpr std::size_t window = 64;

struct Options {
  const char* adapter = "tcp";
  std::size_t size = 8;    ///< bytes in a message
  std::size_t count = 0;   ///< endpoints, regions, cycles or messages; its meaning is the test's
  std::size_t rounds = 1;  ///< messages that each idle endpoint carries first
  double seconds = 0.3;    ///< length of a timed run
  const char* transport = nullptr;     ///< what must carry the connection
  const char* idle_adapter = nullptr;  ///< the adapter at the far end of idle connections
  const char* network = nullptr;       ///< a network namespace for rank 1
};

/// The processes of one measurement. They meet through shared memory, outside any timed part.
class Team {
 public:
  static constexpr int max_ranks = 64;

  enum class Cores { first, second, both };

  /// Forks `ranks` processes that each run `body`, and returns 0 if all succeed. One or two ranks
  /// get a core each; more share two cores.
  static int run(int ranks, double deadline_seconds, const std::function<void(Team&)>& body);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool leads() const { return rank_ == 0; }

  /// Moves the calling thread, and the threads that it starts later.
  void pin(Cores cores) const;

  void barrier();
  /// Every rank calls these together.
  std::array<std::uint64_t, max_ranks> gather(std::uint64_t mine);
  template <class T>
  T from(int rank, T mine) {
    copy_from(rank, std::as_writable_bytes(std::span(&mine, 1)));
    return mine;
  }
  /// In a team of two, the other rank's value.
  template <class T>
  T swap(T mine) {
    const T first = from(0, mine);
    const T second = from(1, mine);
    return leads() ? second : first;
  }
  std::int64_t sum(std::int64_t mine);
  std::int64_t max(std::int64_t mine);

  /// Seconds for one of `operations`, timed from a barrier.
  double time(std::size_t operations, const std::function<void(std::size_t)>& work);
  /// The same for a run of about `seconds`, after growing warm-up runs that find its length.
  double time_for(double seconds, const std::function<void(std::size_t)>& work);

  /// Zeroed memory that all ranks see, for the floors.
  [[nodiscard]] std::span<std::byte> scratch();

  /// In ranks 0 and 1, an end of a blocking Unix socket between them.
  [[nodiscard]] int socket() const;

  struct Figure {
    std::string_view name;
    double value;
  };
  /// The leader prints one JSON object.
  void report(std::initializer_list<Figure> figures) const;

 private:
  struct Shared;
  Team(Shared& shared, int rank, int size) : shared_(shared), rank_(rank), size_(size) {}
  void copy_from(int rank, std::span<std::byte> value);

  Shared& shared_;
  int rank_;
  int size_;
};

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Allows this process 20,000 descriptors, or its hard limit.
void raise_descriptor_limit();

[[noreturn]] void fail(std::string_view what, std::string_view why = {});

inline void require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]] {
    fail(otherwise);
  }
}

/// Passes on the result of a system call that succeeded.
int check_system(long result, const char* call);

}  // namespace dapple::bench
