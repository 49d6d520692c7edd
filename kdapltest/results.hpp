// What the tests measure.
#pragma once

#include <optional>

#include "kdapltest/clock.hpp"
#include "kdapltest/command.hpp"
#include "kdapltest/failure.hpp"
#include "kdapltest/histogram.hpp"

namespace kdapltest {

struct TransactionResult {
  Transaction test;
  Clock::time_point start = Clock::time_point::max();
  Clock::time_point end = Clock::time_point::min();
  Histogram iteration_times;

  [[nodiscard]] double seconds() const { return Seconds(end - start).count(); }
};

struct PerformanceResult {
  /// With the pipeline length that was used.
  Performance test;
  // Of the pipelined operations.
  double seconds = 0;
  double cpu_percent = 0;
  // Of the operations that ran one at a time.
  Histogram latencies;
  Histogram post_times;

  [[nodiscard]] double operations_per_second() const { return test.iterations / seconds; }
  [[nodiscard]] double bytes_per_second() const {
    return operations_per_second() * static_cast<double>(test.operation.bytes());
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
