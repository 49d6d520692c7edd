// The memory that the two ends of a connection share. All zero is its initial state.
//
// Any change here, or in cell.hpp, needs a new protocol_version. The peer can write every byte at
// any time, so a value is read once and checked before it is used.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "providers/shm/cell.hpp"
#include "providers/shm/prefetch.hpp"

namespace dapl::shm {

/// Processors fetch cache lines in pairs, so words with different writers are kept this far apart.
inline constexpr std::size_t apart = 128;
inline constexpr std::size_t page = 4096;

using Word = std::atomic<std::uint32_t>;
static_assert(Word::is_always_lock_free && std::atomic<std::uint64_t>::is_always_lock_free);

/// How far the reader of a lane has got. Every count wraps.
struct alignas(apart) Receipts {
  Word cells, small, bulk;
  Word messages;
};

/// The reader of a loan asks its lender to copy a part of it.
struct alignas(apart) Errand {
  enum class State : std::uint32_t { none, push, stage, taken, done, failed };

  std::atomic<State> state;
  Word loan;  // the number of the loan's cell
  Word offset, size;
  /// For a push: an address of the reader. A stage goes to the lane's staging area.
  std::atomic<std::uint64_t> destination;
};

/// Whether an end may start a copy to or from the other's memory.
enum class Gate : std::uint32_t { open, suspended, revoked };

/// One end's access to the other's memory. See Peer.
struct alignas(apart) Claim {
  Word held;
  std::atomic<Gate> gate;  // set by the owner of the memory
  std::uint32_t zero;      // what the kernel copies into `held`
};

/// What an end that no longer polls wants its doorbell rung for.
enum Wake : std::uint32_t {
  on_request = 1,
  on_progress = 2,  // receipts, responses and errands
};

/// Why an end closed its socket.
enum class Farewell : std::uint32_t {
  none,  // it died
  orderly,
  failed,
  // These two blame the request that its receipts have not yet counted.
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
struct alignas(apart) Notices {
  Word wake;
  Word refuses_loans;
  Word refuses_pushes;
  std::atomic<Farewell> farewell;
  std::atomic<Closing> closing;
  /// Where the peer's Claim lies in this end's address space.
  std::atomic<std::uintptr_t> peer_claim_address;
};

struct LaneControl {
  Receipts receipts;
  Errand errand;
};

struct EndControl {
  Notices notices;
  Claim claim;
  LaneControl requests, responses;  // of the lanes that this end writes
};

inline constexpr std::uint32_t staging_size = 32 << 10;

template <Geometry geometry>
struct alignas(page) LaneStorage {
  std::array<Cell, geometry.cells> cells;
  std::array<std::byte, geometry.small> small;
  std::array<std::byte, geometry.bulk> bulk;
  std::array<std::byte, staging_size> staging;
};

/// Responses have a lane of their own, so that a send that waits for a receive does not hold up
/// the answers to reads from the other side.
struct EndStorage {
  LaneStorage<request_geometry> requests;
  LaneStorage<response_geometry> responses;
};

enum class Side : std::uint8_t { connector, acceptor };

/// The file is sparse: a page costs memory only once it has been used.
struct Shared {
  std::array<EndControl, 2> control;  // by Side
  std::array<EndStorage, 2> storage;
};

// "ulimit -f" applies to the file, and batch systems set it as low as this.
static_assert(sizeof(Shared) <= 1 << 20);

/// Where one lane is.
struct Lane {
  template <Geometry shape>
  Lane(LaneControl& lane_control, LaneStorage<shape>& storage) noexcept
      : geometry(shape),
        control(&lane_control),
        cells(storage.cells.data()),
        small(storage.small.data()),
        bulk(storage.bulk.data()),
        staging(storage.staging.data()) {}

  Cell& cell(std::uint32_t number) const noexcept { return cells[number & (geometry.cells - 1)]; }

  /// The payload of the fragment in cell `number`.
  std::byte* payload(std::uint32_t number, const Place& place) const noexcept {
    switch (place.store) {
      case Store::cell: break;
      case Store::small: return small + place.offset;
      case Store::bulk: return bulk + place.offset;
    }
    return cell(number).body.data() + place.offset;
  }

  /// Prefetches `size` bytes of the small arena, from a count that wraps.
  template <Intent intent>
  [[gnu::always_inline]] void prefetch_small(std::uint32_t from,
                                             std::uint32_t size) const noexcept {
    for (std::uint32_t at = 0; at < size; at += cache_line) {
      prefetch<intent>(small + ((from + at) & (geometry.small - 1)));
    }
  }

  Geometry geometry;
  LaneControl* control;
  Cell* cells;
  std::byte* small;
  std::byte* bulk;
  std::byte* staging;
};

}  // namespace dapl::shm
