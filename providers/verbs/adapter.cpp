#include "providers/verbs/adapter.hpp"

#include <poll.h>

#include <cerrno>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/rdma_cm/manager.hpp"
#include "providers/verbs/scm/manager.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {
namespace {

/// Null for a placeholder queue pair, and for one whose connection has been destroyed.
QueuePair* queue_pair_of(const ibv_async_event& event) {
  return static_cast<QueuePair*>(event.element.qp->qp_context);
}

std::unique_ptr<ConnectionManager> create_manager(TransportHost& host, Device& device,
                                                  Location& location) {
  if (location.setup() == Setup::scm) return std::make_unique<scm::SocketManager>(host, device);
  return std::make_unique<CmManager>(host, device, location);
}

}  // namespace

Adapter::Adapter(TransportHost& host, Location location)
    : host_(host),
      device_(location),
      manager_(create_manager(host, device_, location)),
      completions_(device_, host),
      events_(host.reactor(), [this](std::uint32_t) { take_events(); }) {
  events_.start(device_.context().async_fd, EPOLLIN);
}

Capabilities Adapter::capabilities() const {
  Capabilities can = device_.capabilities();
  manager_->describe(can);
  return can;
}

void Adapter::keep_until_close(AbandonedConnect unflushed) noexcept {
  dat::log(dat::Topic::warning,
           "%s: %s did not flush a queue pair, which stays until the IA closes",
           host_.name().c_str(), device_.name());
  try {
    unflushed_.push_back(std::move(unflushed));
  } catch (const std::bad_alloc&) {
    host_.device_failed("there is no memory to keep a queue pair that it did not flush");
  }
}

void Adapter::take_events() noexcept {
  ibv_async_event event{};
  while (ibv_get_async_event(&device_.context(), &event) == 0) {
    const char* cause = ibv_event_type_str(event.event_type);
    switch (failed_object_of(event.event_type)) {
      case FailedObject::nothing:
        if (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED) break;
        if (QueuePair* pair = queue_pair_of(event)) pair->last_wqe_reached();
        break;
      case FailedObject::port:
        dat::log(dat::Topic::warning, "%s: port %d of %s has gone down", host_.name().c_str(),
                 event.element.port_num, device_.name());
        break;
      case FailedObject::queue_pair:
        if (QueuePair* pair = queue_pair_of(event)) pair->device_error(cause);
        break;
      case FailedObject::shared_queue:
        if (auto* queue = static_cast<SharedReceives*>(event.element.srq->srq_context)) {
          host_.shared_queue_failed(*queue);
        }
        break;
      case FailedObject::device: host_.device_failed(cause); break;
    }
    ibv_ack_async_event(&event);
  }
  if (errno == EAGAIN || errno == EINTR) return;
  events_.stop();
  host_.device_failed("it was removed");
}

void Adapter::await_events() noexcept {
  pollfd readable{device_.context().async_fd, POLLIN, 0};
  poll(&readable, 1, 1);
  take_events();
}

}  // namespace dapl::verbs
