#pragma once

#include <optional>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/adapter.hpp"

namespace dapl::verbs {

/// Destroying an unanswered one makes the kernel reject it, without the mark of a consumer's
/// reject.
class CmRequest final : public Request {
 public:
  CmRequest(Owned<rdma_cm_id> id, const rdma_conn_param& parameters,
            const SetupData& setup) noexcept
      : id_(std::move(id)), parameters_(parameters), datagram_queue_(setup.datagram_queue) {
    private_data_.append(setup.private_data);
  }

  void reject(Bytes private_data) noexcept override;

  rdma_cm_id& id() const noexcept { return *id_; }
  Owned<rdma_cm_id> take_id() noexcept { return std::move(id_); }
  Address peer() const noexcept;
  const rdma_conn_param& parameters() const noexcept { return parameters_; }
  std::uint32_t datagram_queue() const noexcept { return datagram_queue_; }
  Bytes private_data() const noexcept { return private_data_.bytes(); }

 private:
  Owned<rdma_cm_id> id_;
  rdma_conn_param parameters_;
  std::uint32_t datagram_queue_;
  Payload private_data_;
};

/// Takes requests for all three services.
class CmListener final : public Listener, private CmHandler {
 public:
  CmListener(Adapter& adapter, ListenerHost& host, std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  int listen_on(std::uint16_t port);
  void handle(const CmEvent& event) noexcept override;

  Adapter& adapter_;
  ListenerHost& host_;
  Owned<rdma_cm_id> id_;
  Qualifier qualifier_ = 0;
};

}  // namespace dapl::verbs
