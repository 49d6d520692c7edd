// Whether a waiter spins before it sleeps. Spinning saves the cost of a wake-up if the event comes
// soon, and wastes the processor if messages are sparse or another thread wants the core.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dapl/provider/reactor.hpp"

namespace dapl {

/// Longer than a sleeping peer takes to answer, or two waiters could keep each other asleep.
inline constexpr std::chrono::microseconds spin_time{200};

/// What the recent waits on one EVD or CNO have shown.
class SpinHistory {
 public:
  bool spinning_pays() const noexcept { return misses_ < max_misses; }

  void note_hit() noexcept { misses_ = 0; }
  void note_miss() noexcept { misses_ = std::min(misses_ + 1, max_misses); }

  /// On a core of its own, a short sleep shows that spinning would have paid. On a shared one it
  /// does not, since the peer may have been able to run only because this thread slept.
  void note_sleep(Clock::duration length, bool core_shared) noexcept {
    if (length >= spin_time) return note_miss();
    if (!core_shared) return note_hit();
    if (++sleeps_ % sleeps_per_trial == 0) misses_ = std::min(misses_, max_misses - 1);
  }

 private:
  static constexpr std::uint32_t max_misses = 2;
  static constexpr std::uint32_t sleeps_per_trial = 128;

  std::uint32_t misses_ = 0;
  std::uint32_t sleeps_ = 0;
};

/// Whether a thread that only computes shares the core. Yielding to it loses a whole time slice.
class CoreSharing {
 public:
  bool is_shared(Deadline now) const noexcept { return now < until_; }

  void note_yield(Deadline start, Clock::duration length) noexcept {
    if (length < time_slice) return;
    // Finding out costs that slice, so each time that the answer is the same it is trusted longer.
    memory_ = start < until_ + memory_ ? std::min(2 * memory_, longest_memory) : shortest_memory;
    until_ = start + length + memory_;
  }

 private:
  static constexpr std::chrono::milliseconds time_slice{1};
  static constexpr Clock::duration shortest_memory = std::chrono::milliseconds(10);
  static constexpr Clock::duration longest_memory = std::chrono::milliseconds(640);

  Deadline until_;
  Clock::duration memory_ = shortest_memory;
};

}  // namespace dapl
