// The calls that move data first try a short path, which handles the usual case with every check on
// and no stack frame to speak of. It declines whatever else, errors included, with nothing changed;
// the call then starts again on the general path, which alone says what is wrong.
#pragma once

#include "dapl/ia/object.hpp"

namespace dapl::api {

[[gnu::cold, gnu::noinline]] inline DAT_RETURN finish_with_care(Lock& lock) noexcept {
  lock.unlock();
  return DAT_SUCCESS;
}

/// Unlocks and succeeds. Any call that this takes is a tail call.
[[gnu::always_inline]] inline DAT_RETURN finish(Lock& lock) noexcept {
  if (lock.try_unlock()) [[likely]] {
    return DAT_SUCCESS;
  }
  return finish_with_care(lock);
}

/// The object that a handle names, if its lock is free. `handle` must be a slot, as it is whenever
/// a registry has found the provider's table through it.
template <class T>
class ShortPath {
 public:
  [[gnu::always_inline]] explicit ShortPath(DAT_HANDLE handle) noexcept {
    const auto& slot = *static_cast<const dat::HandleSlot*>(handle);
    lock_ = static_cast<Lock*>(slot.guard.load(std::memory_order_acquire));
    if (lock_ == nullptr || !lock_->try_lock()) [[unlikely]] {
      return;
    }
    object_ = object_in<T>(slot, *lock_);
    if (object_ == nullptr) [[unlikely]] {
      lock_->give_back();
    }
  }

  /// If true, either finish(lock()) or decline() must follow.
  explicit operator bool() const noexcept { return object_ != nullptr; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }

  Lock& lock() const noexcept { return *lock_; }
  /// Gives the handle back too, so that no register has to keep it meanwhile.
  DAT_HANDLE decline() const noexcept {
    DAT_HANDLE handle = object_->handle();
    lock_->give_back();
    return handle;
  }

 private:
  Lock* lock_ = nullptr;
  T* object_ = nullptr;
};

}  // namespace dapl::api
