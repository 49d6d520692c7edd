// Posted operations. The core checks and stores them; a provider only reads them.
#pragma once

#include <dat2/udat.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "dapl/provider/memory.hpp"

namespace dapl {

/// Every provider takes this many segments in one RDMA read or write.
inline constexpr int max_rdma_segments = 256;

/// A piece of this process's memory, never empty. When it was posted it lay in the region of `key`,
/// with the right it needs; the region may have been destroyed since. Laid out as ibv_sge is.
struct Segment {
  std::uint64_t address;
  std::uint32_t length;
  Key key;

  std::byte* data() const noexcept { return reinterpret_cast<std::byte*>(address); }
};

enum class Operation : std::uint8_t {
  send,
  send_invalidate,  // revokes `remote_key` at the peer
  send_datagram,
  write,
  write_immediate,  // uses up one of the peer's receives
  read,
  fetch_add,     // one 8-byte segment takes the old value, in host order
  compare_swap,  // likewise
  bind,          // only for a window that needs it
  receive,
};

constexpr bool is_write(Operation operation) noexcept {
  return operation == Operation::write || operation == Operation::write_immediate;
}
constexpr bool is_atomic(Operation operation) noexcept {
  return operation == Operation::fetch_add || operation == Operation::compare_swap;
}
/// Whether the peer answers with data, and so needs read depth for it.
constexpr bool fetches(Operation operation) noexcept {
  return operation == Operation::read || is_atomic(operation);
}

struct alignas(64) Work {
  std::uint64_t cookie;
  /// The sum of the segments' lengths, at most 2^32 - 1.
  std::uint32_t length;
  std::uint16_t segment_count;
  Operation operation;
  /// DAT's completion flags; the top bit is the core's.
  std::uint8_t flags;
  union {
    Segment only_segment;
    Segment* many_segments;
  };
  std::uint64_t remote_address;
  Key remote_key;
  std::uint32_t immediate;  // in host order
  union {
    struct {
      std::uint64_t add_or_compare;
      std::uint64_t swap;
    } atomic;
    struct {
      void* route;  // as reported in DatagramPeer, if the consumer can be believed
      std::uint32_t queue_number;
    } datagram;
    struct {
      /// Holds null if the window has been destroyed since the post; the bind then fails.
      const std::unique_ptr<Region>* window;
      void* core_data;
    } bind;
  };

  std::span<const Segment> segments() const noexcept {
    return {segment_count > 1 ? many_segments : &only_segment, segment_count};
  }
  bool solicited() const noexcept { return (flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0; }
  /// Must not start until every earlier read and atomic has finished.
  bool fenced() const noexcept { return (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0; }
};

/// Counts the operations of one queue, and wraps.
using Sequence = std::uint32_t;

/// The operations from head() up to tail() are outstanding. Each stays where it is until it
/// completes. A new connection must not assume that the numbers start at 0.
class WorkQueue {
 public:
  WorkQueue() = default;
  explicit WorkQueue(std::uint32_t depth)
      : slots_(new Work[std::bit_ceil(depth)]), mask_(std::bit_ceil(depth) - 1) {}

  Sequence head() const noexcept { return head_; }
  Sequence tail() const noexcept { return tail_; }
  std::uint32_t size() const noexcept { return tail_ - head_; }
  bool empty() const noexcept { return tail_ == head_; }
  std::size_t bytes() const noexcept { return (std::size_t{mask_} + 1) * sizeof(Work); }
  const Work& operator[](Sequence at) const noexcept { return slots_[at & mask_]; }
  const Work& front() const noexcept { return (*this)[head_]; }

  /// The slot that push() adds. The queue must have room.
  Work& spare() noexcept { return slots_[tail_ & mask_]; }
  void push() noexcept { ++tail_; }
  void pop() noexcept { ++head_; }

 private:
  // Left uninitialised, so that a deep queue costs memory only as it is used.
  std::unique_ptr<Work[]> slots_;  // NOLINT(modernize-avoid-c-arrays)
  std::uint32_t mask_ = 0;
  Sequence head_ = 0;
  Sequence tail_ = 0;
};

}  // namespace dapl
