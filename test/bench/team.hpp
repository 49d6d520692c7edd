#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>

namespace dapple::bench {

struct Options {
  const char* adapter = "tcp";
  std::size_t size = 8;    ///< bytes in a message
  std::size_t count = 0;   ///< endpoints, regions, cycles or messages; its meaning is the test's
  std::size_t rounds = 1;  ///< messages that each idle endpoint carries first
  double seconds = 0.3;    ///< length of a timed run
};

/// The processes of one measurement. They meet through shared memory, outside any timed part.
class Team {
 public:
  static constexpr int max_ranks = 64;

  /// Forks `ranks` processes that each run `body`, and returns 0 if all succeed. One or two ranks
  /// get a core each; more share two cores.
  static int run(int ranks, double deadline_seconds, const std::function<void(Team&)>& body);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool leads() const { return rank_ == 0; }

  void barrier();
  /// Every rank calls these together.
  std::array<std::uint64_t, max_ranks> gather(std::uint64_t mine);
  std::uint64_t from(int rank, std::uint64_t mine) { return gather(mine)[rank]; }
  std::int64_t sum(std::int64_t mine);
  std::int64_t max(std::int64_t mine);

  /// Seconds for one of `operations`, timed from a barrier.
  double time(std::size_t operations, const std::function<void(std::size_t)>& work);
  /// The same for a run of about `seconds`, after growing warm-up runs that find its length.
  double time_for(double seconds, const std::function<void(std::size_t)>& work);

  /// Zeroed memory that all ranks see, for the floors.
  [[nodiscard]] std::span<std::byte> scratch();

  struct Figure {
    std::string_view name;
    double value;
  };
  /// The leader prints one JSON object.
  void report(std::initializer_list<Figure> figures) const;

 private:
  struct Shared;
  Team(Shared& shared, int rank, int size) : shared_(shared), rank_(rank), size_(size) {}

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

[[noreturn]] void fail(std::string_view what, std::string_view why = {});

inline void require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]] {
    fail(otherwise);
  }
}

/// Passes on the result of a system call that succeeded.
int check_system(long result, const char* call);

}  // namespace dapple::bench
