// Drives the transport, on whichever thread holds the lock.
//
// A caller that wants an event polls for it. While callers are busy they have a lease: the
// transport is not armed, so an arrival costs no system call, and the progress thread only checks
// now and then that they are still there. Without a lease the transport is armed, and one thread
// sleeps on the reactor: a waiter if there is one, or else the progress thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "dapl/os/bell.hpp"
#include "dapl/progress/lock.hpp"
#include "dapl/provider/transport.hpp"

namespace dapl {

class ProgressThread;

/// Which of the two a caller is after: only connection events need the reactor at every poll.
enum class Traffic : std::uint8_t { data, control };

/// Every member needs the lock, unless it says otherwise.
class Poller {
 public:
  /// Throws Error.
  Poller(Lock& lock, ProgressThread& thread);

  /// Arms the transport, and has the progress thread watch it. Throws Error.
  void start(Transport& transport, std::uint32_t polls_per_turn);

  Lock& lock() const noexcept { return lock_; }
  Reactor& reactor() noexcept { return reactor_; }

  // For callers

  /// Tells that a caller is taking events.
  void note_call() noexcept {
    if (count_down(calls_until_lease_) == 0) [[unlikely]] {
      take_lease();
    }
  }

  /// As note_call(), but does nothing and returns false if the call is the one that earns a lease.
  bool try_note_call() noexcept {
    const std::uint64_t left = calls_until_lease_.load(std::memory_order_relaxed) - 1;
    if (left == 0) return false;
    calls_until_lease_.store(left, std::memory_order_relaxed);
    return true;
  }

  /// One poll; true if it got anywhere.
  bool poll(Traffic traffic) noexcept {
    note_call();
    count_down(polls_);
    bool busy = false;
    if (--polls_until_turn_ == 0 || traffic == Traffic::control ||
        turn_due_.load(std::memory_order_relaxed)) {
      busy = turn();
    }
    busy |= transport_->poll();
    busy |= lock_.settle_now();
    if (!busy) return false;
    idle_polls_ = 0;
    // This caller may have used up the very notification that a sleeper was waiting for.
    if (armed_) [[unlikely]] {
      drain();
    }
    return true;
  }

  /// After a fruitless poll: whether the caller should unlock and Lock::step_aside.
  bool should_step_aside() noexcept {
    return lock_.contended() || lock_.crowded() ||
           (++idle_polls_ % polls_per_look_at_clock == 0 && idle_for_long());
  }

  // For transports; see TransportHost.

  bool may_defer() noexcept {
    try_note_call();  // A lease cannot begin inside the provider's own call.
    return !armed_;
  }
  void request_poll() noexcept {
    if (!std::exchange(poll_requested_, true)) poll_bell_.ring();
  }

  // For the waiter that sleeps on the reactor

  bool has_sleeper() const noexcept { return has_sleeper_; }
  bool leased() const noexcept { return leased_.load(std::memory_order_relaxed); }
  /// Ends the lease. `bell`, unless null, rings if other callers take a new one.
  void begin_sleep(Bell* bell) noexcept;
  void end_sleep() noexcept;
  /// Polls until nothing is left or its time is up, and then leaves the reactor readable. True if
  /// it got anywhere.
  bool drain() noexcept;
  /// For when the reactor has become readable. True if it got anywhere.
  bool serve() noexcept;

  // For the progress thread, which does not hold the lock

  void serve_unattended() noexcept;
  /// Ends the lease if the callers have gone. True if it goes on.
  bool review_lease() noexcept;

  static constexpr std::uint32_t polls_per_look_at_clock = 16;
  static constexpr std::chrono::microseconds spin_before_yield{20};

 private:
  /// Only the lock's holder writes such a counter, but the progress thread reads it.
  static std::uint64_t count_down(std::atomic<std::uint64_t>& counter) noexcept {
    const std::uint64_t value = counter.load(std::memory_order_relaxed) - 1;
    counter.store(value, std::memory_order_relaxed);
    return value;
  }

  bool turn() noexcept;
  bool idle_for_long() noexcept;
  void take_lease() noexcept;
  void end_lease() noexcept;
  void restart_call_count() noexcept;
  void update_arming() noexcept;

  Lock& lock_;
  Transport* transport_ = nullptr;
  std::atomic<std::uint64_t> calls_until_lease_ = 0;
  std::atomic<std::uint64_t> polls_ = 0;
  std::uint32_t polls_per_turn_ = 1;
  std::uint32_t polls_until_turn_ = 1;
  std::uint32_t idle_polls_ = 0;
  std::atomic<bool> turn_due_ = false;
  std::atomic<bool> leased_ = false;
  bool armed_ = false;
  bool watched_by_thread_ = false;
  bool has_sleeper_ = false;
  bool poll_requested_ = false;
  Bell* sleepers_bell_ = nullptr;
  Deadline idle_since_;

  /// The two counters as the progress thread last saw them.
  std::atomic<std::uint64_t> reviewed_calls_ = 0;
  std::uint64_t reviewed_polls_ = 0;
  Deadline leased_at_;
  /// No lease is granted until then, since callers have been leaving work undone.
  Deadline no_lease_until_;
  Clock::duration no_lease_for_{};

  ProgressThread& thread_;
  Reactor reactor_;
  Bell poll_bell_;
  Watch poll_watch_;
};

}  // namespace dapl
