#include "dapl/progress/lock.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "dapl/os/checkers.hpp"
#include "dapl/os/timespec.hpp"
#include "dapl/provider/reactor.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

/// Long enough to outlast a holder that is making one short system call.
constexpr int lock_spins = 128;
constexpr Clock::duration missed_wake_up_bound = std::chrono::milliseconds(1);
/// A yield that finds nobody else to run returns well within this.
constexpr std::chrono::microseconds lone_yield{2};

}  // namespace

Lock::Lock() noexcept {
  if (!checkers::foreign_thread_sanitizer()) return;
  fast_word_ = 1;
  word_ = &checked_word_;
  care_ = is_checked;
}

bool Lock::try_lock_until(Deadline deadline) noexcept {
  contenders_.fetch_add(1, std::memory_order_relaxed);
  bool taken = false;
  bool slept = false;
  for (int tries = 0;; ++tries) {
    taken = word_->load(std::memory_order_relaxed) == 0 &&
            word_->exchange(1, std::memory_order_acquire) == 0;
    if (taken) break;
    if (tries < lock_spins) {
      relax();
      continue;
    }
    const Clock::duration left = deadline - Clock::now();
    if (left <= Clock::duration::zero()) break;
    const timespec limit = to_timespec(std::min(left, missed_wake_up_bound));
    care_.fetch_or(has_sleeper);
    syscall(SYS_futex, word_, FUTEX_WAIT_PRIVATE, 1, &limit);
    slept = true;
    tries = 0;
  }
  // The unlock that woke this thread cleared the flag for the other sleepers too.
  if (contenders_.fetch_sub(1, std::memory_order_relaxed) > 1 && slept) care_.fetch_or(has_sleeper);
  if (taken && word_ == &checked_word_) checkers::enter_library();
  return taken;
}

void Lock::unlock_with_care() noexcept {
  settle();
  if (word_ == &checked_word_) checkers::leave_library();
  word_->store(0, std::memory_order_release);
  if ((care_.fetch_and(~has_sleeper) & has_sleeper) != 0) {
    syscall(SYS_futex, word_, FUTEX_WAKE_PRIVATE, 1);
  }
}

void Lock::settle_before_unlock(Unsettled& item) noexcept {
  item.unlink();
  unsettled_.push_back(item);
  care_.fetch_or(has_unsettled, std::memory_order_relaxed);
}

bool Lock::settle() noexcept {
  if ((care_.load(std::memory_order_relaxed) & has_unsettled) == 0) return false;
  const dat::CancelState no_cancel;
  while (!unsettled_.empty()) {
    Unsettled& item = unsettled_.front();
    unsettled_.pop_front();
    item.settle();
  }
  care_.fetch_and(~has_unsettled, std::memory_order_relaxed);
  return true;
}

std::chrono::nanoseconds Lock::step_aside() noexcept {
  for (int tries = 0; tries < lock_spins && contended(); ++tries) {
    if (word_->load(std::memory_order_relaxed) != 0) return {};
    relax();
  }
  const Deadline before = Clock::now();
  sched_yield();
  const auto away = Clock::now() - before;
  crowded_.store(away > lone_yield, std::memory_order_relaxed);
  return away;
}

}  // namespace dapl
