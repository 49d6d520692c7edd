#include "dapl/progress/lock.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/ia/adapter.hpp"
#include "dapl/os/timespec.hpp"

namespace dapl {
namespace {

using namespace std::chrono_literals;

/// Long enough to outlast a holder that is making one short system call.
constexpr int spins = 128;
constexpr timespec missed_wake_up_bound = to_timespec(1ms);
/// A yield that finds nobody else to run returns well within this.
constexpr auto lone_yield = 2us;

}  // namespace

void Lock::lock_contended() noexcept { try_lock_until(never); }

bool Lock::try_lock_until(Deadline deadline) noexcept {
  contenders_.fetch_add(1, std::memory_order_relaxed);
  bool taken = false;
  bool slept = false;
  for (int tries = 0;; ++tries) {
    taken = held_.load(std::memory_order_relaxed) == 0 &&
            held_.exchange(1, std::memory_order_acquire) == 0;
    if (taken) break;
    if (tries < spins) {
      relax();
      continue;
    }
    if (deadline != never && Clock::now() >= deadline) break;
    has_sleeper_.store(true);
    syscall(SYS_futex, &held_, FUTEX_WAIT_PRIVATE, 1, &missed_wake_up_bound);
    slept = true;
    tries = 0;
  }
  // The wake-up that brought us here cleared the flag for the other sleepers too.
  if (contenders_.fetch_sub(1, std::memory_order_relaxed) > 1 && slept) has_sleeper_.store(true);
  return taken;
}

void Lock::wake_sleeper() noexcept {
  has_sleeper_.store(false);
  syscall(SYS_futex, &held_, FUTEX_WAKE_PRIVATE, 1);
}

void Lock::settle() noexcept {
  unsettled_->settle();
  unsettled_ = nullptr;
}

std::chrono::nanoseconds Lock::step_aside() noexcept {
  for (int tries = 0; tries < spins && contended(); ++tries) {
    if (held_.load(std::memory_order_relaxed) != 0) return {};
    relax();
  }
  const Deadline before = Clock::now();
  sched_yield();
  const auto away = Clock::now() - before;
  crowded_.store(away > lone_yield, std::memory_order_relaxed);
  return away;
}

}  // namespace dapl
