#include "dapl/ia/locked.hpp"

#include "dapl/ia/adapter.hpp"

namespace dapl {
namespace {

/// Swaps the held lock of the object's worker for the home's. False, with neither held, if the
/// handle has stopped naming an object of that home meanwhile.
bool go_home(DAT_HANDLE handle, Lock& held, WorkerLock& home) noexcept {
  if (&held == &home) return true;
  held.unlock();
  home.lock();
  const Worker* const worker = home.worker;
  if (worker != nullptr && worker == &worker->adapter().workers().home() &&
      worker->adapter().find<Object>(handle) != nullptr) {
    return true;
  }
  home.unlock();
  return false;
}

}  // namespace

Object* lock_adapter_of(DAT_HANDLE handle) noexcept {
  const dat::HandleSlot* slot = dat::find_slot(handle);
  if (slot == nullptr) return nullptr;
  while (Lock* const held = lock_guard_of(*slot)) {
    WorkerLock& home = static_cast<Object*>(slot->object)->adapter().workers().home().lock();
    if (!go_home(handle, *held, home)) continue;
    auto* const object = static_cast<Object*>(slot->object);
    Lock* const busy = object->adapter().workers().lock_others();
    if (busy == nullptr) {
      object->adapter().mailbox().deliver();
      return object;
    }
    home.unlock();
    busy->lock();
    busy->unlock();
  }
  return nullptr;
}

void unlock_adapter(Adapter& adapter) noexcept {
  adapter.workers().unlock_others();
  adapter.mailbox().deliver();
  adapter.workers().home().lock().unlock();
}

}  // namespace dapl
