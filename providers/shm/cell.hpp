// The format of a lane: a ring of cells, and two arenas for payloads that do not fit a cell.
//
// A message is one or more fragments, each with a cell. Nothing here touches shared memory:
// decode() is a pure function of a copy of the cell's heading.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "dapl/provider/key_table.hpp"
#include "providers/soft/placement.hpp"

namespace dapl::shm {

inline constexpr std::uint32_t cache_line = 64;

enum class Kind : std::uint8_t {
  send,
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
  response,  // to the oldest read or atomic
};

constexpr bool is_send(Kind kind) noexcept {
  return kind == Kind::send || kind == Kind::send_invalidate;
}

/// A cell's first word. Storing it publishes the fragment.
struct Label {
  enum Flags : std::uint8_t {
    solicited = 1,
    bare = 2,  // a whole send, which needs no Subject
    lent = 4,  // the payload is still in the writer's memory, and the cell holds its address
  };

  /// Which trip round the ring this is: see Geometry::lap.
  std::uint16_t lap;
  Kind kind;
  std::uint8_t flags;
  std::uint32_t size;  // of this fragment
};

/// Describes the whole message, in each of its cells.
struct Subject {
  std::uint64_t address;
  std::uint32_t length;
  Key key;
  std::uint32_t immediate;
  std::uint32_t reserved;

  bool operator==(const Subject&) const = default;
};

/// The payload of an atomic request.
struct Operands {
  std::uint64_t add_or_compare, swap;
};

struct alignas(cache_line) Cell {
  std::atomic<std::uint64_t> label;
  std::array<std::byte, cache_line - sizeof(Label)> body;
};

inline constexpr std::uint32_t cell_body = sizeof(Cell::body);
inline constexpr std::uint32_t max_bare = 4 << 10;
/// Payloads up to this size keep to a small arena, so that they never touch the pages of the other.
inline constexpr std::uint32_t max_small = 1 << 10;
inline constexpr std::uint32_t max_fragment = 64 << 10;

/// Powers of two: a number of cells, and two of bytes.
struct Geometry {
  std::uint32_t cells, small, bulk;

  /// The number of the cell that starts the next trip. So the zeroes of a new ring read as the trip
  /// before the first.
  constexpr std::uint16_t lap(std::uint32_t cell) const noexcept {
    return static_cast<std::uint16_t>((cell | (cells - 1)) + 1);
  }
};
inline constexpr Geometry request_geometry{256, 32 << 10, 256 << 10};
inline constexpr Geometry response_geometry{64, 8 << 10, 128 << 10};

/// How much of a lane has been used. Every count wraps.
struct Position {
  std::uint32_t cells = 0, small = 0, bulk = 0;
};

enum class Store : std::uint8_t { cell, small, bulk };

struct Place {
  Store store;
  std::uint32_t offset;
};

/// Finds room for `carried` bytes after a cell's `heading`, and moves `position` past them. Both
/// ends work this out, so no offset is ever taken from the peer.
constexpr Place allot(const Geometry& geometry, Position& position, std::uint32_t heading,
                      std::uint32_t carried) noexcept {
  ++position.cells;
  if (carried <= cell_body - heading) return {Store::cell, heading};
  const bool small = carried <= max_small;
  std::uint32_t& used = small ? position.small : position.bulk;
  const std::uint32_t capacity = small ? geometry.small : geometry.bulk;
  std::uint32_t offset = used & (capacity - 1);
  if (carried > capacity - offset) {
    used += capacity - offset;
    offset = 0;
  }
  used += (carried + cache_line - 1) & ~(cache_line - 1);
  return {small ? Store::small : Store::bulk, offset};
}

/// The bytes that a message carries. A read's length is that of its response.
constexpr std::uint32_t payload_length(Kind kind, const Subject& subject) noexcept {
  return kind == Kind::read ? 0 : subject.length;
}

/// What the reader of a lane remembers between fragments.
struct ReaderState {
  Position position;
  /// How much of the current message has come. The next two count only if that is not 0.
  std::uint32_t offset = 0;
  Kind kind = Kind::send;
  Subject subject{};
};

struct Fragment {
  Label label;
  Subject subject;
  std::uint32_t offset;  // in the message
  Place place;           // of the payload, or of a loan's address
  Position next;

  constexpr bool lent() const noexcept { return (label.flags & Label::lent) != 0; }
  constexpr bool solicited() const noexcept { return (label.flags & Label::solicited) != 0; }
  constexpr bool last() const noexcept {
    return offset + label.size == payload_length(label.kind, subject);
  }
};

/// Whether a published label is that of a valid bare send.
constexpr bool is_bare(const Geometry& geometry, const ReaderState& state, Label label) noexcept {
  return label.lap == geometry.lap(state.position.cells) && label.kind == Kind::send &&
         (label.flags & ~Label::solicited) == Label::bare && label.size <= max_bare &&
         state.offset == 0;
}

/// For any other label. Empty if the heading breaks a rule. Otherwise the payload lies inside the
/// lane and inside its message, and the last fragment holds the message's whole tail.
constexpr std::optional<Fragment> decode(const Geometry& geometry, const ReaderState& state,
                                         Label label, const Subject& subject) noexcept {
  Fragment fragment{label, subject, state.offset, {Store::cell, 0}, state.position};
  const bool lent = (label.flags & Label::lent) != 0;
  if (label.lap != geometry.lap(state.position.cells) || label.kind > Kind::response ||
      (label.flags & ~(Label::solicited | Label::lent)) != 0) {
    return std::nullopt;
  }
  if (state.offset != 0 && (label.kind != state.kind || subject != state.subject)) {
    return std::nullopt;
  }
  const std::uint32_t left = payload_length(label.kind, subject) - state.offset;
  if (label.size > left || (!lent && label.size > max_fragment)) return std::nullopt;
  const bool last = label.size == left;
  if (last ? lent : label.size == 0 || left - label.size < soft::tail_size) return std::nullopt;
  const bool atomic = label.kind == Kind::fetch_add || label.kind == Kind::compare_swap;
  if (atomic && subject.length != sizeof(Operands)) return std::nullopt;
  fragment.place =
      allot(geometry, fragment.next, sizeof(Subject), lent ? sizeof(std::uint64_t) : label.size);
  return fragment;
}

/// The state after a fragment that decode() returned.
constexpr ReaderState after(const Fragment& fragment) noexcept {
  return {fragment.next, fragment.last() ? 0 : fragment.offset + fragment.label.size,
          fragment.label.kind, fragment.subject};
}

}  // namespace dapl::shm
