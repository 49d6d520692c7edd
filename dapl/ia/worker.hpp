#pragma once

#include <atomic>
#include <memory>

#include "dapl/ia/lock_pool.hpp"
#include "dapl/progress/waiters.hpp"

namespace dapl {

class Adapter;

/// An endpoint, as its worker knows it.
class WorkersEndpoint
    : public boost::intrusive::list_base_hook<boost::intrusive::tag<WorkersEndpoint>> {
 public:
  virtual void break_connection(std::string_view cause) noexcept = 0;

 protected:
  ~WorkersEndpoint() = default;
};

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
  std::size_t endpoints() const noexcept { return endpoints_.size(); }
  void add(WorkersEndpoint& endpoint) noexcept { endpoints_.push_back(endpoint); }
  void remove(WorkersEndpoint& endpoint) noexcept {
    endpoints_.erase(endpoints_.iterator_to(endpoint));
  }

  /// Has whoever holds the lock next break this worker's connections, with a cause that lives as
  /// long as the IA. Needs no lock.
  void break_connections_soon(const char* cause) noexcept;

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
  void break_connections(std::string_view cause) noexcept;
  /// The one that does this worker's work: itself, unless it has been absorbed.
  Worker& successor() noexcept {
    Worker* worker = this;
    while (worker->is_absorbed()) worker = worker->absorbed_by_;
    return *worker;
  }

  Adapter& adapter_;
  PooledLock lock_;
  Worker* absorbed_by_ = nullptr;
  boost::intrusive::list<WorkersEndpoint,
                         boost::intrusive::base_hook<boost::intrusive::list_base_hook<
                             boost::intrusive::tag<WorkersEndpoint>>>>
      endpoints_;
  std::atomic<const char*> device_failure_ = nullptr;
  Poller poller_;
  Waiters waiters_;
  List<Unsettled> postponed_;
  Timer postponed_timer_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace dapl
