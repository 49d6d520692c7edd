// The rdma_cm set-up, which the cma provider of OpenFabrics uDAPL uses too.
#pragma once

#include <unordered_map>

#include "dapl/os/list.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/handshake.hpp"
#include "providers/verbs/location.hpp"
#include "providers/verbs/rdma_cm/wire.hpp"

namespace dapl::verbs {

/// A copy of an event, which has been acknowledged so that its handler may destroy the identifier.
struct CmEvent {
  rdma_cm_event_type type;
  int status = 0;
  /// For a connection request this is new, and the handler's to own.
  rdma_cm_id* id = nullptr;
  /// As the peer sent them. The private data has been copied to `payload`; its pointer is stale.
  rdma_conn_param parameters{};
  Payload payload;

  PeerDepths peer_depths(DepthReport report) const noexcept;
};

/// The context of an identifier is one of these, or null.
class CmHandler {
 public:
  virtual void handle(const CmEvent& event) noexcept = 0;

 protected:
  ~CmHandler() = default;
};

/// One worker's event channel.
class CmManager final : public ConnectionManager, public Link<CmManager>, private CmHandler {
 public:
  /// Takes the channel and the bound identifier out of `location`.
  CmManager(TransportHost& host, Device& device, Location& location);
  /// For another worker. Throws Error.
  CmManager(TransportHost& host, CmManager& first);

  void describe(Capabilities& capabilities) const noexcept override;
  std::size_t datagram_request_room() const noexcept override;
  std::uint32_t datagram_q_key() const noexcept override { return RDMA_UDP_QKEY; }
  std::unique_ptr<Listener> listen(ListenerHost& host, std::optional<Qualifier> qualifier) override;
  std::unique_ptr<Handshake> create_handshake(Handshake::Owner& owner) override;
  std::unique_ptr<ConnectionManager> create_worker(TransportHost& host) override {
    return std::make_unique<CmManager>(host, *this);
  }

  TransportHost& host() const noexcept { return host_; }
  Device& device() const noexcept { return device_; }
  std::shared_ptr<rdma_event_channel> share_channel() const noexcept { return channel_; }

  /// With the site's type of service. Throws Error.
  Owned<rdma_cm_id> create_id(CmHandler& handler);
  /// Brings the events of a request's identifier to this channel. Throws Error.
  void adopt(rdma_cm_id& id);

  /// Disconnects, and keeps the identifier until the peer has answered: the kernel repeats a lost
  /// message only for as long as it exists.
  void disconnect(Owned<rdma_cm_id> id) noexcept;
  /// Stops waiting for the answers to connections that were accepted on a port, and so frees it.
  /// Needs the locks of all workers.
  void release(std::uint16_t port) noexcept;

 private:
  void take_events() noexcept;
  /// For `bound_id_` and for the identifiers that are disconnecting.
  void handle(const CmEvent& event) noexcept override;
  void follow_address() noexcept;

  TransportHost& host_;
  Device& device_;
  std::shared_ptr<rdma_event_channel> channel_;
  /// Only the first worker has these two. See Location::bound_id.
  List<CmManager> others_;
  Owned<rdma_cm_id> bound_id_;
  std::unordered_map<rdma_cm_id*, Owned<rdma_cm_id>> disconnecting_;
  Watch watch_;
};

}  // namespace dapl::verbs
