#include "dapl/progress/poller.hpp"

#include <algorithm>
#include <limits>
#include <mutex>

#include "dapl/progress/spin_policy.hpp"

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
/// A thread that has helped this often without a poll of its own has stopped using the worker.
constexpr std::uint32_t helps_per_poll = 1 << 14;

}  // namespace

Poller::Poller(Lock& lock, ProgressThread& thread, std::function<void()> on_ring)
    : lock_(lock),
      thread_(thread),
      on_ring_(std::move(on_ring)),
      poll_watch_(reactor_, [this](std::uint32_t) {
        poll_bell_.clear();
        poll_requested_ = false;
        on_ring_();
      }) {
  poll_watch_.start(poll_bell_.descriptor(), EPOLLIN);
}

void Poller::start(Transport& transport, std::uint32_t polls_per_turn) {
  thread_.add(*this);
  transport_ = &transport;
  polls_per_turn_ = std::max(polls_per_turn, 1U);
  end_lease();
  drain();
}

Poller::Absorbed::Absorbed(Reactor& outer, Poller& inner)
    : poller(inner), watch(outer, [this](std::uint32_t) { poller.reactor_.turn(); }) {
  watch.start(poller.reactor_.descriptor(), EPOLLIN);
}

void Poller::absorb(Poller& other) {
  // The kernel limits the nesting of epoll sets, so each reactor goes straight into this one.
  std::list<Absorbed> taken;
  taken.emplace_back(reactor_, other);
  for (const Absorbed& inner : other.absorbed_) taken.emplace_back(reactor_, inner.poller);

  other.absorbed_.clear();
  other.retired_ = true;
  other.leased_ = false;
  other.driver_ = 0;
  thread_.watch(other, other.watched_by_thread_ = false);
  if (armed_ != other.armed_) {
    for (const Absorbed& each : taken) each.poller.transport_->set_armed(armed_);
  }
  absorbed_.splice(absorbed_.end(), taken);
  request_poll();
}

void Poller::linger(Clock::duration patience) noexcept {
  if (transport_ == nullptr || retired_) return;
  transport_->linger(Clock::now() + patience);
  for (const Absorbed& other : absorbed_) other.poller.transport_->linger(Clock::now() + patience);
}

void Poller::note_driver() noexcept {
  helps_left_ = helps_per_poll;
  const pthread_t self = pthread_self();
  if (driver_.load(std::memory_order_relaxed) != self) {
    driver_.store(self, std::memory_order_relaxed);
  }
}

bool Poller::try_lock_as_driver() noexcept {
  const auto is_driver = [this] {
    return driver_.load(std::memory_order_relaxed) == pthread_self();
  };
  if (!is_driver() || !lock_.try_lock()) return false;
  if (is_driver()) return true;
  lock_.give_back();
  return false;
}

bool Poller::help_a_sibling(Traffic traffic) noexcept {
  note_driver();
  const std::span<Poller* const> pollers = thread_.pollers();
  for (std::size_t tried = 0; tried < pollers.size(); ++tried) {
    if (++last_helped_ >= pollers.size()) last_helped_ = 0;
    Poller& sibling = *pollers[last_helped_];
    if (&sibling == this || !sibling.try_lock_as_driver()) continue;
    const std::lock_guard held(sibling.lock_, std::adopt_lock);
    if (--sibling.helps_left_ == 0) sibling.driver_.store(0, std::memory_order_relaxed);
    sibling.note_call();
    count_down(sibling.polls_);
    const bool handled = sibling.turn_is_due(traffic) && sibling.turn();
    if (!sibling.poll_transports() && !handled) return false;
    if (sibling.armed_) sibling.drain();
    return true;
  }
  return false;
}

void Poller::leave_siblings() noexcept {
  for (Poller* sibling : thread_.pollers()) {
    if (sibling == this || !sibling->leased() || !sibling->try_lock_as_driver()) continue;
    const std::lock_guard held(sibling->lock_, std::adopt_lock);
    sibling->end_lease();
    sibling->drain();
  }
}

bool Poller::turn() noexcept {
  polls_until_turn_ = polls_per_turn_;
  turn_due_.store(false, std::memory_order_relaxed);
  return reactor_.turn();
}

bool Poller::drain() noexcept {
  if (!poll_transports()) return false;
  for (const Deadline end = Clock::now() + drain_time; poll_transports();) {
    if (!lock_.contended() && Clock::now() < end) continue;
    request_poll();
    break;
  }
  return true;
}

bool Poller::serve() noexcept {
  if (retired_) return false;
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
  if (retired_) return;
  const bool unattended = !leased() && !has_sleeper_;
  if (unattended != watched_by_thread_) thread_.watch(*this, watched_by_thread_ = unattended);
  const bool armed = !leased() || has_sleeper_;
  if (std::exchange(armed_, armed) == armed) return;
  transport_->set_armed(armed);
  for (const Absorbed& other : absorbed_) other.poller.transport_->set_armed(armed);
}

void Poller::restart_call_count() noexcept {
  if (!leased()) calls_until_lease_.store(busy_calls, std::memory_order_relaxed);
}

void Poller::take_lease() noexcept {
  // The review would poll a transport that is now under another lock.
  if (retired_) return;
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
  leave_siblings();
}

void Poller::end_sleep(bool returns_soon) noexcept {
  has_sleeper_ = false;
  sleepers_bell_ = nullptr;
  if (returns_soon && !leased()) take_lease();
  update_arming();
}

void Poller::serve_unattended() noexcept {
  const bool caller_inside = !lock_.try_lock();
  if (caller_inside && !lock_.try_lock_until(Clock::now() + threads_patience)) return;
  const std::lock_guard held(lock_, std::adopt_lock);
  if (!watched_by_thread_) return;
  // Work that the caller was about to do itself must not set it back on its way to a lease.
  if (!caller_inside) restart_call_count();
  turn();
  drain();
}

bool Poller::review_lease() noexcept {
  if (!leased_) return false;
  // However slowly callers count down to a turn, connection events wait one review at most.
  hurry();
  const std::uint64_t calls = calls_until_lease_.load(std::memory_order_relaxed);
  const std::uint64_t polls = polls_.load(std::memory_order_relaxed);
  const bool calling = reviewed_calls_.exchange(calls) - calls >= busy_calls;
  const bool polling = std::exchange(reviewed_polls_, polls) != polls;
  if (calling && polling) return true;
  // A caller that moves bulk data makes few calls, but is nearly always inside one.
  if (!lock_.try_lock() && (polling || !lock_.try_lock_until(Clock::now() + threads_patience)))
    return true;

  const std::lock_guard held(lock_, std::adopt_lock);
  if (!leased()) return false;
  if (Clock::now() - leased_at_ < spin_time) return true;  // Too young to judge.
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
