// The client's side of each test.
#pragma once

#include "kdapltest/control.hpp"
#include "kdapltest/results.hpp"

namespace kdapltest {

class Worker;

/// Each call is one whole conversation with the server.
class Client {
 public:
  Client(const Command& command, std::stop_token stop);

  TransactionResult run(const Transaction& test);
  PerformanceResult run(const Performance& test);
  /// Checks the data of each kind of transfer at this size, then times each.
  BenchmarkResult benchmark(uint32_t size);
  void ask_to_quit();

 private:
  wire::Reply ask(Control& control, const Plan& plan);
  void run_workers(const Plan& plan, std::span<Worker* const> workers, uint64_t iterations_each);
  void trace(std::string_view line) const;

  const Command& command_;
  WaitLimits wait_limits_;
  Adapter adapter_;
  Destination server_;
};

}  // namespace kdapltest
