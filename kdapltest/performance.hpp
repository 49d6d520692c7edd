// The performance test: the client times one kind of RDMA or atomic operation on a passive server.
#pragma once

#include "kdapltest/results.hpp"
#include "kdapltest/worker.hpp"

namespace kdapltest {

/// The test with its pipeline length decided, and within what the adapter allows.
Performance with_pipeline(Performance test, const Adapter& adapter);

class PerformanceWorker final : public Worker {
 public:
  /// A client's test must have come through `with_pipeline`.
  PerformanceWorker(const std::string& adapter, Side side, const Performance& test);

  void run(std::endian peer_order, const WaitLimits& wait_limits) override;
  [[nodiscard]] const PerformanceResult& result() const { return result_; }

 private:
  [[nodiscard]] bool needs_flush() const {
    return test_.operation.transfer == Transfer::rdma_write;
  }
  void post();
  void time_pipelined(const WaitLimits& wait_limits);
  void time_singly(const WaitLimits& wait_limits);
  void check_atomics();

  const Performance test_;
  Buffer& message_out_;
  Buffer& message_in_;
  Buffer& data_;
  Buffer& empty_;
  wire::Key remote_key_;
  PerformanceResult result_;
};

}  // namespace kdapltest
