#include "providers/verbs/async_events.hpp"

#include <poll.h>

#include <cerrno>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {

AsyncEvents::Inbox::Inbox(AsyncEvents& all, TransportHost& host)
    : all_(all),
      host_(host),
      bell_watch_(host.reactor(),
                  [this](std::uint32_t) {
                    bell_.clear();
                    report_failed_pairs();
                  }),
      device_watch_(host.reactor(), [this](std::uint32_t) { take(); }) {
  bell_watch_.start(bell_.descriptor(), EPOLLIN);
}

void AsyncEvents::Inbox::watch_device() {
  device_watch_.start(all_.device_.context().async_fd, EPOLLIN);
}

void AsyncEvents::Inbox::take() noexcept {
  while (read_event()) {
  }
  const bool removed = errno != EAGAIN && errno != EINTR;
  report_failed_pairs();
  if (!removed) return;
  device_watch_.stop();
  host_.device_failed("it was removed");
}

void AsyncEvents::Inbox::await() noexcept {
  pollfd readable{all_.device_.context().async_fd, POLLIN, 0};
  poll(&readable, 1, 1);
  take();
}

void AsyncEvents::Inbox::attach(ibv_qp& pair, Recipient& recipient) noexcept {
  const std::lock_guard guard(all_.mutex_);
  pair.qp_context = &recipient;
}

void AsyncEvents::Inbox::detach(ibv_qp& pair) noexcept {
  const std::lock_guard guard(all_.mutex_);
  if (void* recipient = std::exchange(pair.qp_context, nullptr))
    static_cast<Recipient*>(recipient)->unlink();
}

bool AsyncEvents::Inbox::read_event() noexcept {
  ibv_async_event event{};
  {
    // Reading and routing are one step, so a worker that finds no event has all of its own.
    const std::lock_guard guard(all_.mutex_);
    if (ibv_get_async_event(&all_.device_.context(), &event) != 0) return false;
    route(event);
  }
  switch (failed_object_of(event.event_type)) {
    case FailedObject::nothing:
    case FailedObject::queue_pair: break;
    case FailedObject::port:
      dat::log(dat::Topic::warning, "%s: port %d of %s has gone down", host_.name().c_str(),
               event.element.port_num, all_.device_.name());
      break;
    case FailedObject::shared_queue:
      // An SRQ is freed under the locks of all workers, this one's included.
      if (auto* queue = static_cast<SharedReceives*>(event.element.srq->srq_context)) {
        host_.shared_queue_failed(*queue);
      }
      break;
    case FailedObject::device: host_.device_failed(ibv_event_type_str(event.event_type)); break;
  }
  ibv_ack_async_event(&event);
  return true;
}

void AsyncEvents::Inbox::route(const ibv_async_event& event) noexcept {
  const bool last_wqe = event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
  if (!last_wqe && failed_object_of(event.event_type) != FailedObject::queue_pair) return;
  // Null for a placeholder queue pair, and for one whose connection has been destroyed.
  auto* const recipient = static_cast<Recipient*>(event.element.qp->qp_context);
  if (recipient == nullptr) return;
  if (last_wqe) {
    recipient->last_wqe_reached = true;
  } else if (!recipient->is_linked()) {
    recipient->failure = ibv_event_type_str(event.event_type);
    recipient->inbox.failed_.push_back(*recipient);
    if (&recipient->inbox != this) recipient->inbox.bell_.ring();
  }
}

void AsyncEvents::Inbox::report_failed_pairs() noexcept {
  for (std::unique_lock guard(all_.mutex_); !failed_.empty(); guard.lock()) {
    QueuePair& pair = failed_.front().pair;
    const char* const cause = failed_.front().failure;
    failed_.pop_front();
    guard.unlock();
    pair.device_error(cause);
  }
}

}  // namespace dapl::verbs
