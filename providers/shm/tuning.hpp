// Sizes and counts that are no part of the format.
#pragma once

#include <algorithm>
#include <cstdint>

#include "providers/shm/cell.hpp"

namespace dapl::shm::tuning {

inline std::uint32_t knob(const char* name, std::uint32_t usual) {
  const char* v = getenv(name);
  return v ? atoi(v) : usual;
}
inline const std::uint32_t min_zero_copy = knob("ZC", 32 << 10);
inline const std::uint32_t min_shared_copy = knob("SH", 24 << 10);
inline const std::uint32_t frag_min = knob("FMIN", 4 << 10), frag_div = knob("FDIV", 4),
                           frag_max = knob("FMAX", 32 << 10);
/// The most that is copied in one go, and roughly in one poll, while the worker's lock is held.
inline constexpr std::uint32_t max_step = 1 << 20;
/// For more than this it pays to wake the target, since the two processes then share the copy.
inline constexpr std::uint32_t max_direct_access = max_step / 4;

/// The reader copies one fragment out while the writer copies the next one in.
inline std::uint32_t fragment_size(std::uint32_t message_length) noexcept {
  return std::clamp<std::uint32_t>(message_length / frag_div & ~(cache_line - 1), frag_min,
                                   frag_max);
}

/// How far ahead the writer of a stream prefetches. Any further, and a reader that keeps pace takes
/// the lines back before they are written.
inline constexpr std::uint32_t cells_ahead = 4;
inline constexpr std::uint32_t bytes_ahead = 256;

/// The most cells that one poll takes from one FIFO.
inline constexpr std::uint32_t batch = 32;
/// No more idle channels than this are polled. Looking at each costs less than one cache miss in
/// the ReadySet would.
inline constexpr std::uint32_t max_polled = 16;
/// A channel is parked when it has been idle for this many looks at any channel.
inline constexpr std::uint32_t looks_per_sweep = 1 << 15;
inline constexpr std::uint32_t polls_per_turn = 512;

}  // namespace dapl::shm::tuning
