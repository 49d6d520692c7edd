// The two ways from the first handle of a call to its object. Each is empty for any other value.
#pragma once

#include "dapl/ia/object.hpp"

namespace dapl {

/// The lock that guards the object in a slot, held; null if there is no object.
[[gnu::always_inline]] inline Lock* lock_guard_of(const dat::HandleSlot& slot) noexcept {
  while (auto* lock = static_cast<Lock*>(slot.guard.load(std::memory_order_acquire))) {
    lock->lock();
    // The object may have been freed, or moved to another worker, while this thread waited.
    if (slot.guard.load(std::memory_order_acquire) == lock) [[likely]] {
      return lock;
    }
    lock->unlock();
  }
  return nullptr;
}

/// With the lock of the object's worker: for a call that changes nothing beyond that worker.
template <class T>
class WorkerLocked {
 public:
  [[gnu::always_inline]] explicit WorkerLocked(DAT_HANDLE handle) noexcept {
    const dat::HandleSlot* slot = dat::find_slot(handle);
    if (slot != nullptr) lock_ = lock_guard_of(*slot);
    if (lock_ != nullptr) object_ = object_in<T>(*slot, *lock_);
  }
  WorkerLocked(const WorkerLocked&) = delete;
  WorkerLocked& operator=(const WorkerLocked&) = delete;
  [[gnu::always_inline]] ~WorkerLocked() {
    if (lock_ != nullptr) lock_->unlock();
  }

  explicit operator bool() const noexcept { return object_ != nullptr; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }

  /// Leaves the unlocking to the caller.
  T& hand_over() noexcept {
    lock_ = nullptr;
    return *object_;
  }

 private:
  Lock* lock_ = nullptr;
  T* object_ = nullptr;
};

/// The object of any type that a handle names, with its IA locked; or null.
Object* lock_adapter_of(DAT_HANDLE handle) noexcept;
void unlock_adapter(Adapter& adapter) noexcept;

/// With the locks of all the IA's workers: for a call that makes, ties or frees objects or keys.
template <class T>
class Locked {
 public:
  explicit Locked(DAT_HANDLE handle) noexcept {
    Object* const object = lock_adapter_of(handle);
    if (object == nullptr) return;
    adapter_ = &object->adapter();
    if (is_a<T>(object->type())) object_ = static_cast<T*>(object);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() {
    if (adapter_ != nullptr) unlock_adapter(*adapter_);
  }

  explicit operator bool() const noexcept { return object_ != nullptr; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }

  /// Leaves the unlocking to the caller.
  T& hand_over() noexcept {
    adapter_ = nullptr;
    return *object_;
  }

 private:
  Adapter* adapter_ = nullptr;
  T* object_ = nullptr;
};

}  // namespace dapl
