// The memory that the two ends of a connection share. All zero is its initial state.
//
// Any change here, in cell.hpp or in ready_set.hpp needs a new protocol_version. The peer can write
// every byte at any time, so a value is read once and checked before it is used.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "providers/shm/cell.hpp"
#include "providers/shm/prefetch.hpp"

namespace dapl::shm {

/// Processors fetch cache lines in pairs, so words with different writers are kept this far apart.
inline constexpr std::size_t line_pair = 128;
inline constexpr std::size_t page = 4096;

using Word = std::atomic<std::uint32_t>;
static_assert(Word::is_always_lock_free && std::atomic<std::uint64_t>::is_always_lock_free);

/// How much of a FIFO its reader has consumed. Every count wraps.
struct alignas(line_pair) Acks {
  Word cells, small, bulk;
  Word messages;
};

/// The reader of a zero-copy fragment asks its writer to copy a part of it.
struct alignas(line_pair) CopyRequest {
  enum class State : std::uint32_t {
    none,
    push,   // into the reader's memory
    stage,  // into the FIFO's staging area
    taken,
    done,
    failed
  };

  std::atomic<State> state;
  Word cell;  // the number of the fragment's cell
  Word offset, size;
  std::atomic<std::uint64_t> destination;  // of a push
};

/// Whether an end may start a copy to or from the other's memory.
enum class Gate : std::uint32_t { open, suspended, revoked };

/// One end's access to the other's memory. See Peer.
struct alignas(line_pair) Claim {
  Word held;
  std::atomic<Gate> gate;  // set by the owner of the memory
  std::uint32_t zero;      // what the kernel copies into `held`
};

/// One of an end's keys, under which the other may write or read by itself. See direct_access.hpp.
struct Grant {
  enum Rights : std::uint64_t { read = std::uint64_t{1} << 32, write = std::uint64_t{1} << 33 };

  /// The key and its rights; 0 once it is revoked.
  std::atomic<std::uint64_t> tag;
  /// The first address as requests give it, and as the owner's process has it.
  std::atomic<std::uint64_t> start, base;
  std::atomic<std::uint64_t> length;
};

/// What an end that no longer polls the connection wants to be woken for.
enum Wake : std::uint32_t {
  on_request = 1,
  on_progress = 2,  // acks, responses and copy requests
};

/// Why an end closed its socket.
enum class CloseReason : std::uint32_t {
  none,  // it died
  orderly,
  failed,
  // These two blame the first request that its acks do not count.
  denied_access,
  could_not_respond,
};

/// How far an end is with a graceful disconnect.
enum class Closing : std::uint32_t {
  no,
  yes,
  without_receives,  // a message has found no receive, so it and those after it are given up
};

/// What one end tells the other. It is rarely written, so reading it costs no cache miss.
struct alignas(line_pair) EndStatus {
  Word wake;
  /// The connection's bit in this end's ReadySet.
  Word ready_index;
  Word refuses_pulls;
  Word refuses_pushes;
  std::atomic<CloseReason> close_reason;
  std::atomic<Closing> closing;
  /// Where the peer's Claim lies in this end's address space.
  std::atomic<std::uintptr_t> peer_claim_address;
};

struct FifoControl {
  Acks acks;
  CopyRequest copy_request;
};

struct EndControl {
  EndStatus status;
  Claim claim;
  FifoControl requests, responses;  // of the FIFOs that this end writes
  std::array<Grant, 32> grants;

  Grant& grant_for(Key key) noexcept { return grants[key % grants.size()]; }
};

inline constexpr std::uint32_t staging_size = 16 << 10;

template <Geometry geometry>
struct alignas(page) FifoStorage {
  std::array<Cell, cell_count> cells;
  std::array<std::byte, geometry.small> small;
  std::array<std::byte, geometry.bulk> bulk;
  std::array<std::byte, staging_size> staging;
};

/// Responses have a FIFO of their own, so that a send that waits for a receive does not hold up the
/// answers to reads from the other side.
struct EndStorage {
  FifoStorage<request_geometry> requests;
  FifoStorage<response_geometry> responses;
};

enum class Side : std::uint8_t { connector, acceptor };

/// The file is sparse: a page costs memory only once it has been used.
struct Shared {
  std::array<EndControl, 2> control;  // by Side
  std::array<EndStorage, 2> storage;
};
// "ulimit -f" applies to the file, and batch systems set it as low as this.
static_assert(sizeof(Shared) <= 1 << 20);

/// Where one arena is.
struct Arena {
  /// Prefetches `size` bytes, from a count that wraps.
  template <Intent intent>
  [[gnu::always_inline]] void prefetch(std::uint32_t from, std::uint32_t size) const noexcept {
    const std::uint32_t offset = from & (capacity - 1);
    const std::byte* const end = start + std::min(offset + size, capacity);
    for (const std::byte* line = start + offset; line < end; line += cache_line)
      shm::prefetch<intent>(line);
  }

  std::byte* start;
  std::uint32_t capacity;
  /// Which of a Position's counts is this arena's.
  std::uint32_t Position::*count;
};

/// Where one FIFO is.
struct Fifo {
  template <Geometry shape>
  Fifo(FifoControl& fifo_control, FifoStorage<shape>& storage) noexcept
      : cells(storage.cells.data()),
        geometry(shape),
        control(&fifo_control),
        small(storage.small.data()),
        bulk(storage.bulk.data()),
        staging(storage.staging.data()) {}

  Cell& cell(std::uint32_t number) const noexcept { return cells[number % cell_count]; }

  /// The payload that goes with cell `number`.
  std::byte* payload(std::uint32_t number, const Place& place) const noexcept {
    switch (place.store) {
      case Store::cell: break;
      case Store::small: return small + place.offset;
      case Store::bulk: return bulk + place.offset;
    }
    return cell(number).body.data() + place.offset;
  }

  /// The arena of a payload that does not fit its cell.
  Arena arena_for(std::uint32_t size) const noexcept {
    return size <= max_small ? Arena{small, geometry.small, &Position::small}
                             : Arena{bulk, geometry.bulk, &Position::bulk};
  }
  /// Prefetches the place of such a payload, if it comes next after `position`.
  template <Intent intent>
  [[gnu::always_inline]] void prefetch_payload(const Position& position,
                                               std::uint32_t size) const noexcept {
    const Arena arena = arena_for(size);
    arena.prefetch<intent>(position.*arena.count, size);
  }

  Cell* cells;
  Geometry geometry;
  FifoControl* control;
  std::byte* small;
  std::byte* bulk;
  std::byte* staging;
};

}  // namespace dapl::shm
