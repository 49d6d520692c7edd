#include "dapl/ia/lock_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "dapl/ia/worker.hpp"
#include "dapl/os/immortal.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

struct LockSlot : WorkerLock {
  bool taken = false;      // guarded by `lock_slots_mutex`
  bool inherited = false;  // by a child of fork, where the lock's holder may not exist
};

constinit std::mutex lock_slots_mutex;
constinit Immortal<std::vector<std::unique_ptr<LockSlot>>> lock_slots;

LockSlot& take_lock_slot() {
  const std::lock_guard guard(lock_slots_mutex);
  const auto vacant = std::ranges::find_if(
      *lock_slots, [](const auto& slot) { return !slot->taken && !slot->inherited; });
  LockSlot& slot = vacant != lock_slots->end()
                       ? **vacant
                       : *lock_slots->emplace_back(std::make_unique<LockSlot>());
  slot.taken = true;
  return slot;
}

LockSlot* lock_slot_at(std::size_t index) noexcept {
  const std::lock_guard guard(lock_slots_mutex);
  return index < lock_slots->size() ? (*lock_slots)[index].get() : nullptr;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { lock_slots_mutex.lock(); }, [] { lock_slots_mutex.unlock(); },
                 [] {
                   for (const auto& slot : *lock_slots) slot->inherited = true;
                   lock_slots_mutex.unlock();
                 });
}

/// A completed send must survive an exit straight after it. Nothing is destroyed, since other
/// threads and other libraries' destructors may still be making calls.
[[gnu::destructor]] void linger_at_exit() {
  const dat::CancelState no_cancel;
  for (std::size_t index = 0; LockSlot* slot = lock_slot_at(index); ++index) {
    // A signal handler may have called exit() on the very thread that holds the lock.
    if (slot->inherited || !slot->try_lock_until(Clock::now() + std::chrono::seconds(1))) continue;
    if (slot->worker != nullptr) slot->worker->poller().linger(linger_time);
    slot->unlock();
  }
}

}  // namespace

void ReturnToPool::operator()(WorkerLock* lock) const noexcept {
  lock->worker = nullptr;
  const std::lock_guard guard(lock_slots_mutex);
  static_cast<LockSlot*>(lock)->taken = false;
}

PooledLock take_pooled_lock() {
  LockSlot& slot = take_lock_slot();
  slot.lock();
  return PooledLock(&slot);
}

}  // namespace dapl
