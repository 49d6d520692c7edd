// What the queues that post to a device share.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "dapl/provider/work.hpp"

namespace dapl::verbs {

/// The wr_id of a work request. A failed completion has no valid opcode, so the kind is kept here.
class WorkId {
 public:
  enum class Kind : std::uint8_t {
    request,  // a whole request, or the last piece of a split one
    piece,    // any other piece
    empty_write,
    receive,
    shared_receive,  // names no queue pair
  };

  /// A slot in the table of queue pairs, and its generation.
  using Owner = std::uint32_t;
  static constexpr unsigned slot_bits = 21, owner_bits = 29;

  explicit constexpr WorkId(std::uint64_t value) noexcept : value_(value) {}
  constexpr WorkId(Kind kind, Owner owner, std::uint32_t number) noexcept
      : value_(static_cast<std::uint64_t>(kind) << (32 + owner_bits) | std::uint64_t{owner} << 32 |
               number) {}

  constexpr std::uint64_t value() const noexcept { return value_; }
  constexpr Kind kind() const noexcept { return static_cast<Kind>(value_ >> (32 + owner_bits)); }
  constexpr Owner owner() const noexcept { return (value_ >> 32) % (1U << owner_bits); }
  /// The work's Sequence, or its slot in a shared queue.
  constexpr std::uint32_t number() const noexcept { return static_cast<std::uint32_t>(value_); }

 private:
  std::uint64_t value_;
};

inline ibv_sge* as_verbs(const Segment* segments) noexcept {
  static_assert(sizeof(Segment) == sizeof(ibv_sge) &&
                offsetof(Segment, length) == offsetof(ibv_sge, length) &&
                offsetof(Segment, key) == offsetof(ibv_sge, lkey));
  return reinterpret_cast<ibv_sge*>(const_cast<Segment*>(segments));
}

/// Soft-iWARP takes no receive without a segment, so it gets an empty one. Some cards would read
/// that as 2 GiB.
inline void add_empty_segment(ibv_recv_wr& receive) noexcept {
  static constexpr Segment empty{};
  receive.sg_list = as_verbs(&empty);
  receive.num_sge = 1;
}

constexpr bool precedes(Sequence one, Sequence other) noexcept {
  return static_cast<std::int32_t>(one - other) < 0;
}

/// One direction of a queue pair.
struct DeviceQueue {
  ibv_qp* pair;
  WorkId::Owner owner;
  std::uint32_t depth;
};

struct DatagramDestination {
  /// Null if the consumer gave a handle that it never had, or had freed before the post.
  ibv_ah* handle = nullptr;
  std::uint32_t q_key = 0;
};

/// The connection that a send queue and a receive queue belong to.
class QueueOwner {
 public:
  /// The device has flushed or refused work without saying why.
  virtual void flushed() noexcept = 0;
  /// For a datagram among the host's requests.
  virtual DatagramDestination destination_of(Sequence /*datagram*/) const noexcept { return {}; }

 protected:
  ~QueueOwner() = default;
};

}  // namespace dapl::verbs
