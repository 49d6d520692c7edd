#include "dapl/progress/progress.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <mutex>
#include <optional>

#include "dapl/os/signals.hpp"
#include "dapl/os/timespec.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

using namespace std::chrono_literals;

constexpr auto lease = 1ms;
/// Calls within one lease, or between two wake-ups of a sleeper, that count as busy. A consumer
/// that reaps a completion and then spins on memory stays below it.
constexpr std::uint64_t busy_calls = 16;
constexpr auto longest_need = 64ms;

/// Longer than a sleeping peer takes to answer, or two waiters could keep each other asleep.
constexpr auto spin_time = 200us;
constexpr auto longest_spin = 1ms;
constexpr auto spin_before_yield = 20us;
/// A yield this long means that somebody used a whole time slice.
constexpr auto hog_yield = 1ms;
constexpr auto hog_memory = 50ms;

constexpr int polls_per_drain = 16;

/// Sleeps until the bell or the other descriptor is readable. Negative if a signal came first,
/// 0 at the deadline.
int sleep_on(const Bell& bell, int other, Deadline deadline) {
  std::array<pollfd, 2> watched{{{bell.descriptor(), POLLIN, 0}, {other, POLLIN, 0}}};
  if (deadline == never) return ppoll(watched.data(), watched.size(), nullptr, nullptr);
  const timespec left = to_timespec(std::max(deadline - Clock::now(), Clock::duration::zero()));
  return ppoll(watched.data(), watched.size(), &left, nullptr);
}

constexpr int bell_only = -1;

}  // namespace

/// Lists a waiter for as long as it waits, however the wait ends.
class Progress::Visit {
 public:
  Visit(Progress& progress, Waiter& waiter) noexcept : progress_(progress), waiter_(waiter) {
    waiter.cancel_state_ = no_cancel_.previous();
    progress.waiters_.push_back(waiter);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    progress_.waiters_.erase(progress_.waiters_.iterator_to(waiter_));
    progress_.appoint_driver();
  }

 private:
  dat::CancelState no_cancel_;
  Progress& progress_;
  Waiter& waiter_;
};

class Progress::Driving {
 public:
  Driving(Progress& progress, Waiter& waiter) noexcept : progress_(progress) {
    progress.driver_ = &waiter;
    progress.update_arming();
  }
  Driving(const Driving&) = delete;
  Driving& operator=(const Driving&) = delete;
  ~Driving() {
    progress_.driver_ = nullptr;
    progress_.driver_asleep_ = false;
    if (progress_.mode_ == Mode::parked) progress_.set_mode(Mode::leased);
    progress_.update_arming();
  }

 private:
  Progress& progress_;
};

void Progress::start(Transport& transport, std::uint32_t polls_per_turn) {
  transport_ = &transport;
  polls_per_turn_ = std::max(polls_per_turn, 1U);
  expect_quiet_callers();
  update_arming();
  thread_ = Thread("dapl-progress", Thread::Runs::library_code, [this] { run_thread(); });
}

void Progress::stop() noexcept {
  stopping_ = true;
  for (Waiter& waiter : waiters_) wake(waiter, Wake::aborted);
  if (thread_) {
    thread_bell_.ring();
    const Unlocked unlocked(lock_);
    thread_.join();
  }
  while (!waiters_.empty()) {
    const Unlocked unlocked(lock_);
    lock_.step_aside();
  }
}

// Driving

bool Progress::turn() noexcept {
  polls_until_turn_ = polls_per_turn_;
  turn_due_.store(false, std::memory_order_relaxed);
  return reactor_.turn();
}

Progress::Drained Progress::drain() noexcept {
  for (int polls = 0; polls < polls_per_drain; ++polls) {
    const bool busy = transport_->poll();
    if (!lock_.settle_now() && !busy) return polls == 0 ? Drained::idle : Drained::done;
  }
  return Drained::unfinished;
}

// This caller may have used up the very notification that a sleeper was waiting for.
void Progress::leave_nothing_for_sleepers() noexcept {
  if (drain() == Drained::unfinished) (driver_ != nullptr ? driver_bell_ : thread_bell_).ring();
}

