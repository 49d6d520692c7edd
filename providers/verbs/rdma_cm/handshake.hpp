#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "providers/verbs/rdma_cm/connect_thread.hpp"
#include "providers/verbs/rdma_cm/manager.hpp"

namespace dapl::verbs {

/// One rdma_cm identifier. It is given only the number of a queue pair, never the queue pair.
class CmHandshake final : public Handshake, private CmHandler {
 public:
  CmHandshake(CmManager& manager, Owner& owner) noexcept
      : manager_(manager), device_(manager.device()), owner_(owner) {}
  CmHandshake(const CmHandshake&) = delete;
  CmHandshake& operator=(const CmHandshake&) = delete;
  ~CmHandshake() override;

  void connect(const Address& peer, Qualifier qualifier, const Offer& offer) override;
  void accept(ConnectRequest& request, const Offer& offer) override;
  std::uint16_t local_port() const noexcept override;
  bool begin_close() noexcept override;
  std::optional<AbandonedConnect> release_queue_pair() noexcept override;

 private:
  enum class State : std::uint8_t { idle, connecting, accepting, connected, closing, over };

  void set_parameters(const Offer& offer, const Payload& payload);
  /// Tells the owner the path. False if the peer has given up. Throws Error.
  bool prepare(rdma_cm_id& id, std::uint32_t datagram_queue);

  void handle(const CmEvent& event) noexcept override;
  void advance(const CmEvent& event);
  void resolve_address();
  void resolve_route() noexcept;
  void send_request();
  void take_reply(const CmEvent& event);
  void take_iwarp_reply(const CmEvent& event) noexcept;
  void await_close() noexcept;
  void fail_call(int number) noexcept;
  void end(const CmEvent& event) noexcept;
  void end(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;

  CmManager& manager_;
  Device& device_;
  Owner& owner_;
  /// A connection manager takes a second handshake from one queue pair as a sign that the first is
  /// stale. So each handshake of a datagram endpoint names a queue pair of its own that is not
  /// used.
  Counted<ibv_qp> placeholder_;
  /// Where the identifier's events go during await_close().
  Owned<rdma_event_channel> private_channel_;
  Owned<rdma_cm_id> id_;
  State state_ = State::idle;
  Service service_ = Service::reliable;
  Address target_;
  std::uint32_t address_tries_ = 0, route_tries_ = 0;
  bool called_connect_ = false;
  rdma_conn_param parameters_{};
  Payload payload_;
  std::unique_ptr<ConnectThread> connect_thread_;
};

}  // namespace dapl::verbs
