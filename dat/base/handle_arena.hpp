// Every handle of ours is the address of a slot in one of a few arrays, so any value at all can
// be tested without touching memory that is not ours.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dat/base/export.hpp"

namespace dat {

struct alignas(32) HandleSlot {
  /// The first word of every DAT handle. Null until the slot's first use; it outlives the object,
  /// so that a registry which follows it blindly reaches code that refuses the stale handle.
  std::atomic<const DAT_PROVIDER*> provider;
  /// What serialises the object's use; null while the slot is free. The rest is read under it.
  std::atomic<void*> guard;
  /// In a free slot: the one that was released after it.
  void* object;
  std::uint32_t type;
};

inline constexpr std::size_t max_handles = std::size_t{1} << 22;

/// Most programs never need more slots than these. Each further array doubles the total.
DAPPLE_EXPORT extern std::array<HandleSlot, std::size_t{1} << 15> first_slots;

/// Whether `handle` is the address of one of the slots.
inline bool lies_in(std::span<const HandleSlot> slots, DAT_HANDLE handle) noexcept {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(handle) - reinterpret_cast<std::uintptr_t>(slots.data());
  // Rotating puts any misalignment in the top bits, so one comparison checks both.
  return std::rotr(offset, std::countr_zero(sizeof(HandleSlot))) < slots.size();
}

[[gnu::cold]] DAPPLE_EXPORT bool lies_in_later_slots(DAT_HANDLE handle) noexcept;

/// The slot that `handle` names, live or not; null if it is no handle of ours.
inline HandleSlot* find_slot(DAT_HANDLE handle) noexcept {
  if (!lies_in(first_slots, handle) && !lies_in_later_slots(handle)) return nullptr;
  if (handle == nullptr) __builtin_unreachable();
  return static_cast<HandleSlot*>(handle);
}

/// A free slot, or null with errno set if there is none. A released slot is not handed out again
/// until `handle_quarantine` others have been released after it.
DAPPLE_EXPORT HandleSlot* acquire_slot() noexcept;
DAPPLE_EXPORT void release_slot(HandleSlot& slot) noexcept;

inline constexpr std::size_t handle_quarantine = 16384;

}  // namespace dat
