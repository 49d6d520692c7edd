// Who drives the transport.
//
// A caller that wants an event drives it: by polling, then asleep on the reactor as the "driver".
// Further waiters sleep until somebody else queues their event. The progress thread covers the time
// when no caller does. It is in one of three modes:
//
//   watching  asleep on the reactor, with the transport armed
//   leased    callers are busy; it checks once a lease, without the lock, that they still are
//   parked    a driver is asleep on the reactor, and will call it back
#pragma once

#include <semaphore.h>

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstdint>

#include "dapl/os/bell.hpp"
#include "dapl/os/thread.hpp"
#include "dapl/progress/lock.hpp"
#include "dapl/provider/transport.hpp"

namespace dapl {

enum class Wake : std::uint8_t { none, ready, aborted, unwaitable, timed_out, interrupted };

/// Which of the two a caller is after: only connection events need the reactor at every poll.
enum class Traffic : std::uint8_t { data, control };

inline Deadline deadline_after(DAT_TIMEOUT microseconds) noexcept {
  if (microseconds == DAT_TIMEOUT_INFINITE) return never;
  return Clock::now() + std::chrono::microseconds(microseconds);
}

inline DAT_RETURN interrupted() noexcept {
  return dat::fail(dat::error(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED),
                   "a signal interrupted the wait");
}

/// One thread's wait. It lives on that thread's stack.
class Waiter : public boost::intrusive::list_base_hook<> {
 public:
  explicit Waiter(Traffic traffic) noexcept : traffic_(traffic) {}

  /// Whether what it waited on has been destroyed.
  bool orphaned() const noexcept { return orphaned_; }

 private:
  friend class Progress;
  Traffic traffic_;
  Wake wake_ = Wake::none;
  /// Other threads are polling, so watching the reactor would only slow them down.
  bool defers_ = false;
  bool orphaned_ = false;
  int cancel_state_ = 0;
  /// Asleep on the semaphore.
  bool following_ = false;
  sem_t semaphore_{};
};

/// Every member needs the IA's lock.
class Progress {
 public:
  Progress(Lock& lock, Reactor& reactor) : lock_(lock), reactor_(reactor) {}

  void start(Transport& transport, std::uint32_t polls_per_turn);
  /// Aborts every wait, and lets go of the lock until the waiters and the thread have left.
  void stop() noexcept;

  /// Tells that a caller is taking events.
  void note_activity() noexcept {
    if (bump(activity_) >= stand_down_at_) [[unlikely]] {
      let_callers_drive();
    }
  }

  /// One poll; true if it got anywhere.
  bool drive(Traffic traffic) noexcept {
    note_activity();
    bump(drives_);
    bool busy = false;
    if (--polls_until_turn_ == 0 || traffic == Traffic::control ||
        turn_due_.load(std::memory_order_relaxed)) {
      busy = turn();
    }
    busy |= transport_->poll();
    busy |= lock_.settle_now();
    if (!busy) return false;
    idle_polls_ = 0;
    if (armed_) [[unlikely]] {
      leave_nothing_for_sleepers();
    }
    return true;
  }

  /// After a fruitless poll: whether the caller should unlock and Lock::step_aside.
  bool should_step_aside() noexcept {
    return lock_.contended() || lock_.crowded() ||
           (++idle_polls_ % polls_per_look_at_clock == 0 && idle_for_long());
  }

  /// Lets go of the lock meanwhile. A cancellation point.
  Wake wait(Waiter& waiter, Deadline deadline);
  /// Ends a wait. `aborted` overrides an earlier reason, since what was awaited is gone.
  void wake(Waiter& waiter, Wake reason) noexcept;
  void orphan(Waiter& waiter) noexcept {
    waiter.orphaned_ = true;
    wake(waiter, Wake::aborted);
  }

  bool may_defer() noexcept {
    bump(activity_);
    return !armed_;
  }

 private:
  enum class Mode : std::uint8_t { watching, leased, parked };
  class Visit;
  class Driving;

  static constexpr std::uint32_t polls_per_look_at_clock = 16;

  /// Only the lock's holder writes; the progress thread reads without the lock.
  static std::uint64_t bump(std::atomic<std::uint64_t>& counter) noexcept {
    const std::uint64_t value = counter.load(std::memory_order_relaxed) + 1;
    counter.store(value, std::memory_order_relaxed);
    return value;
  }

  bool turn() noexcept;
  /// Polls until nothing is left or its share is used up.
  enum class Drained : std::uint8_t { idle, done, unfinished };
  Drained drain() noexcept;
  void leave_nothing_for_sleepers() noexcept;
  bool idle_for_long() noexcept;
  void update_arming() noexcept;
  void set_mode(Mode mode) noexcept;
  void let_callers_drive() noexcept;
  void expect_quiet_callers() noexcept;

  void spin(Waiter& waiter, Deadline deadline);
  bool spin_a_while(Waiter& waiter, Deadline deadline) noexcept;
  bool sleep_as_driver(Waiter& waiter, Deadline deadline);
  void sleep_as_follower(Waiter& waiter, Deadline deadline);
  void appoint_driver() noexcept;

  void run_thread();
  void watch();
  void stand_by();
  void park();

  Lock& lock_;
  Reactor& reactor_;
  Transport* transport_ = nullptr;

  std::atomic<std::uint64_t> activity_ = 0;
  std::atomic<std::uint64_t> drives_ = 0;
  std::uint64_t stand_down_at_ = 0;
  std::uint32_t polls_per_turn_ = 1;
  std::uint32_t polls_until_turn_ = 1;
  std::uint32_t idle_polls_ = 0;
  std::atomic<bool> turn_due_ = false;
  bool armed_ = false;
  bool stopping_ = false;
  Mode mode_ = Mode::watching;
  Deadline idle_since_;

  /// Until then the thread keeps watching, since callers have been leaving work undone.
  Deadline needed_until_;
  Clock::duration needed_for_{};
  /// Until then waiters sleep rather than yield, since a thread that never yields shares the core.
  Deadline hogged_until_;

  boost::intrusive::list<Waiter> waiters_;
  Waiter* driver_ = nullptr;
  bool driver_asleep_ = false;
  Bell driver_bell_;
  Bell thread_bell_;
  Thread thread_;
};

}  // namespace dapl
