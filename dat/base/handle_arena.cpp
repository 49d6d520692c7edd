#include "dat/base/handle_arena.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <mutex>
#include <utility>

namespace dat {

constinit std::array<HandleSlot, std::size_t{1} << 15> first_slots{};

namespace {

/// Array `n` holds as many slots as all those before it, and is never unmapped.
constinit std::array<std::atomic<HandleSlot*>, std::countr_zero(max_handles / first_slots.size())>
    later_slots{};

std::span<HandleSlot> later_array(std::size_t index) noexcept {
  HandleSlot* const slots = later_slots[index].load(std::memory_order_acquire);
  return {slots, slots != nullptr ? first_slots.size() << index : 0};
}

struct FreeSlots {
  std::mutex mutex;
  std::span<HandleSlot> never_used = first_slots;
  std::size_t later_arrays = 0;
  /// Released slots, linked from the oldest on.
  std::size_t released = 0;
  HandleSlot* oldest = nullptr;
  HandleSlot* newest = nullptr;
};
constinit FreeSlots free_slots;

bool add_array() noexcept {
  errno = ENOSPC;
  if (free_slots.later_arrays == later_slots.size()) return false;
  const std::size_t count = first_slots.size() << free_slots.later_arrays;
  void* mapping = mmap(nullptr, count * sizeof(HandleSlot), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return false;
  free_slots.never_used = {static_cast<HandleSlot*>(mapping), count};
  later_slots[free_slots.later_arrays++] = free_slots.never_used.data();
  return true;
}

/// A child has none of its parent's threads or descriptors, so the parent's handles are dead in it.
void disown_handles() {
  const auto disown = [](std::span<HandleSlot> slots) {
    for (HandleSlot& slot : slots) {
      if (&slot == free_slots.never_used.data()) return;
      slot.guard.store(nullptr, std::memory_order_relaxed);
    }
  };
  disown(first_slots);
  for (std::size_t index = 0; index < later_slots.size(); ++index) disown(later_array(index));
  free_slots.mutex.unlock();
}

[[gnu::constructor]] void guard_handles_across_forks() {
  pthread_atfork([] { free_slots.mutex.lock(); }, [] { free_slots.mutex.unlock(); },
                 disown_handles);
}

}  // namespace

bool lies_in_later_slots(DAT_HANDLE handle) noexcept {
  for (std::size_t index = 0; index < later_slots.size(); ++index) {
    if (lies_in(later_array(index), handle)) return true;
  }
  return false;
}

HandleSlot* acquire_slot() noexcept {
  const std::lock_guard lock(free_slots.mutex);
  if (free_slots.released > handle_quarantine) {
    --free_slots.released;
    return std::exchange(free_slots.oldest, static_cast<HandleSlot*>(free_slots.oldest->object));
  }
  if (free_slots.never_used.empty() && !add_array()) return nullptr;
  return std::exchange(free_slots.never_used, free_slots.never_used.subspan(1)).data();
}

void release_slot(HandleSlot& slot) noexcept {
  slot.guard.store(nullptr, std::memory_order_release);
  const std::lock_guard lock(free_slots.mutex);
  if (free_slots.released++ == 0) {
    free_slots.oldest = &slot;
  } else {
    free_slots.newest->object = &slot;
  }
  free_slots.newest = &slot;
}

}  // namespace dat
