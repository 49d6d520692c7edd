// What the tests measure. Every figure counts only operations whose data has arrived.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kdapltest/clock.hpp"
#include "kdapltest/command.hpp"
#include "kdapltest/failure.hpp"
#include "kdapltest/histogram.hpp"

namespace kdapltest {

struct TransactionResult {
  Transaction test;
  Clock::time_point start = Clock::time_point::max();
  Clock::time_point end = Clock::time_point::min();
  /// Of every thread.
  Histogram iteration_times;
  bool interrupted = false;

  [[nodiscard]] double seconds() const { return Seconds(end - start).count(); }
};

struct PerformanceResult {
  /// With the pipeline length that was used.
  Performance test;
  // Of the pipelined operations.
  uint64_t operations = 0;
  double seconds = 0;
  double cpu_percent = 0;
  // Of the operations that ran one at a time.
  Histogram latencies;
  Histogram post_times;
  bool interrupted = false;

  [[nodiscard]] double operations_per_second() const {
    return static_cast<double>(operations) / seconds;
  }
  [[nodiscard]] double bytes_per_second() const {
    return operations_per_second() * static_cast<double>(test.operation.bytes());
  }
};

/// The rates of a stream test over some time.
struct StreamRates {
  /// Seconds since the start.
  double from = 0;
  double to = 0;
  /// Indexed by the Side that the data leaves.
  std::array<double, 2> operations_per_second{};
};

struct StreamResult {
  Stream test;
  uint64_t operations = 0;
  StreamRates total;
  std::vector<StreamRates> intervals;
  bool interrupted = false;

  [[nodiscard]] double bytes_per_second(const StreamRates& rates, Side source) const {
    return rates.operations_per_second.at(static_cast<size_t>(source)) *
           static_cast<double>(test.operation.bytes());
  }
};

struct BenchmarkResult {
  uint32_t size = 0;
  TransactionResult ping_pong;
  PerformanceResult write;
  PerformanceResult read;
};

struct LimitResult {
  Resource resource;
  /// Objects; for size_lmr, bytes; for rpost, receives on each endpoint.
  uint64_t reached = 0;
  /// Absent if the test stopped at its own maximum.
  std::optional<Failure> limit;
};

}  // namespace kdapltest
