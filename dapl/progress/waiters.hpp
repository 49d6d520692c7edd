// Threads that wait for an event. Each polls for a while and then sleeps. The first to sleep does
// so on the reactor, and serves the transport for all; the others sleep until their event is
// queued.
#pragma once

#include <cstdint>
#include <forward_list>

#include "dapl/os/sleeper.hpp"
#include "dapl/progress/poller.hpp"
#include "dapl/progress/spin_policy.hpp"

namespace dapl {

enum class Wake : std::uint8_t { none, ready, aborted, unwaitable, timed_out, interrupted, moved };

inline Deadline deadline_after(DAT_TIMEOUT microseconds) noexcept {
  if (microseconds == DAT_TIMEOUT_INFINITE) return never;
  return Clock::now() + std::chrono::microseconds(microseconds);
}

inline DAT_TIMEOUT timeout_until(Deadline deadline) noexcept {
  if (deadline == never) return DAT_TIMEOUT_INFINITE;
  const auto left = std::chrono::ceil<std::chrono::microseconds>(deadline - Clock::now());
  return left.count() > 0 ? static_cast<DAT_TIMEOUT>(left.count()) : 0;
}

inline DAT_RETURN interrupted() noexcept {
  return dat::fail(dat::error(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED),
                   "a signal interrupted the wait");
}

/// One thread's wait. It lives on that thread's stack, and its members need the lock.
class Waiter : public Link<Waiter> {
 public:
  /// `history` is copied, since its owner may be destroyed during the wait.
  Waiter(Traffic traffic, SignalRule::OnRestart on_restart, const SpinHistory& history) noexcept
      : traffic_(traffic), on_restart_(on_restart), history_(history) {}

  /// Ends the wait. `aborted` overrides an earlier reason, since what was awaited is gone.
  void wake(Wake reason) noexcept {
    if (wake_ == Wake::none && bell_ != nullptr) std::exchange(bell_, nullptr)->ring();
    const bool overrides =
        reason == Wake::aborted || (wake_ == Wake::moved && reason == Wake::interrupted);
    if (wake_ == Wake::none || overrides) wake_ = reason;
  }
  /// What it waits on is being destroyed.
  void orphan() noexcept {
    orphaned_ = true;
    wake(Wake::aborted);
  }
  /// What it waits on has gone to another worker, where the wait must start afresh, unless it has
  /// ended for a reason that would not show there.
  void evict() noexcept {
    orphaned_ = true;
    wake(Wake::moved);
    if (wake_ != Wake::unwaitable) wake_ = Wake::moved;
  }
  bool orphaned() const noexcept { return orphaned_; }
  const SpinHistory& history() const noexcept { return history_; }

 private:
  friend class Waiters;
  Traffic traffic_;
  SignalRule::OnRestart on_restart_;
  Wake wake_ = Wake::none;
  /// Other threads are polling, so sleeping on the reactor would only slow them down.
  bool defers_ = false;
  bool orphaned_ = false;
  int cancel_state_ = 0;
  SpinHistory history_;
  /// Set while the thread sleeps, until it is woken.
  Bell* bell_ = nullptr;
};

/// The waiters of one Poller. Every member needs its lock. Constructing one throws Error.
class Waiters {
 public:
  explicit Waiters(Poller& poller) : poller_(poller), idle_sleepers_(1) {}

  /// Lets go of the lock meanwhile. A cancellation point.
  Wake wait(Waiter& waiter, Deadline deadline);
  /// Aborts every wait, now and to come, and lets go of the lock until the waiters have left.
  void stop() noexcept;

 private:
  class Asleep;
  enum class Spun : std::uint8_t { done, still_busy };

  Spun spin(Waiter& waiter, Deadline deadline) noexcept;
  void sleep(Waiter& waiter, const SignalRule& signals, Deadline deadline);

  Poller& poller_;
  List<Waiter> waiters_;
  std::forward_list<Sleeper> idle_sleepers_;
  CoreSharing core_;
  bool stopping_ = false;
};

}  // namespace dapl
