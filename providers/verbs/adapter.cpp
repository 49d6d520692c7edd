#include "providers/verbs/adapter.hpp"

#include <cerrno>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {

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
    switch (casualty_of(event.event_type)) {
      case Casualty::nothing: break;
      case Casualty::port:
        dat::log(dat::Topic::warning, "%s: port %d of %s has gone down", host_.name().c_str(),
                 event.element.port_num, device_.name());
        break;
      case Casualty::queue_pair:
        if (auto* pair = static_cast<QueuePair*>(event.element.qp->qp_context)) {
          pair->device_error(cause);
        }
        break;
      case Casualty::shared_queue:
        host_.shared_queue_failed(*static_cast<SharedReceives*>(event.element.srq->srq_context));
        break;
      case Casualty::device: host_.device_failed(cause); break;
    }
    ibv_ack_async_event(&event);
  }
  if (errno == EAGAIN || errno == EINTR) return;
  events_.stop();
  host_.device_failed("it was removed");
}

}  // namespace dapl::verbs
