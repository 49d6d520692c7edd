// The end of a lane that cuts messages into fragments.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include "providers/shm/layout.hpp"
#include "providers/shm/peer.hpp"
#include "providers/shm/tuning.hpp"
#include "providers/soft/causality.hpp"

namespace dapl::shm {

/// How far a call got with a message or a fragment.
enum class Advance : std::uint8_t { none, some, finished, failed };

using SegmentTest = std::function<bool(const Segment&)>;

struct Message {
  Kind kind;
  std::uint8_t flags;
  Subject subject;
  std::span<const Segment> payload;
};

class LaneWriter {
 public:
  /// The reader is notified for `reason`.
  LaneWriter(const Lane& lane, Peer& peer, Wake reason) noexcept
      : lane_(lane), peer_(peer), reason_(reason) {}

  /// Writes a send of at most max_bare bytes, between messages. False if no room is known to be
  /// free.
  [[gnu::always_inline]] bool write_bare(std::uint8_t flags, Bytes payload) noexcept {
    if (payload.size() > cell_body) return write_bare_to_arena(flags, payload);
    if (written_.cells - freed_.cells == lane_.geometry.cells) [[unlikely]] {
      return false;
    }
    std::byte* body = lane_.cell(written_.cells++).body.data();
    constexpr std::size_t word = sizeof(std::uint64_t);
    if (payload.size() % word == 0) {
      // A call of memcpy takes longer than these few words.
      for (std::size_t at = 0; at != payload.size(); at += word) {
        std::uint64_t value = 0;
        std::memcpy(&value, &payload[at], word);
        __atomic_store_n(reinterpret_cast<std::uint64_t*>(body + at), value, __ATOMIC_RELAXED);
      }
    } else {
      std::memcpy(body, payload.data(), payload.size());
    }
    last_small_ = 0;
    publish(Kind::send, flags | Label::bare, static_cast<std::uint32_t>(payload.size()));
    return true;
  }

  /// Writes as much of a message as there is room for. Call again, with the same message, until it
  /// is finished. A large segment is not copied but lent: it must stay while lending() is true.
  Advance write(const Message& message) noexcept;

  /// Call after writing. It waits for the stores to land, so do other work first.
  void notify() noexcept { peer_.notify(reason_); }

  /// Starts to take back from the reader the cache lines that a message like the last would use.
  [[gnu::always_inline]] void expect_write() const noexcept {
    lane_.prefetch_small<Intent::write>(written_.small, last_small_);
    prefetch<Intent::write>(&lane_.cell(written_.cells));
  }
  /// Writes with no call of this between them count as a stream.
  void end_stream() noexcept { streaming_ = false; }

  /// Learns how far the reader has got. Receipts that cannot be true are ignored, for good.
  void read_receipts() noexcept;
  bool corrupt() const noexcept { return corrupt_; }
  /// How many messages the reader has finished, as of the last read_receipts().
  std::uint32_t delivered() const noexcept { return delivered_; }

  bool lending() const noexcept { return loans_made_ != loans_returned_; }
  std::uint32_t loans_made() const noexcept { return loans_made_; }
  bool lends(const SegmentTest& test) noexcept;

  /// Copies a part of a loan if the reader asks for that. True if it did.
  bool run_errand() noexcept;
  /// The lent memory is no longer this end's to read.
  void abandon_loans() noexcept { abandoned_ = true; }

 private:
  struct Loan {
    Segment memory;
    std::uint32_t cell;
  };
  static constexpr std::uint32_t max_loans = 8;

  /// Publishes the cell that was taken last.
  [[gnu::always_inline]] void publish(Kind kind, unsigned flags, std::uint32_t size) noexcept {
    const std::uint32_t number = written_.cells - 1;
    const Label label{lane_.geometry.lap(number), kind, static_cast<std::uint8_t>(flags), size};
    soft::before_sending();
    lane_.cell(number).label.store(std::bit_cast<std::uint64_t>(label), std::memory_order_release);
    if (std::exchange(streaming_, true))
      prefetch<Intent::write>(&lane_.cell(number + tuning::cells_ahead));
  }
  void publish(const Message& message, unsigned flags, std::uint32_t size) noexcept;

  bool write_bare_to_arena(std::uint8_t flags, Bytes payload) noexcept;
  bool write_fragment(const Message& message, std::uint32_t left) noexcept;
  bool lend(const Message& message, Segment memory) noexcept;
  /// Takes the next cell and room for `carried` bytes, and says where those go. Null if full.
  std::byte* reserve(std::uint32_t heading, std::uint32_t carried) noexcept;
  bool has_room_up_to(const Position& end) const noexcept;
  const Loan* find_loan(std::uint32_t cell) const noexcept;

  Lane lane_;
  Peer& peer_;
  Wake reason_;
  Position written_, freed_;
  std::uint32_t offset_ = 0;  // in the current message
  std::uint32_t delivered_ = 0;
  std::uint32_t loans_made_ = 0, loans_returned_ = 0;
  /// What the last bare send took of the small arena.
  std::uint32_t last_small_ = 0;
  bool streaming_ = false;
  bool corrupt_ = false;
  bool abandoned_ = false;
  std::array<Loan, max_loans> loans_{};
};

/// The rest of the segment in which byte `offset` of a list lies.
inline Segment piece_at(std::span<const Segment> segments, std::uint32_t offset) noexcept {
  const Segment* segment = segments.data();
  for (; offset >= segment->length; ++segment) offset -= segment->length;
  return {segment->address + offset, segment->length - offset, segment->key};
}

}  // namespace dapl::shm
