// Sizes and counts that are no part of the format.
#pragma once

#include <algorithm>
#include <cstdint>

#include "providers/shm/cell.hpp"

namespace dapl::shm::tuning {

/// Through the FIFO two cores copy at once, with no system call, which wins for as long as the
/// writer can stay a message ahead of the reader. A larger segment is copied once, by the kernel.
inline constexpr std::uint32_t min_zero_copy = request_geometry.bulk / 2;
/// For less than this, a second system call costs more than the sharing of a copy saves.
inline constexpr std::uint32_t min_shared_copy = min_zero_copy / 2;
/// The most that is copied in one go, and roughly in one poll, while the worker's lock is held.
inline constexpr std::uint32_t max_step = 1 << 20;
/// For more than this it pays to wake the target, since the two processes then share the copy.
inline constexpr std::uint32_t max_direct_access = max_step / 4;

/// The reader copies one fragment out while the writer copies the next one in.
constexpr std::uint32_t fragment_size(std::uint32_t message_length) noexcept {
  return std::clamp(message_length / 4 & ~(cache_line - 1), max_short, max_fragment / 2);
}

/// How much of an arena the reader consumes before it tells the writer.
constexpr std::uint32_t max_unacknowledged(std::uint32_t capacity) noexcept {
  return std::min(capacity / 4, max_fragment / 2);
}

/// How far ahead the writer of a stream prefetches. Any further, and a reader that keeps pace takes
/// the lines back before they are written.
inline constexpr std::uint32_t cells_ahead = 4;
/// In the bulk arena it must outrun the prefetches that the reader's processor makes by itself.
constexpr std::uint32_t bytes_ahead(std::uint32_t payload) noexcept {
  return payload <= max_small ? cells_ahead * cache_line : request_geometry.bulk / 8;
}

/// How much of the bulk arena an idle poll takes back. More would make the next look late.
inline constexpr std::uint32_t prepared_at_once = 4 * cache_line;

/// The reader fetches no larger payload before its cell has come, since the writer may be half way
/// through it.
inline constexpr std::uint32_t max_expected = 512;

/// The most cells that one poll takes from one FIFO.
inline constexpr std::uint32_t batch = 32;
/// No more idle channels than this are polled. Looking at each costs less than one cache miss in
/// the ReadySet would.
inline constexpr std::uint32_t max_polled = 16;
/// A channel is parked when it has been idle for this many looks at any channel.
inline constexpr std::uint32_t looks_per_sweep = 1 << 15;
inline constexpr std::uint32_t polls_per_turn = 512;

}  // namespace dapl::shm::tuning
