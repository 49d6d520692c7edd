#pragma once

#include <optional>

#include "providers/verbs/rdma_cm/manager.hpp"

namespace dapl::verbs {

/// Destroying an unanswered one makes the kernel reject it, without the mark of a consumer's
/// reject.
class CmRequest final : public ConnectRequest {
 public:
  CmRequest(Owned<rdma_cm_id> id, const SetupData& setup, PeerDepths depths) noexcept;

  void reject(Bytes private_data) noexcept override;

  rdma_cm_id& id() const noexcept { return *id_; }
  Owned<rdma_cm_id> take_id() noexcept { return std::move(id_); }
  std::uint32_t datagram_queue() const noexcept { return datagram_queue_; }

 private:
  Owned<rdma_cm_id> id_;
  std::uint32_t datagram_queue_;
};

class CmListener final : public Listener, private CmHandler {
 public:
  CmListener(CmManager& manager, ListenerHost& host, std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  int listen_on(std::uint16_t port);
  void handle(const CmEvent& event) noexcept override;

  CmManager& manager_;
  ListenerHost& host_;
  Owned<rdma_cm_id> id_;
  Qualifier qualifier_ = 0;
};

}  // namespace dapl::verbs
