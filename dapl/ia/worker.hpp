#pragma once

#include <memory>

#include "dapl/ia/lock_pool.hpp"
#include "dapl/progress/waiters.hpp"

namespace dapl {

class Adapter;

/// A lock, and all that it takes to move data under it. Threads that use the objects of different
/// workers never wait for each other.
class Worker final : public TransportHost {
 public:
  /// The lock is held for both, and stays so. Throws Error.
  Worker(Adapter& adapter, PooledLock lock, ProgressThread& thread);
  ~Worker();

  /// Takes the transport even if it throws Error.
  void start(std::unique_ptr<Transport> transport, std::uint32_t polls_per_turn);
  /// Takes over the work of `other`, which keeps only its transport. Throws Error.
  void absorb(Worker& other);

  Adapter& adapter() const noexcept { return adapter_; }
  WorkerLock& lock() const noexcept { return *lock_; }
  Poller& poller() noexcept { return poller_; }
  Waiters& waiters() noexcept { return waiters_; }
  Transport& transport() const noexcept { return *transport_; }

  bool is_absorbed() const noexcept { return absorbed_by_ != nullptr; }
  std::size_t endpoints() const noexcept { return endpoints_; }
  void count_endpoints(int change) noexcept { endpoints_ += change; }

  void settle_later(Unsettled& item) noexcept { successor().lock_->settle_before_unlock(item); }
  /// For an item that could not be settled yet, and that no event will announce.
  void settle_again_soon(Unsettled& item) noexcept;

  const std::string& name() const noexcept override;
  Reactor& reactor() noexcept override { return poller_.reactor(); }
  bool may_defer() noexcept override { return successor().poller_.may_defer(); }
  void request_poll() noexcept override { successor().poller_.request_poll(); }
  void device_failed(std::string_view cause) noexcept override;
  void shared_queue_failed(const SharedQueue& queue) noexcept override;

 private:
  /// The one that does this worker's work: itself, unless it has been absorbed.
  Worker& successor() noexcept {
    Worker* worker = this;
    while (worker->is_absorbed()) worker = worker->absorbed_by_;
    return *worker;
  }

  Adapter& adapter_;
  PooledLock lock_;
  Worker* absorbed_by_ = nullptr;
  std::size_t endpoints_ = 0;
  Poller poller_;
  Waiters waiters_;
  List<Unsettled> postponed_;
  Timer postponed_timer_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace dapl
