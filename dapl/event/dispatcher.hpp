// Calls into the consumer (kDAPL upcalls, CNO agents) all come from one thread of the IA, which
// holds no lock meanwhile and drives the transport between them.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "dapl/os/thread.hpp"
#include "dapl/progress/waiters.hpp"

namespace dapl {

class Dispatcher;

/// Something on whose behalf the dispatcher makes calls.
class Caller : public Link<Caller> {
 public:
  /// Locked for the length of each call. It is shared so that it can be awaited without the IA's
  /// lock, whatever is freed meanwhile.
  using Gate = std::shared_ptr<std::mutex>;

  virtual ~Caller() = default;

  /// No further call starts until resume(). Lock the gate, if any, to outwait the present one.
  Gate suspend() noexcept {
    ++suspensions_;
    return gate_;
  }

 protected:
  bool is_scheduled() const noexcept { return is_linked(); }
  void unschedule() noexcept {
    unlink();
    passed_over_ = false;
  }

 private:
  friend class Dispatcher;
  /// Makes at most one call, with Dispatcher::call, and touches nothing of its own afterwards.
  virtual void dispatch(Dispatcher& dispatcher) = 0;

  Gate gate_;
  std::uint32_t suspensions_ = 0;
  bool passed_over_ = false;
};

/// Every member needs the home worker's lock, which also guards every Caller.
class Dispatcher {
 public:
  Dispatcher(Poller& poller, Waiters& waiters) noexcept
      : lock_(poller.lock()), poller_(poller), waiters_(waiters) {}

  /// Must precede the caller's first schedule(). Starts the thread at first need; throws Error.
  void enrol(Caller& caller);
  void schedule(Caller& caller) noexcept;
  void resume(Caller& caller) noexcept;

  template <class Call>
  void call(Call&& consumer_code) {
    const Caller::Gate gate = current_->gate_;
    std::unique_lock passing(*gate);
    const Unlocked unlocked(lock_);
    std::forward<Call>(consumer_code)();
    passing.unlock();
  }

  bool is_this_thread() const noexcept { return thread_.is_current(); }
  bool is_calling_for(const Caller& caller) const noexcept { return current_ == &caller; }
  /// Whether this thread is inside a call made for `caller`.
  bool is_inside(const Caller& caller) const noexcept {
    return is_this_thread() && current_ == &caller;
  }

  /// No further call starts.
  void stop() noexcept;
  /// Lets go of the lock until the thread has ended.
  void join() noexcept;

 private:
  void run();

  Lock& lock_;
  Poller& poller_;
  Waiters& waiters_;
  SpinHistory spin_history_;
  List<Caller> ready_;
  Caller* current_ = nullptr;
  Waiter* waiter_ = nullptr;
  bool stopping_ = false;
  Thread thread_;
};

}  // namespace dapl
