#pragma once

#include <cstdint>

#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/rdma_cm/handshake.hpp"

namespace dapl::verbs {

/// A reliable or unreliable connection.
class ConnectedPair final : public QueuePair, private Handshake::Owner {
 public:
  ConnectedPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec);
  ~ConnectedPair() override;

  void connect(const ConnectSpec& spec) override;
  void accept(Request& request, Bytes private_data) override;

 private:
  Offer offer(Bytes private_data) const noexcept;
  bool prepare(rdma_cm_id& id, const SetupData& reply) override;
  void established(Bytes private_data) noexcept override;
  void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept override;
  void first_message_arrived() noexcept override;
  void prompt_peer() noexcept;
  ibv_qp_attr query(int mask) const noexcept;

  Service service_;
  bool shared_queue_;
  /// As asked for, and then as agreed with the peer.
  std::uint8_t reads_in_, reads_out_;
  bool accepted_ = false, established_ = false;
  std::uint8_t empty_writes_ = 0;
  Timer empty_write_timer_;
  Handshake handshake_;
};

}  // namespace dapl::verbs
