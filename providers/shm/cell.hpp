// The format of a FIFO: a ring of cells, and two arenas for payloads that do not fit a cell.
//
// A small send, write, read or response takes the short form, which is one cell. Any other message
// is one or more fragments, each with a cell. Nothing here touches shared memory: decode() is a
// pure function of a copy of the cell's headers.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "dapl/provider/key_table.hpp"
#include "providers/soft/placement.hpp"

namespace dapl::shm {

inline constexpr std::uint32_t cache_line = 64;
inline constexpr std::uint32_t cell_count = 256;

/// Which trip round the ring a cell is on, as the number of the cell that starts the next trip. The
/// zeroes of a new ring therefore read as the trip before the first.
constexpr std::uint16_t lap_of(std::uint32_t cell) noexcept {
  return static_cast<std::uint16_t>((cell | (cell_count - 1)) + 1);
}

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

/// A cell's first word. Storing it publishes the cell.
class CellHeader {
 public:
  enum Flags : std::uint8_t {
    solicited = 1,
    short_form = 2,
    zero_copy = 4,  // the payload is still in the writer's memory, and the cell holds its address
  };

  constexpr explicit CellHeader(std::uint64_t word) noexcept : word_(word) {}
  constexpr CellHeader(std::uint16_t lap, Kind kind, unsigned flags, std::uint32_t size) noexcept
      : word_(std::uint64_t{size} << 32 | (flags << 24 | static_cast<unsigned>(kind) << 16 | lap)) {
  }

  constexpr std::uint64_t word() const noexcept { return word_; }
  constexpr std::uint16_t lap() const noexcept { return static_cast<std::uint16_t>(word_); }
  constexpr Kind kind() const noexcept { return static_cast<Kind>(word_ >> 16); }
  constexpr std::uint8_t flags() const noexcept { return static_cast<std::uint8_t>(word_ >> 24); }
  /// Of this cell's payload.
  constexpr std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(word_ >> 32); }

  /// The size, if this differs from `empty` in nothing else, and otherwise at least 2^32.
  constexpr std::uint64_t size_beside(CellHeader empty) const noexcept {
    return std::rotr(word_ ^ empty.word_, 32);
  }

 private:
  std::uint64_t word_;
};

/// Starts the body of a short write or read. A short send or response has only its payload.
struct Target {
  std::uint64_t address;
  Key key;
  std::uint32_t length;  // of a read
};

constexpr std::uint32_t prefix_size(Kind short_kind) noexcept {
  return short_kind == Kind::write || short_kind == Kind::read ? sizeof(Target) : 0;
}

/// Starts the body of each fragment, and describes the whole message.
struct MessageHeader {
  std::uint64_t address;
  std::uint32_t length;
  Key key;
  std::uint32_t immediate;
  std::uint32_t reserved;

  bool operator==(const MessageHeader&) const = default;
};

/// The payload of an atomic request.
struct Operands {
  std::uint64_t add_or_compare, swap;
};

struct alignas(cache_line) Cell {
  std::atomic<std::uint64_t> header;
  std::array<std::byte, cache_line - sizeof(std::uint64_t)> body;
};

inline constexpr std::uint32_t cell_body = sizeof(Cell::body);
inline constexpr std::uint32_t max_short = 4 << 10;
/// Payloads up to this size keep to a small arena, so that they never touch the pages of the other.
inline constexpr std::uint32_t max_small = 1 << 10;
inline constexpr std::uint32_t max_fragment = 64 << 10;

/// The sizes of a FIFO's arenas, which are powers of two.
struct Geometry {
  std::uint32_t small, bulk;
};
inline constexpr Geometry request_geometry{32 << 10, 256 << 10};
inline constexpr Geometry response_geometry{8 << 10, 128 << 10};

/// How much of a FIFO has been used. Every count wraps.
struct Position {
  std::uint32_t cells = 0, small = 0, bulk = 0;
};

