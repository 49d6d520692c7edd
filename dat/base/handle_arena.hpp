// Every handle of ours is the address of a slot in one reserved mapping, so any value at all can
// be tested without touching memory that is not ours.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "dat/base/export.hpp"

namespace dat {

struct alignas(32) HandleSlot {
  /// The first word of every DAT handle. Null until the slot's first use; it outlives the object,
  /// so that a registry which follows it blindly reaches code that refuses the stale handle.
  std::atomic<const DAT_PROVIDER*> provider;
  /// What serialises the object's use; null while the slot is free. The rest is read under it.
  std::atomic<void*> guard;
  void* object;
  std::uint32_t type;
  std::uint32_t next_free;
};

struct HandleArena {
  HandleSlot* slots;
  std::size_t capacity;  // 0 if the mapping could not be made
};

/// Set when the library loads, and constant from then on.
DAPPLE_EXPORT extern HandleArena handle_arena;

/// The slot that `handle` names, live or not; null if it is no handle of ours.
inline HandleSlot* find_slot(DAT_HANDLE handle) noexcept {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(handle) -
                                reinterpret_cast<std::uintptr_t>(handle_arena.slots);
  // Rotating puts any misalignment in the top bits, so one comparison checks both.
  const std::uintptr_t index = std::rotr(offset, std::countr_zero(sizeof(HandleSlot)));
  if (index >= handle_arena.capacity) return nullptr;
  if (handle == nullptr) __builtin_unreachable();
  return static_cast<HandleSlot*>(handle);
}

/// A free slot, or null if there is none. A released slot is not handed out again until
/// `handle_quarantine` others have been released after it.
DAPPLE_EXPORT HandleSlot* acquire_slot() noexcept;
DAPPLE_EXPORT void release_slot(HandleSlot& slot) noexcept;

inline constexpr std::size_t handle_quarantine = 16384;

}  // namespace dat