bool Progress::idle_for_long() noexcept {
  const Deadline now = Clock::now();
  const bool just_begun = idle_polls_ == polls_per_look_at_clock;
  if (!just_begun && now - idle_since_ < spin_before_yield) return false;
  idle_since_ = now;
  return !just_begun;
}

void Progress::update_arming() noexcept {
  const bool wanted = mode_ == Mode::watching || driver_ != nullptr;
  if (wanted != armed_) transport_->set_armed(armed_ = wanted);
}

void Progress::set_mode(Mode mode) noexcept {
  mode_ = mode;
  thread_bell_.ring();
  update_arming();
}

void Progress::expect_quiet_callers() noexcept {
  stand_down_at_ = activity_.load(std::memory_order_relaxed) + busy_calls;
}

void Progress::let_callers_drive() noexcept {
  if (mode_ == Mode::watching && Clock::now() < needed_until_) return expect_quiet_callers();
  stand_down_at_ = std::numeric_limits<std::uint64_t>::max();
  if (driver_ != nullptr) {
    driver_->defers_ = true;
    driver_bell_.ring();
  }
  if (mode_ == Mode::watching) set_mode(Mode::leased);
}

// Waiting

Wake Progress::wait(Waiter& waiter, Deadline deadline) {
  if (stopping_) return Wake::aborted;
  const Visit visit(*this, waiter);
  bool worth_spinning = true;
  for (;;) {
    if (worth_spinning) spin(waiter, deadline);
    if (waiter.wake_ != Wake::none) return waiter.wake_;
    if (deadline != never && Clock::now() >= deadline) return Wake::timed_out;
    if (driver_ == nullptr && !waiter.defers_) {
      worth_spinning = sleep_as_driver(waiter, deadline) && !waiter.defers_;
    } else {
      sleep_as_follower(waiter, deadline);
      worth_spinning = false;
    }
  }
}

void Progress::wake(Waiter& waiter, Wake reason) noexcept {
  const bool first = waiter.wake_ == Wake::none;
  if (first || reason == Wake::aborted) waiter.wake_ = reason;
  if (!first) return;
  if (waiter.following_) {
    sem_post(&waiter.semaphore_);
  } else if (&waiter == driver_ && driver_asleep_) {
    driver_bell_.ring();
  }
}

// Traffic for others can keep a waiter spinning for good, and a signal must still end its wait.
void Progress::spin(Waiter& waiter, Deadline deadline) {
  if (!spin_a_while(waiter, deadline)) return;
  const SignalsBlocked blocked;
  for (bool busy = true; busy;) {
    busy = spin_a_while(waiter, deadline);
    if (waiter.wake_ != Wake::none) return;
    const bool signalled = [&] {
      const Unlocked unlocked(lock_);
      const dat::CancelState cancellable(waiter.cancel_state_);
      return blocked.let_in();
    }();
    if (signalled) return wake(waiter, Wake::interrupted);
  }
}

/// True if it stopped only because it has been busy for long.
bool Progress::spin_a_while(Waiter& waiter, Deadline deadline) noexcept {
  std::optional<Deadline> started;
  Deadline give_up;
  bool busy = true;
  for (std::uint32_t polls = 1; waiter.wake_ == Wake::none; ++polls) {
    const bool got_somewhere = drive(waiter.traffic_);
    if (waiter.wake_ != Wake::none) return false;
    if (!got_somewhere) relax();
    busy |= got_somewhere;
    const bool step_aside = got_somewhere ? lock_.contended() : should_step_aside();
    if (!step_aside && polls % polls_per_look_at_clock != 0) continue;

    const Deadline now = Clock::now();
    if (std::exchange(busy, false)) give_up = now + spin_time;
    if (now >= std::min(give_up, deadline)) return false;
    if (!started) started = now;
    if (now - *started > longest_spin) return true;
    if (!step_aside) continue;
    if (now < hogged_until_ && !lock_.contended()) {
      if (give_up - now < spin_time - spin_before_yield) return false;
      continue;
    }
    const auto away = [this] {
      const Unlocked unlocked(lock_);
      return lock_.step_aside();
    }();
    if (away > hog_yield) hogged_until_ = now + away + hog_memory;
  }
  return false;
}