enum class Store : std::uint8_t { cell, small, bulk };

struct Place {
  Store store;
  std::uint32_t offset;
};

/// Finds room for `size` bytes in an arena, and moves `used` past them. Returns their offset.
constexpr std::uint32_t allot(std::uint32_t capacity, std::uint32_t& used,
                              std::uint32_t size) noexcept {
  std::uint32_t offset = used & (capacity - 1);
  if (size > capacity - offset) [[unlikely]] {
    used += capacity - offset;
    offset = 0;
  }
  used += (size + cache_line - 1) & ~(cache_line - 1);
  return offset;
}

/// Finds room for `size` bytes in a cell whose body starts with `prefix` others, and moves
/// `position` past them. Both ends work this out, so no offset is ever taken from the peer.
constexpr Place allot(const Geometry& geometry, Position& position, std::uint32_t prefix,
                      std::uint32_t size) noexcept {
  ++position.cells;
  if (size <= cell_body - prefix) return {Store::cell, prefix};
  if (size <= max_small) return {Store::small, allot(geometry.small, position.small, size)};
  return {Store::bulk, allot(geometry.bulk, position.bulk, size)};
}

/// The bytes that a message carries. A read's length is that of its response.
constexpr std::uint32_t payload_length(Kind kind, const MessageHeader& message) noexcept {
  return kind == Kind::read ? 0 : message.length;
}

/// What the reader of a FIFO remembers between cells.
struct ReaderState {
  Position position;
  /// How much of the current message has come. The next two count only if that is not 0.
  std::uint32_t offset = 0;
  Kind kind = Kind::send;
  MessageHeader message{};
};

struct Fragment {
  CellHeader cell;
  MessageHeader message;
  std::uint32_t offset;  // in the message
  Place place;           // of the payload, or of its address
  Position next;

  constexpr bool zero_copy() const noexcept { return (cell.flags() & CellHeader::zero_copy) != 0; }
  constexpr bool solicited() const noexcept { return (cell.flags() & CellHeader::solicited) != 0; }
  constexpr bool last() const noexcept {
    return offset + cell.size() == payload_length(cell.kind(), message);
  }
};

/// Empty if the cell's headers break a rule. Otherwise the payload lies inside the FIFO and inside
/// its message, and the last fragment holds the message's whole tail.
constexpr std::optional<Fragment> decode(const Geometry& geometry, const ReaderState& state,
                                         CellHeader cell, const MessageHeader& message) noexcept {
  Fragment fragment{cell, message, state.offset, {Store::cell, 0}, state.position};
  const Kind kind = cell.kind();
  const std::uint32_t size = cell.size();
  const bool zero_copy = fragment.zero_copy();
  if (cell.lap() != lap_of(state.position.cells) || kind > Kind::response ||
      (cell.flags() & ~(CellHeader::solicited | CellHeader::zero_copy)) != 0) {
    return std::nullopt;
  }
  if (state.offset != 0 && (kind != state.kind || message != state.message)) return std::nullopt;
  const std::uint32_t left = payload_length(kind, message) - state.offset;
  if (size > left || (!zero_copy && size > max_fragment)) return std::nullopt;
  if (size == left ? zero_copy : size == 0 || left - size < soft::tail_size) return std::nullopt;
  const bool atomic = kind == Kind::fetch_add || kind == Kind::compare_swap;
  if (atomic && message.length != sizeof(Operands)) return std::nullopt;
  fragment.place = allot(geometry, fragment.next, sizeof(MessageHeader),
                         zero_copy ? sizeof(std::uint64_t) : size);
  return fragment;
}

/// The state after a fragment that decode() returned.
constexpr ReaderState after(const Fragment& fragment) noexcept {
  return {fragment.next, fragment.last() ? 0 : fragment.offset + fragment.cell.size(),
          fragment.cell.kind(), fragment.message};
}

}  // namespace dapl::shm
