#pragma once

#include <dat2/udat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace dapl {

/// What dequeuing an event takes beyond copying it out. It is one word, which is zero for most.
class DequeueChores {
 public:
  DequeueChores() = default;
  /// `unreaped`, unless null, is the count of an SRQ's receives that the event is to be taken off.
  /// `inspect` is false only for the successful completion of a standard operation.
  DequeueChores(DAT_COUNT* unreaped, bool inspect) noexcept
      : word_(reinterpret_cast<std::uintptr_t>(unreaped) | (inspect ? 1 : 0)) {}

  bool none() const noexcept { return word_ == 0; }
  bool inspect() const noexcept { return (word_ & 1) != 0; }
  DAT_COUNT* unreaped() const noexcept {
    return reinterpret_cast<DAT_COUNT*>(word_ & ~std::uintptr_t{1});
  }

 private:
  std::uintptr_t word_;
};

/// All but the extension data lies in the first cache line.
struct alignas(64) QueuedEvent {
  DequeueChores chores;
  DAT_EVENT event;
};

/// A queue of events in one run of an array. It starts again at the front whenever it is empty, so
/// its memory is touched only as deep as it has filled, and a push or a pop never has to wrap.
class EventQueue {
 public:
  explicit EventQueue(std::uint32_t capacity) { set_capacity(capacity); }

  std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(tail_ - head_); }
  std::size_t bytes() const noexcept { return std::size_t{capacity_} * sizeof(QueuedEvent); }
  bool empty() const noexcept { return head_ == tail_; }
  std::span<QueuedEvent> events() const noexcept { return {head_, tail_}; }

  /// Whether spare() and push() can be used without make_room().
  bool has_room() const noexcept { return tail_ != end_; }
  /// False if the queue holds `limit` events already, or is full and cannot grow.
  bool make_room(std::uint32_t limit) noexcept {
    if (size() >= limit) return false;
    try {
      // Half of the array is then free, which pays for the move.
      if (size() > capacity_ / 2) set_capacity(2 * size());
    } catch (const std::bad_alloc&) {
      if (size() == capacity_) return false;
    }
    move_to(slots_.get());
    end_ = head_ + std::min(capacity_, limit);
    return true;
  }

  /// The slot that push() adds.
  QueuedEvent& spare() const noexcept { return *tail_; }
  void push() noexcept { ++tail_; }

  QueuedEvent& front() const noexcept { return *head_; }
  /// `oldest` is the front(), whose slot is good until the next push.
  QueuedEvent& pop(QueuedEvent& oldest) noexcept {
    head_ = &oldest + 1;
    if (head_ == tail_) [[unlikely]] {
      head_ = tail_ = slots_.get();
    }
    return oldest;
  }
  QueuedEvent& pop() noexcept { return pop(front()); }

  /// `capacity` is at least size(). Changes nothing if it throws.
  void set_capacity(std::uint32_t capacity) {
    Slots slots(new QueuedEvent[capacity]);
    move_to(slots.get());
    slots_ = std::move(slots);
    capacity_ = capacity;
    end_ = head_ + capacity;
  }

 private:
  using Slots = std::unique_ptr<QueuedEvent[]>;  // NOLINT(modernize-avoid-c-arrays): uninitialised.

  void move_to(QueuedEvent* front) noexcept {
    if (front == head_) return;
    tail_ = std::copy(head_, tail_, front);
    head_ = front;
  }

  QueuedEvent* head_ = nullptr;
  QueuedEvent* tail_ = nullptr;
  QueuedEvent* end_ = nullptr;
  Slots slots_;
  std::uint32_t capacity_ = 0;
};

}  // namespace dapl
