// The transaction test: a list of operations, run again and again on each endpoint.
#pragma once

#include "kdapltest/party.hpp"
#include "kdapltest/results.hpp"

namespace kdapltest {

/// A party's links move in step: each operation finishes on all before the next starts on any.
class TransactionParty final : public Party {
 public:
  TransactionParty(const std::string& adapter, Side side, const Transaction& test);

  void run(std::endian peer_order, const Patience& patience) override;
  [[nodiscard]] const TransactionResult& result() const { return result_; }

 private:
  /// The memory of one link.
  struct Lane {
    Link& link;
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

  void add_lane(Link& link);
  void greet(size_t index, const Patience& patience) override;
  /// The server sends on each link, and the client answers.
  void pass_barrier(std::string_view what, const Patience& patience);

  bool advance();
  void start_step();
  [[nodiscard]] bool step_done(const Lane& lane) const;
  void finish_step();

  void fill_sources(uint32_t iteration);
  void validate(size_t step) const;

  const Transaction test_;
  const std::vector<Operation> steps_;
  std::vector<Lane> lanes_;

  uint32_t iteration_ = 0;
  size_t step_ = 0;
  /// The first lane that has not finished the step.
  size_t lagging_ = 0;
  /// How many messages each link must have received by the end of the step, from the keys on.
  uint64_t messages_due_ = 1;
  TransactionResult result_;
};

}  // namespace kdapltest
