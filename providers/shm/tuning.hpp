// Sizes and counts that were chosen by measuring. They are no part of the format.
#pragma once

#include <algorithm>
#include <cstdint>

#include "providers/shm/cell.hpp"

namespace dapl::shm::tuning {

/// A smaller segment is copied twice, through the lane, sooner than the kernel copies it once.
inline constexpr std::uint32_t min_loan = 32 << 10;
/// A smaller copy is not worth sharing with the lender.
inline constexpr std::uint32_t min_shared_copy = 24 << 10;
/// The most that is copied in one go, under the IA's lock.
inline constexpr std::uint32_t max_step = 2 << 20;

/// The reader copies one fragment out while the writer copies the next one in.
constexpr std::uint32_t fragment_size(std::uint32_t message_length) noexcept {
  return std::clamp<std::uint32_t>(message_length / 4 & ~(cache_line - 1), 4 << 10, 32 << 10);
}

/// How far ahead the writer of a stream prefetches. Any further, and a reader that keeps pace takes
/// the lines back before they are written.
inline constexpr std::uint32_t cells_ahead = 4;
inline constexpr std::uint32_t bytes_ahead = 256;

/// The most fragments that one poll takes from one lane.
inline constexpr int batch = 32;
/// A connection is parked when it has been idle for this many looks at any connection.
inline constexpr std::uint32_t looks_per_sweep = 1 << 15;
inline constexpr std::uint32_t polls_per_turn = 512;

}  // namespace dapl::shm::tuning
