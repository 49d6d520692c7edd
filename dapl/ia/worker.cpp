#include "dapl/ia/worker.hpp"

#include "dapl/ia/adapter.hpp"

namespace dapl {

Worker::Worker(Adapter& adapter, PooledLock lock, ProgressThread& thread)
    : adapter_(adapter),
      lock_(std::move(lock)),
      poller_(*lock_, thread,
              [this] {
                if (const char* cause = device_failure_.exchange(nullptr))
                  successor().break_connections(cause);
              }),
      waiters_(poller_),
      postponed_timer_(poller_.reactor(), [this] {
        while (!postponed_.empty()) settle_later(postponed_.front());
      }) {
  lock_->worker = this;
}

Worker::~Worker() = default;

void Worker::start(std::unique_ptr<Transport> transport, std::uint32_t polls_per_turn) {
  transport_ = std::move(transport);
  poller_.start(*transport_, polls_per_turn);
}

void Worker::absorb(Worker& other) {
  poller_.absorb(other.poller_);
  other.absorbed_by_ = this;
}

void Worker::settle_again_soon(Unsettled& item) noexcept {
  item.unlink();
  postponed_.push_back(item);
  if (!postponed_timer_.running()) postponed_timer_.start(std::chrono::milliseconds(1));
}

const std::string& Worker::name() const noexcept { return adapter_.name(); }

void Worker::device_failed(std::string_view cause) noexcept {
  adapter_.device_failed(cause);
  successor().break_connections(cause);
}

void Worker::break_connections_soon(const char* cause) noexcept {
  device_failure_ = cause;
  poller_.ring();
}

void Worker::break_connections(std::string_view cause) noexcept {
  for (WorkersEndpoint& endpoint : endpoints_) endpoint.break_connection(cause);
}

void Worker::shared_queue_failed(const SharedQueue& queue) noexcept {
  adapter_.shared_queue_failed(queue);
}

}  // namespace dapl