/// True if the transport had work, so that more may follow.
bool Progress::sleep_as_driver(Waiter& waiter, Deadline deadline) {
  const Driving driving(*this, waiter);
  // Arm, check again, and only then sleep.
  if (drain() != Drained::idle || waiter.wake_ != Wake::none) return true;
  expect_quiet_callers();
  driver_bell_.clear();
  driver_asleep_ = true;
  int ready = 0;
  {
    const Unlocked unlocked(lock_);
    const dat::CancelState cancellable(waiter.cancel_state_);
    ready = sleep_on(driver_bell_, reactor_.descriptor(), deadline);
  }
  driver_asleep_ = false;
  if (ready < 0) wake(waiter, Wake::interrupted);
  if (ready <= 0) return false;
  const bool handled = turn();
  return drain() != Drained::idle || handled;
}

void Progress::sleep_as_follower(Waiter& waiter, Deadline deadline) {
  appoint_driver();
  sem_t& semaphore = waiter.semaphore_;
  sem_init(&semaphore, 0, 0);
  waiter.following_ = true;
  // With a time-out, unlike without, a signal ends the wait even under SA_RESTART.
  const timespec until = to_timespec(std::min(deadline, Clock::now() + 24h).time_since_epoch());
  bool interrupted = false;
  {
    const Unlocked unlocked(lock_);
    const dat::CancelState cancellable(waiter.cancel_state_);
    interrupted = sem_clockwait(&semaphore, CLOCK_MONOTONIC, &until) != 0 && errno == EINTR;
  }
  waiter.following_ = false;
  if (interrupted) wake(waiter, Wake::interrupted);
}

void Progress::appoint_driver() noexcept {
  if (driver_ != nullptr) return;
  for (Waiter& waiter : waiters_) {
    if (!waiter.following_ || waiter.defers_ || waiter.wake_ != Wake::none) continue;
    waiter.following_ = false;
    sem_post(&waiter.semaphore_);
    return;
  }
}

// The progress thread

void Progress::run_thread() {
  const std::lock_guard locked(lock_);
  while (!stopping_) {
    thread_bell_.clear();
    switch (mode_) {
      case Mode::watching: watch(); break;
      case Mode::leased: stand_by(); break;
      case Mode::parked: park(); break;
    }
  }
}

void Progress::watch() {
  const bool more = drain() == Drained::unfinished;
  {
    const Unlocked unlocked(lock_);
    if (!more) {
      sleep_on(thread_bell_, reactor_.descriptor(), never);
    } else if (lock_.contended()) {
      lock_.step_aside();
    }
  }
  if (mode_ != Mode::watching || stopping_) return;
  if (!more) expect_quiet_callers();
  turn();
}

void Progress::stand_by() {
  int leases = 0;
  bool calling = false;
  {
    const Unlocked unlocked(lock_);
    for (bool driving = true; driving; ++leases) {
      const std::uint64_t activity = activity_.load(std::memory_order_relaxed);
      const std::uint64_t drives = drives_.load(std::memory_order_relaxed);
      if (sleep_on(thread_bell_, bell_only, Clock::now() + lease) != 0) return;
      // However slowly callers count down to a turn, connection events wait one lease at most.
      turn_due_.store(true, std::memory_order_relaxed);
      calling = activity_.load(std::memory_order_relaxed) - activity >= busy_calls;
      driving = calling && drives_.load(std::memory_order_relaxed) != drives;
    }
  }
  if (stopping_) return;
  if (driver_ != nullptr) {
    mode_ = Mode::parked;
    return;
  }
  const bool handled = turn();
  const bool needed = drain() != Drained::idle || handled;
  if (calling && !needed) return;
  if (needed) {
    // Each lease that soon ends in neglected work doubles the time until the next is granted.
    needed_for_ =
        std::clamp<Clock::duration>(leases <= 2 ? 2 * needed_for_ : 0ms, lease, longest_need);
    needed_until_ = Clock::now() + needed_for_;
  }
  mode_ = Mode::watching;
  expect_quiet_callers();
  update_arming();
}

void Progress::park() {
  const Unlocked unlocked(lock_);
  sleep_on(thread_bell_, bell_only, never);
}

}  // namespace dapl
