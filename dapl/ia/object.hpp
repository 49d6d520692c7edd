// What every DAT object has.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "dapl/progress/lock.hpp"
#include "dat/base/handle_arena.hpp"

namespace dapl {

class Adapter;
class Worker;

/// Made by Adapter::create and ended by Adapter::destroy. Each subclass has a `handle_type`.
class Object : public Link<Object> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  Adapter& adapter() const noexcept { return adapter_; }
  DAT_HANDLE handle() const noexcept { return slot_; }
  DAT_HANDLE_TYPE type() const noexcept { return type_; }

  /// Its lock guards the object. It is the home until the object has been placed.
  Worker& worker() const noexcept { return worker_ != nullptr ? *worker_ : home(); }
  bool is_placed() const noexcept { return worker_ != nullptr; }
  /// Needs the locks of all workers.
  void move_to(Worker& worker) noexcept;

  /// How many other objects hold on to this one.
  std::uint32_t users() const noexcept { return users_; }

  DAT_CONTEXT context() const noexcept { return context_; }
  void set_context(DAT_CONTEXT context) noexcept { context_ = context; }

  /// What the IB extension's counters stood at when they were last reset.
  std::vector<std::uint64_t>& counter_origins() noexcept { return counter_origins_; }

 protected:
  explicit Object(Adapter& adapter, Worker* worker = nullptr) noexcept
      : adapter_(adapter), worker_(worker) {}

 private:
  friend class Inventory;
  template <class T>
  friend class Ref;

  Worker& home() const noexcept;
  virtual void moved_from(Worker& /*former*/) noexcept {}

  Adapter& adapter_;
  dat::HandleSlot* slot_ = nullptr;
  Worker* worker_;
  DAT_HANDLE_TYPE type_{};
  std::uint32_t users_ = 0;
  DAT_CONTEXT context_{};
  std::vector<std::uint64_t> counter_origins_;
};

inline DAT_HANDLE handle_of(const Object* object) noexcept {
  return object != nullptr ? object->handle() : DAT_HANDLE_NULL;
}

/// Holds on to an object, or to none, so that the consumer cannot free it.
template <class T>
class Ref {
 public:
  Ref() noexcept = default;
  Ref(T* object) noexcept : object_(object) {  // NOLINT(google-explicit-constructor)
    if (object_ != nullptr) ++object_->users_;
  }
  Ref(const Ref& other) noexcept : Ref(other.object_) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) --object_->users_;
  }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

/// Every type is an Object.
template <class T>
constexpr bool is_a(int type) noexcept {
  if constexpr (std::is_same_v<T, Object>) {
    return true;
  } else {
    return type == T::handle_type;
  }
}

/// The live object of type T that a slot names, if `held` is its lock.
template <class T>
T* object_in(const dat::HandleSlot& slot, const Lock& held) noexcept {
  if (slot.guard.load(std::memory_order_acquire) != &held || !is_a<T>(slot.type)) return nullptr;
  auto* object = static_cast<Object*>(slot.object);
  if (object == nullptr) __builtin_unreachable();
  return static_cast<T*>(object);
}

}  // namespace dapl
