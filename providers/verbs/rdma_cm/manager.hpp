// The IA's channel to rdma_cm.
#pragma once

#include <unordered_map>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/handles.hpp"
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
};

/// The context of an identifier is one of these, or null.
class CmHandler {
 public:
  virtual void handle(const CmEvent& event) noexcept = 0;

 protected:
  ~CmHandler() = default;
};

class ConnectionManager final : private CmHandler {
 public:
  ConnectionManager(TransportHost& host, Location location);

  /// Throws Error.
  Owned<rdma_cm_id> create_id(CmHandler& handler);

  std::shared_ptr<rdma_event_channel> share_channel() const noexcept { return location_.channel; }

  /// Disconnects, and keeps the identifier until the peer has answered: the kernel repeats a lost
  /// message only for as long as it exists.
  void disconnect(Owned<rdma_cm_id> id) noexcept;
  /// Stops waiting for the answers to connections that were accepted on a port, and so frees it.
  void release(std::uint16_t port) noexcept;

 private:
  void take_events() noexcept;
  void handle(const CmEvent& event) noexcept override;

  TransportHost& host_;
  Location location_;
  std::unordered_map<rdma_cm_id*, Owned<rdma_cm_id>> disconnecting_;
  Watch watch_;
};

}  // namespace dapl::verbs
