// The transaction test: a list of operations, run again and again on each endpoint.
#pragma once

#include "kdapltest/results.hpp"
#include "kdapltest/worker.hpp"

namespace kdapltest {

/// A worker's endpoints move in step: each operation finishes on all before the next starts on any.
class TransactionWorker final : public Worker {
 public:
  TransactionWorker(const std::string& adapter, Side side, const Transaction& test);

  void run(std::endian peer_order, const WaitLimits& wait_limits) override;
  [[nodiscard]] const TransactionResult& result() const { return result_; }

 private:
  /// The memory of one endpoint.
  struct Connection {
    Endpoint& endpoint;
    Buffer& keys_out;
    Buffer& keys_in;
    Buffer& barrier_out;
    Buffer& barrier_in;
    /// One for each step.
    std::vector<Buffer*> buffers;
    std::vector<wire::Key> remote_keys;
  };

  [[nodiscard]] bool receives(const Operation& step) const;
  [[nodiscard]] bool last_iteration() const { return iteration_ + 1 == test_.iterations; }

  void add_connection(Endpoint& endpoint);
  void after_connect(size_t index, const WaitLimits& wait_limits) override;
  /// The server sends on each endpoint, and the client answers.
  void pass_barrier(std::string_view what, const WaitLimits& wait_limits);

  /// Waits for the writes that no later send of the client vouches for.
  void flush_last_writes(const WaitLimits& wait_limits);

  bool advance();
  void start_step();
  [[nodiscard]] bool step_done(const Connection& connection) const;
  void finish_step();

  void fill_sources(uint32_t iteration);
  void validate(size_t step) const;

  const Transaction test_;
  const std::vector<Operation> steps_;
  std::vector<Connection> connections_;

  uint32_t iteration_ = 0;
  size_t step_ = 0;
  /// The first connection that has not finished the step.
  size_t first_unfinished_ = 0;
  /// How many messages each endpoint must have received by the end of the step, from the keys on.
  uint64_t messages_due_ = 1;
  TransactionResult result_;
};

}  // namespace kdapltest
