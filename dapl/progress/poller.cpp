#include "dapl/progress/poller.hpp"

#include <algorithm>
#include <limits>
#include <mutex>

#include "dapl/progress/progress_thread.hpp"

namespace dapl {
namespace {

/// Calls between two reviews of a lease, or two wake-ups of a sleeper, that count as busy. A
/// consumer that reaps a completion and then spins on memory stays below it.
constexpr std::uint64_t busy_calls = 16;
constexpr Clock::duration longest_refusal_of_leases = std::chrono::milliseconds(64);

/// Bulk transfers get the lock, and the progress thread, for no longer than this and one poll.
constexpr std::chrono::microseconds drain_time{100};
/// The progress thread waits no longer for a lock, whose holder may be stalled in a copy.
constexpr std::chrono::microseconds threads_patience{200};

}  // namespace

Poller::Poller(Lock& lock, ProgressThread& thread)
    : lock_(lock), thread_(thread), poll_watch_(reactor_, [this](std::uint32_t) {
        poll_bell_.clear();
        poll_requested_ = false;
      }) {
  poll_watch_.start(poll_bell_.descriptor(), EPOLLIN);
}

void Poller::start(Transport& transport, std::uint32_t polls_per_turn) {
  transport_ = &transport;
  polls_per_turn_ = std::max(polls_per_turn, 1U);
  thread_.add(*this);
  end_lease();
  drain();
}

bool Poller::turn() noexcept {
  polls_until_turn_ = polls_per_turn_;
  turn_due_.store(false, std::memory_order_relaxed);
  return reactor_.turn();
}

bool Poller::drain() noexcept {
  const auto poll_once = [this] {
    const bool busy = transport_->poll();
    return lock_.settle_now() || busy;
  };
  if (!poll_once()) return false;
  for (const Deadline end = Clock::now() + drain_time; poll_once();) {
    if (!lock_.contended() && Clock::now() < end) continue;
    request_poll();
    break;
  }
  return true;
}

bool Poller::serve() noexcept {
  const bool handled = turn();
  restart_call_count();
  return drain() || handled;
}

bool Poller::idle_for_long() noexcept {
  const Deadline now = Clock::now();
  const bool just_begun = idle_polls_ == polls_per_look_at_clock;
  if (!just_begun && now - idle_since_ < spin_before_yield) return false;
  idle_since_ = now;
  return !just_begun;
}

void Poller::update_arming() noexcept {
  const bool unattended = !leased() && !has_sleeper_;
  if (unattended != watched_by_thread_) thread_.watch(*this, watched_by_thread_ = unattended);
  const bool armed = !leased() || has_sleeper_;
  if (armed != armed_) transport_->set_armed(armed_ = armed);
}

void Poller::restart_call_count() noexcept {
  if (!leased()) calls_until_lease_.store(busy_calls, std::memory_order_relaxed);
}

void Poller::take_lease() noexcept {
  const Deadline now = Clock::now();
  if (!has_sleeper_ && now < no_lease_until_) return restart_call_count();
  leased_at_ = now;
  constexpr std::uint64_t endless = std::numeric_limits<std::uint64_t>::max();
  calls_until_lease_.store(endless, std::memory_order_relaxed);
  reviewed_calls_.store(endless, std::memory_order_relaxed);
  leased_ = true;
  if (sleepers_bell_ != nullptr) sleepers_bell_->ring();
  update_arming();
  thread_.review_leases();
}

void Poller::end_lease() noexcept {
  leased_.store(false, std::memory_order_relaxed);
  restart_call_count();
  update_arming();
}

void Poller::begin_sleep(Bell* bell) noexcept {
  has_sleeper_ = true;
  sleepers_bell_ = bell;
  end_lease();
}

void Poller::end_sleep() noexcept {
  has_sleeper_ = false;
  sleepers_bell_ = nullptr;
  update_arming();
}

void Poller::serve_unattended() noexcept {
  if (!lock_.try_lock() && !lock_.try_lock_until(Clock::now() + threads_patience)) return;
  const std::lock_guard held(lock_, std::adopt_lock);
  if (watched_by_thread_) serve();
}

bool Poller::review_lease() noexcept {
  if (!leased_) return false;
  // However slowly callers count down to a turn, connection events wait one review at most.
  turn_due_.store(true, std::memory_order_relaxed);
  const std::uint64_t calls = calls_until_lease_.load(std::memory_order_relaxed);
  const std::uint64_t polls = polls_.load(std::memory_order_relaxed);
  const bool calling = reviewed_calls_.exchange(calls) - calls >= busy_calls;
  const bool polling = std::exchange(reviewed_polls_, polls) != polls;
  if ((calling && polling) || !lock_.try_lock_until(Clock::now() + threads_patience)) return true;

  const std::lock_guard held(lock_, std::adopt_lock);
  if (!leased()) return false;
  const bool neglected = serve();
  if (calling && !neglected) return true;
  if (neglected) {
    // Each lease that soon ends with work left undone doubles the time until the next is granted.
    const Deadline now = Clock::now();
    const bool brief = now - leased_at_ < 4 * ProgressThread::review_interval;
    no_lease_for_ = std::clamp(brief ? 2 * no_lease_for_ : Clock::duration::zero(),
                               ProgressThread::review_interval, longest_refusal_of_leases);
    no_lease_until_ = now + no_lease_for_;
  }
  end_lease();
  drain();
  return false;
}

}  // namespace dapl
