// The performance test: the client times one kind of RDMA operation on a passive server.
#pragma once

#include "kdapltest/party.hpp"
#include "kdapltest/results.hpp"

namespace kdapltest {

/// The test with its pipeline length decided, and within what the adapter allows.
Performance with_pipeline(Performance test, const Adapter& adapter);

class PerformanceParty final : public Party {
 public:
  /// A client's test must have come through `with_pipeline`.
  PerformanceParty(const std::string& adapter, Side side, const Performance& test);

  void run(std::endian peer_order, const Patience& patience) override;
  [[nodiscard]] const PerformanceResult& result() const { return result_; }

 private:
  void post();
  void time_pipelined(const Patience& patience);
  void time_singly(const Patience& patience);

  const Performance test_;
  Buffer& message_out_;
  Buffer& message_in_;
  Buffer& data_;
  wire::Key remote_key_;
  PerformanceResult result_;
};

}  // namespace kdapltest
