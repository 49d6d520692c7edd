#include "dat/base/handle_arena.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <mutex>
#include <span>

namespace dat {

HandleArena handle_arena;

namespace {

// Address space only: a page costs memory once one of its slots has been used.
constexpr std::size_t arena_slots = std::size_t{1} << 22;

/// Released slots, oldest first, linked through `next_free`.
struct FreeSlots {
  std::mutex mutex;
  std::size_t ever_used = 0;
  std::size_t count = 0;
  std::uint32_t oldest = 0;
  std::uint32_t newest = 0;
};
constinit FreeSlots free_slots;

/// A child has none of its parent's threads or descriptors, so the parent's handles are dead in it.
void disown_handles() {
  for (HandleSlot& slot : std::span(handle_arena.slots, free_slots.ever_used)) {
    slot.guard.store(nullptr, std::memory_order_relaxed);
  }
  free_slots.mutex.unlock();
}

[[gnu::constructor]] void reserve_arena() {
  void* mapping = mmap(nullptr, arena_slots * sizeof(HandleSlot), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return;
  handle_arena = {static_cast<HandleSlot*>(mapping), arena_slots};
  pthread_atfork([] { free_slots.mutex.lock(); }, [] { free_slots.mutex.unlock(); },
                 disown_handles);
}

}  // namespace

HandleSlot* acquire_slot() noexcept {
  const std::lock_guard lock(free_slots.mutex);
  if (free_slots.count > handle_quarantine) {
    HandleSlot& slot = handle_arena.slots[free_slots.oldest];
    free_slots.oldest = slot.next_free;
    --free_slots.count;
    return &slot;
  }
  if (free_slots.ever_used == handle_arena.capacity) return nullptr;
  return &handle_arena.slots[free_slots.ever_used++];
}

void release_slot(HandleSlot& slot) noexcept {
  slot.guard.store(nullptr, std::memory_order_release);
  const auto index = static_cast<std::uint32_t>(&slot - handle_arena.slots);
  const std::lock_guard lock(free_slots.mutex);
  if (free_slots.count++ == 0) {
    free_slots.oldest = index;
  } else {
    handle_arena.slots[free_slots.newest].next_free = index;
  }
  free_slots.newest = index;
}

}  // namespace dat
