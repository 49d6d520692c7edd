// Drives the transport, on whichever thread holds the lock.
//
// A caller that wants an event polls for it. While callers are busy they have a lease: the
// transport is not armed, so an arrival costs no system call, and the progress thread only checks
// now and then that they are still there. Without a lease the transport is armed, and one thread
// sleeps on the reactor: a waiter if there is one, or else the progress thread.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>

#include "dapl/os/bell.hpp"
#include "dapl/progress/lock.hpp"
#include "dapl/progress/progress_thread.hpp"
#include "dapl/provider/transport.hpp"

namespace dapl {

/// Which of the two a caller is after: only connection events need the reactor at every poll.
enum class Traffic : std::uint8_t { data, control };

/// Every member needs the lock, unless it says otherwise.
class Poller {
 public:
  /// `on_ring` runs under the lock after ring(), and at other times too. Throws Error.
  Poller(Lock& lock, ProgressThread& thread, std::function<void()> on_ring);

  /// Arms the transport, and has the progress thread watch it. Throws Error.
  void start(Transport& transport, std::uint32_t polls_per_turn);

  /// From now on drives the transports of `other` too, which retires. Needs both locks. Throws
  /// Error, with nothing changed.
  void absorb(Poller& other);
  /// Must precede the destruction of any poller that has been absorbed.
  void release_absorbed() noexcept { absorbed_.clear(); }
  /// See Transport::linger. Each transport gets the whole patience, since the one before may have
  /// taken much longer with a peer that was merely slow.
  void linger(Clock::duration patience) noexcept;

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
    if (turn_is_due(traffic)) {
      note_driver();
      busy = turn();
    }
    busy |= poll_transports();
    if (!busy) return thread_.pollers().size() > 1 && help_a_sibling(traffic);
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

  /// Has the next poll turn the reactor. Needs no lock.
  void hurry() noexcept { turn_due_.store(true, std::memory_order_release); }

  /// Wakes whoever serves this poller. Needs no lock.
  void ring() noexcept { poll_bell_.ring(); }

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
  /// A caller that `returns_soon` gets the lease that it would have earned by spinning.
  void end_sleep(bool returns_soon) noexcept;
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

  /// The transport of a poller that has been absorbed, whose reactor is nested in this one's.
  struct Absorbed {
    Absorbed(Reactor& outer, Poller& inner);

    Poller& poller;
    Watch watch;
  };

  bool turn_is_due(Traffic traffic) noexcept {
    return --polls_until_turn_ == 0 || traffic == Traffic::control ||
           turn_due_.load(std::memory_order_relaxed);
  }
  bool poll_transports() noexcept {
    bool busy = transport_->poll();
    if (!absorbed_.empty()) [[unlikely]] {
      for (const Absorbed& other : absorbed_) busy |= other.poller.transport_->poll();
    }
    return lock_.settle_now() || busy;
  }

  // One thread often uses the EVDs of several workers, and what it waits for at one may depend on
  // another. So a thread that finds nothing to do polls the others that it has lately polled
  // itself.
  void note_driver() noexcept;
  bool try_lock_as_driver() noexcept;
  bool help_a_sibling(Traffic traffic) noexcept;
  void leave_siblings() noexcept;

  bool turn() noexcept;
  bool idle_for_long() noexcept;
  void take_lease() noexcept;
  void end_lease() noexcept;
  void restart_call_count() noexcept;
  void update_arming() noexcept;

  Lock& lock_;
  Transport* transport_ = nullptr;
  std::list<Absorbed> absorbed_;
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
  bool retired_ = false;
  std::uint32_t helps_left_ = 0;
  std::size_t last_helped_ = 0;
  Bell* sleepers_bell_ = nullptr;
  Deadline idle_since_;

  /// The two counters as the progress thread last saw them.
  std::atomic<std::uint64_t> reviewed_calls_ = 0;
  std::uint64_t reviewed_polls_ = 0;
  Deadline leased_at_;
  /// No lease is granted until then, since callers have been leaving work undone.
  Deadline no_lease_until_;
  Clock::duration no_lease_for_{};

  /// Other threads read this at each idle poll, so it keeps clear of what the driver writes.
  alignas(64) std::atomic<pthread_t> driver_ = 0;
  ProgressThread& thread_;
  Reactor reactor_;
  std::function<void()> on_ring_;
  Bell poll_bell_;
  Watch poll_watch_;
};

}  // namespace dapl
