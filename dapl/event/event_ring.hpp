#pragma once

#include <dat2/udat.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace dapl {

/// All but the extension data lies in the first cache line.
struct alignas(64) QueuedEvent {
  /// The SRQ whose receive this completes, if any: it counts the receive until it is reaped.
  DAT_SRQ_HANDLE srq;
  DAT_EVENT event;
};

/// A queue of events that grows when it must. Its memory is touched only as deep as it has filled.
class EventRing {
 public:
  explicit EventRing(std::uint32_t capacity)
      : slots_(new QueuedEvent[std::bit_ceil(capacity)]), mask_(std::bit_ceil(capacity) - 1) {}

  std::uint32_t size() const noexcept { return size_; }
  std::size_t bytes() const noexcept { return (std::size_t{mask_} + 1) * sizeof(QueuedEvent); }
  bool empty() const noexcept { return size_ == 0; }
  bool full() const noexcept { return size_ > mask_; }

  /// Needs room. The caller fills the slot in.
  QueuedEvent& push() noexcept { return slots_[(head_ + size_++) & mask_]; }

  /// The slot is good until the next push.
  const QueuedEvent& pop() noexcept {
    const QueuedEvent& oldest = slots_[head_];
    // Starting again at the front keeps a long ring that is mostly empty in the cache.
    head_ = --size_ == 0 ? 0 : (head_ + 1) & mask_;
    return oldest;
  }

  /// `capacity` is at least size(). Changes nothing if it throws.
  void set_capacity(std::uint32_t capacity) {
    EventRing other(capacity);
    while (!empty()) other.push() = pop();
    *this = std::move(other);
  }

 private:
  std::unique_ptr<QueuedEvent[]> slots_;  // NOLINT(modernize-avoid-c-arrays): left uninitialised.
  std::uint32_t mask_;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace dapl
