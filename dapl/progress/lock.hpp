#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "dapl/os/list.hpp"

namespace dapl {

/// Goes between two looks at a word that another core will write. Without it the processor runs
/// many looks ahead, and is slower to act on the one that succeeds.
inline void relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Something with work to do once the provider has returned to the core. Doing that work is called
/// settling.
class Unsettled : public Link<Unsettled> {
 public:
  virtual void settle() noexcept = 0;

 protected:
  ~Unsettled() = default;
};

/// The lock of a worker.
///
/// Its memory is recycled but never freed, so a thread may take it through a handle that is being
/// destroyed, and find that out afterwards. Unlocking is a plain store, at the price that a sleeper
/// can miss its wake-up; sleepers therefore use a time-out.
class alignas(64) Lock {
 public:
  Lock() noexcept;

  /// May fail although the lock is free; try_lock_until() does not.
  bool try_lock() noexcept { return (fast_word_.fetch_or(1, std::memory_order_acquire) & 1) == 0; }
  [[gnu::cold]] bool try_lock_until(std::chrono::steady_clock::time_point deadline) noexcept;
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      try_lock_until(std::chrono::steady_clock::time_point::max());
    }
  }

  /// Settles first, so that no other thread sees what a provider's report has left undone.
  void unlock() noexcept {
    if (!try_unlock()) unlock_with_care();
  }

  /// Unlocks if that takes one store. After false the lock is still held.
  bool try_unlock() noexcept {
    if (needs_care()) return false;
    fast_word_.store(0, std::memory_order_release);
    return true;
  }
  /// Undoes a try_lock() under which nothing has changed, for a thread that is about to lock().
  void give_back() noexcept { fast_word_.store(0, std::memory_order_release); }

  void settle_before_unlock(Unsettled& item) noexcept;
  /// False if there was nothing to settle.
  bool settle_now() noexcept { return needs_care() && settle(); }

  bool contended() const noexcept { return contenders_.load(std::memory_order_relaxed) != 0; }

  /// For a poller that has nothing to do and has unlocked: lets a contender have the lock, or else
  /// another thread have the processor. Returns how long that took.
  std::chrono::nanoseconds step_aside() noexcept;
  /// Whether other threads took the processor when it was last offered.
  bool crowded() const noexcept { return crowded_.load(std::memory_order_relaxed); }

 private:
  /// Reasons for an unlock to do more than its one store.
  enum Care : std::uint32_t { has_unsettled = 1, has_sleeper = 2, is_checked = 4 };

  bool needs_care() const noexcept { return care_.load(std::memory_order_relaxed) != 0; }
  [[gnu::cold]] void unlock_with_care() noexcept;
  bool settle() noexcept;

  std::atomic<std::uint32_t> fast_word_ = 0;
  std::atomic<std::uint32_t> care_ = 0;
  std::atomic<std::uint32_t> contenders_ = 0;
  std::atomic<bool> crowded_ = false;
  /// Nonzero while the lock is held. Under a checker this is `checked_word_`, and `fast_word_` is
  /// never free, so that every lock and unlock takes the slow path, where the checker is told.
  std::atomic<std::uint32_t>* word_ = &fast_word_;
  std::atomic<std::uint32_t> checked_word_ = 0;
  List<Unsettled> unsettled_;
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
