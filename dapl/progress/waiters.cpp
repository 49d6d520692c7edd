#include "dapl/progress/waiters.hpp"

#include <algorithm>
#include <optional>

#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

/// Traffic for others can keep a waiter spinning for good, so it looks for signals this often.
constexpr std::chrono::milliseconds longest_spin{1};

}  // namespace

/// What a waiter holds while it sleeps. A cancelled thread gives it back as it unwinds.
class Waiters::Asleep {
 public:
  Asleep(Waiters& waiters, Waiter& waiter) noexcept
      : waiters_(waiters),
        waiter_(waiter),
        on_reactor_(!waiter.defers_ && !poller().has_sleeper()) {
    try {
      if (waiters.idle_sleepers_.empty()) waiters.idle_sleepers_.emplace_front();
      own_.splice_after(own_.before_begin(), waiters.idle_sleepers_,
                        waiters.idle_sleepers_.before_begin());
    } catch (const std::exception&) {  // With no descriptors to sleep on, the waiter naps.
    }
    if (on_reactor_) poller().begin_sleep(own_.empty() ? nullptr : &own_.front().bell());
  }
  Asleep(const Asleep&) = delete;
  Asleep& operator=(const Asleep&) = delete;
  ~Asleep() {
    stop_listening();
    if (on_reactor_) poller().end_sleep(returns_soon_);
    waiters_.idle_sleepers_.splice_after(waiters_.idle_sleepers_.before_begin(), own_);
  }

  bool on_reactor() const noexcept { return on_reactor_; }

  Sleeper::Woken sleep(const SignalRule& signals, Deadline deadline) {
    if (!own_.empty()) waiter_.bell_ = &own_.front().bell();
    const int reactor = on_reactor_ ? poller().reactor().descriptor() : -1;
    const Unlocked unlocked(poller().lock());
    const dat::CancelState cancellable(waiter_.cancel_state_);
    return own_.empty() ? Sleeper::nap(signals) : own_.front().sleep(signals, reactor, deadline);
  }

  void expect_return() noexcept { returns_soon_ = true; }

  /// The thread is awake, so its own event need not ring the bell.
  void stop_listening() noexcept { waiter_.bell_ = nullptr; }

 private:
  Poller& poller() const noexcept { return waiters_.poller_; }

  Waiters& waiters_;
  Waiter& waiter_;
  bool on_reactor_;
  bool returns_soon_ = false;
  std::forward_list<Sleeper> own_;
};

Wake Waiters::wait(Waiter& waiter, Deadline deadline) {
  if (stopping_) return Wake::aborted;
  const dat::CancelState no_cancel;
  waiter.cancel_state_ = no_cancel.previous();
  waiters_.push_back(waiter);
  // Blocking signals takes system calls, which a wait that ends in its first spin does not pay.
  std::optional<SignalRule> signals;
  for (;;) {
    const bool spins = !waiter.defers_ && waiter.history_.spinning_pays();
    const Spun spun = spins ? spin(waiter, deadline) : Spun::done;
    if (waiter.wake_ != Wake::none) return waiter.wake_;
    if (!signals) signals.emplace(waiter.on_restart_);
    if (spun == Spun::done) {
      sleep(waiter, *signals, deadline);
    } else if ([&] {
                 const Unlocked unlocked(poller_.lock());
                 const dat::CancelState cancellable(waiter.cancel_state_);
                 return signals->deliver_pending();
               }()) {
      waiter.wake(Wake::interrupted);
    }
    if (deadline != never && Clock::now() >= deadline) waiter.wake(Wake::timed_out);
    if (waiter.wake_ != Wake::none) return waiter.wake_;
  }
}

Waiters::Spun Waiters::spin(Waiter& waiter, Deadline deadline) noexcept {
  Lock& lock = poller_.lock();
  std::optional<Deadline> started;
  Deadline last_busy;
  bool busy = true;
  for (std::uint32_t polls = 1; waiter.wake_ == Wake::none; ++polls) {
    const bool got_somewhere = poller_.poll(waiter.traffic_);
    if (waiter.wake_ != Wake::none) break;
    if (!got_somewhere) relax();
    busy |= got_somewhere;
    const bool step_aside = got_somewhere ? lock.contended() : poller_.should_step_aside();
    if (!step_aside && polls % Poller::polls_per_look_at_clock != 0) continue;

    const Deadline now = Clock::now();
    if (!started) started = now;
    if (std::exchange(busy, false)) last_busy = now;
    const bool core_shared = core_.is_shared(now);
    if (now >= deadline) {
      waiter.wake(Wake::timed_out);
      return Spun::done;
    }
    if (now - last_busy >= (core_shared ? Poller::spin_before_yield : spin_time)) {
      waiter.history_.note_miss();
      return Spun::done;
    }
    if (now - *started > longest_spin) return Spun::still_busy;
    if (!step_aside || (core_shared && !lock.contended())) continue;
    const Clock::duration away = [&lock] {
      const Unlocked unlocked(lock);
      return lock.step_aside();
    }();
    core_.note_yield(now, away);
  }
  waiter.history_.note_hit();
  return Spun::done;
}

void Waiters::sleep(Waiter& waiter, const SignalRule& signals, Deadline deadline) {
  Asleep asleep(*this, waiter);
  const auto note_sleep = [&](Clock::duration length, Deadline now) {
    const bool core_shared = core_.is_shared(now);
    waiter.history_.note_sleep(length, core_shared);
    // Waking the progress thread for the moment between two such waits would take more of the core.
    if (core_shared && length < spin_time) asleep.expect_return();
  };
  // The transport is armed now, so what this last look misses makes the reactor readable.
  if (asleep.on_reactor()) poller_.drain();
  if (waiter.wake_ != Wake::none) return note_sleep(Clock::duration::zero(), Clock::now());

  const Deadline start = Clock::now();
  const Sleeper::Woken woken = asleep.sleep(signals, deadline);
  const Deadline end = Clock::now();
  asleep.stop_listening();
  if (woken.interrupted) waiter.wake(Wake::interrupted);
  if (end < deadline) note_sleep(end - start, end);
  if (!asleep.on_reactor()) return;
  waiter.defers_ = poller_.leased();
  if (woken.readable) poller_.serve();
}

void Waiters::stop() noexcept {
  stopping_ = true;
  for (Waiter& waiter : waiters_) waiter.wake(Wake::aborted);
  while (!waiters_.empty()) {
    const Unlocked unlocked(poller_.lock());
    poller_.lock().step_aside();
  }
}

}  // namespace dapl
