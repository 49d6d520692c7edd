#include "providers/verbs/adapter.hpp"

#include <poll.h>

#include <cerrno>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {
namespace {

/// Null for a placeholder queue pair, and for one whose connection has been destroyed.
QueuePair* queue_pair_of(const ibv_async_event& event) {
  return static_cast<QueuePair*>(event.element.qp->qp_context);
}

}  // namespace

Adapter::Adapter(TransportHost& host, Location location)
    : host_(host),
      device_(location),
      manager_(host, std::move(location)),
      completions_(device_, host),
      events_(host.reactor(), [this](std::uint32_t) { take_events(); }) {
  events_.start(device_.context().async_fd, EPOLLIN);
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
