#include "providers/verbs/rdma_cm/manager.hpp"

#include <endian.h>

#include <cerrno>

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

ConnectionManager::ConnectionManager(TransportHost& host, Location location)
    : host_(host),
      location_(std::move(location)),
      watch_(host.reactor(), [this](std::uint32_t) { take_events(); }) {
  watch_.start(location_.channel->fd, EPOLLIN);
}

Owned<rdma_cm_id> ConnectionManager::create_id(CmHandler& handler) {
  rdma_cm_id* id = nullptr;
  if (between_forks(rdma_create_id, location_.channel.get(), &id, &handler, RDMA_PS_TCP) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot create an rdma_cm identifier");
  }
  return Owned<rdma_cm_id>(id);
}

void ConnectionManager::disconnect(Owned<rdma_cm_id> id) noexcept {
  if (rdma_disconnect(id.get()) != 0) return;
  id->context = static_cast<CmHandler*>(this);
  try {
    rdma_cm_id* key = id.get();
    disconnecting_.emplace(key, std::move(id));
  } catch (const std::bad_alloc&) {
    // The disconnect has been sent once and will not be repeated, which is nearly always enough.
  }
}

void ConnectionManager::release(std::uint16_t port) noexcept {
  std::erase_if(disconnecting_, [port](const auto& entry) {
    return be16toh(rdma_get_src_port(entry.first)) == port;
  });
}

void ConnectionManager::handle(const CmEvent& event) noexcept {
  if (event.type != RDMA_CM_EVENT_ESTABLISHED) disconnecting_.erase(event.id);
}

void ConnectionManager::take_events() noexcept {
  for (int count = 0; count < events_per_turn; ++count) {
    rdma_cm_event* original = nullptr;
    if (between_forks(rdma_get_cm_event, location_.channel.get(), &original) != 0) return;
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
