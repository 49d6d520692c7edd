#include "providers/verbs/rdma_cm/manager.hpp"

#include <endian.h>

#include <cerrno>

#include "providers/verbs/rdma_cm/handshake.hpp"
#include "providers/verbs/rdma_cm/listener.hpp"

namespace dapl::verbs {
namespace {

/// So that a flood of requests cannot starve the data path.
constexpr int events_per_turn = 16;

CmEvent copy_of(const rdma_cm_event& event) {
  CmEvent copy{event.event, event.status, event.id, event.param.conn, {}};
  if (const void* data = event.param.conn.private_data) {
    copy.payload.append({static_cast<const std::byte*>(data), event.param.conn.private_data_len});
  }
  return copy;
}

}  // namespace

PeerDepths CmEvent::peer_depths(DepthReport report) const noexcept {
  // What this side may initiate is what the peer can respond to.
  const PeerDepths depths{parameters.initiator_depth, parameters.responder_resources};
  if (report == DepthReport::missing) return {};
  return report == DepthReport::swapped ? PeerDepths{depths.reads_out, depths.reads_in} : depths;
}

CmManager::CmManager(TransportHost& host, Device& device, Location& location)
    : host_(host),
      device_(device),
      channel_(std::move(location.channel)),
      bound_id_(std::move(location.bound_id)),
      watch_(host.reactor(), [this](std::uint32_t) { take_events(); }) {
  bound_id_->context = static_cast<CmHandler*>(this);
  watch_.start(channel_->fd, EPOLLIN);
}

CmManager::CmManager(TransportHost& host, CmManager& first)
    : host_(host),
      device_(first.device_),
      watch_(host.reactor(), [this](std::uint32_t) { take_events(); }) {
  Owned<rdma_event_channel> channel = open_event_channel();
  if (!channel)
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an rdma_cm event channel");
  channel_ = std::move(channel);
  watch_.start(channel_->fd, EPOLLIN);
  first.others_.push_back(*this);
}

void CmManager::describe(Capabilities& can) const noexcept {
  if (device_.is_iwarp()) {
    can.max_connect_data = can.max_accept_data = can.max_reject_data =
        iwarp_room - reject_header_size;
  } else {
    can.max_connect_data = request_room;
    can.max_accept_data = reply_room - reply_header_size;
    can.max_reject_data = reject_room - reject_header_size;
  }
}

std::size_t CmManager::datagram_request_room() const noexcept {
  return request_room - datagram_request_header_size;
}

std::unique_ptr<Listener> CmManager::listen(ListenerHost& host,
                                            std::optional<Qualifier> qualifier) {
  return std::make_unique<CmListener>(*this, host, qualifier);
}

std::unique_ptr<Handshake> CmManager::create_handshake(Handshake::Owner& owner) {
  return std::make_unique<CmHandshake>(*this, owner);
}

Owned<rdma_cm_id> CmManager::create_id(CmHandler& handler) {
  rdma_cm_id* created = nullptr;
  if (between_forks(rdma_create_id, channel_.get(), &created, &handler, RDMA_PS_TCP) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot create an rdma_cm identifier");
  }
  Owned<rdma_cm_id> id(created);
  // On InfiniBand and RoCE the acceptor gets it with the request; on iWARP, from its listener.
  if (auto type = static_cast<std::uint8_t>(device_.settings().type_of_service); type != 0) {
    check(rdma_set_option(created, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type, sizeof type),
          "cannot set DAPL_CM_TOS");
  }
  return id;
}

void CmManager::adopt(rdma_cm_id& id) {
  if (id.channel == channel_.get()) return;
  check(rdma_migrate_id(&id, channel_.get()), "cannot hand the request to the endpoint's worker");
}

void CmManager::disconnect(Owned<rdma_cm_id> id) noexcept {
  if (rdma_disconnect(id.get()) != 0) return;
  id->context = static_cast<CmHandler*>(this);
  try {
    rdma_cm_id* key = id.get();
    disconnecting_.emplace(key, std::move(id));
  } catch (const std::bad_alloc&) {
    // The disconnect has been sent once and will not be repeated, which is nearly always enough.
  }
}

void CmManager::release(std::uint16_t port) noexcept {
  std::erase_if(disconnecting_, [port](const auto& entry) {
    return be16toh(rdma_get_src_port(entry.first)) == port;
  });
  for (CmManager& other : others_) other.release(port);
}

void CmManager::handle(const CmEvent& event) noexcept {
  if (event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
    if (event.id == bound_id_.get()) follow_address();
  } else if (event.type != RDMA_CM_EVENT_ESTABLISHED) {
    disconnecting_.erase(event.id);
  }
}

// A bonded interface has failed over. Listeners need nothing, since the kernel gives them the
// requests of every port of their device.
void CmManager::follow_address() noexcept {
  const char* name = host_.name().c_str();
  try {
    auto id = bind_to(*channel_, device_.address());
    if (!id || !device_.is_device_of(*id)) {
      dat::log(dat::Topic::error, "%s: its address has moved away from %s; open the IA again", name,
               device_.name());
      return;
    }
    device_.move_to_port(id->port_num, device_.is_iwarp() ? 0 : partition_of(*id));
    id->context = static_cast<CmHandler*>(this);
    bound_id_ = std::move(id);
    dat::log(dat::Topic::warning, "%s: its address is now on port %d", name, device_.port());
  } catch (const std::exception& error) {
    dat::log(dat::Topic::error, "%s: cannot follow its address: %s", name, error.what());
  }
}

void CmManager::take_events() noexcept {
  for (int count = 0; count < events_per_turn; ++count) {
    rdma_cm_event* original = nullptr;
    if (between_forks(rdma_get_cm_event, channel_.get(), &original) != 0) return;
    const CmEvent event = copy_of(*original);
    // A new identifier starts with the context of its listener. An abandoned one has none, and may
    // be gone as soon as the event is acknowledged.
    auto* handler = static_cast<CmHandler*>(event.id->context);
    rdma_ack_cm_event(original);

    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) host_.device_failed("it was removed");
    if (handler != nullptr) handler->handle(event);
  }
}

}  // namespace dapl::verbs
