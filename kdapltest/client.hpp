// The client's side of each test.
#pragma once

#include "kdapltest/control.hpp"
#include "kdapltest/results.hpp"

namespace kdapltest {

class Worker;

/// Each call is one whole conversation with the server. A `run` that is stopped returns the results
/// so far, marked as interrupted, and throws Stopped only if there are none.
class Client {
 public:
  Client(const Command& command, std::stop_token stop);

  TransactionResult run(const Transaction& test);
  PerformanceResult run(const Performance& test);
  /// Calls `each_second`, on another thread, whenever the result has one more interval.
  StreamResult run(const Stream& test,
                   const std::function<void(const StreamResult&)>& each_second = {});
  /// Returns bytes a second.
  uint64_t measure(const PairTest& test);
  /// Checks the data of each kind of transfer at this size, then times each.
  BenchmarkResult benchmark(uint32_t size);
  void ask_to_quit();

 private:
  void connect(Control& control);
  wire::Reply ask(Control& control, const Plan& plan, std::chrono::seconds extra_time = {});
  /// Returns false if it was stopped.
  bool run_workers(const Plan& plan, std::span<Worker* const> workers);
  void trace(std::string_view line) const;

  const Command& command_;
  WaitLimits wait_limits_;
  Adapter adapter_;
  Destination server_;
};

}  // namespace kdapltest
