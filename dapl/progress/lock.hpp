#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace dapl {

class Adapter;

/// Goes between two looks at a word that another core will write. Without it the processor runs
/// many looks ahead, and is slower to act on the one that succeeds.
inline void relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// The one lock of an IA.
///
/// Its memory is recycled but never freed, so a thread may take it through a handle that is being
/// destroyed, and find that out afterwards. Unlocking is a plain store, at the price that a sleeper
/// can miss its wake-up; sleepers therefore use a time-out.
class alignas(64) Lock {
 public:
  bool try_lock() noexcept { return held_.exchange(1, std::memory_order_acquire) == 0; }
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }

  /// First does what the provider's reports left to do, so that no other thread sees it undone.
  void unlock() noexcept {
    if (unsettled_ != nullptr) [[unlikely]] {
      settle();
    }
    held_.store(0, std::memory_order_release);
    if (has_sleeper_.load(std::memory_order_relaxed)) [[unlikely]] {
      wake_sleeper();
    }
  }

  void settle_before_unlock(Adapter& adapter) noexcept { unsettled_ = &adapter; }
  /// False if there was nothing to do.
  bool settle_now() noexcept {
    if (unsettled_ == nullptr) return false;
    settle();
    return true;
  }

  bool try_lock_until(std::chrono::steady_clock::time_point deadline) noexcept;

  bool contended() const noexcept { return contenders_.load(std::memory_order_relaxed) != 0; }

  /// For a poller that has nothing to do and has unlocked: lets a contender have the lock, or else
  /// another thread have the processor. Returns how long that took.
  std::chrono::nanoseconds step_aside() noexcept;
  /// Whether other threads took the processor when it was last offered.
  bool crowded() const noexcept { return crowded_.load(std::memory_order_relaxed); }

 private:
  [[gnu::cold]] void lock_contended() noexcept;
  [[gnu::cold]] void wake_sleeper() noexcept;
  void settle() noexcept;

  std::atomic<std::uint32_t> held_ = 0;
  std::atomic<std::uint32_t> contenders_ = 0;
  std::atomic<bool> has_sleeper_ = false;
  std::atomic<bool> crowded_ = false;
  Adapter* unsettled_ = nullptr;
};

/// Releases a held lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) noexcept : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

}  // namespace dapl
