// The end of a FIFO that cuts messages into fragments.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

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
  MessageHeader header;
  std::span<const Segment> payload;
};

/// After writing, notify the peer. That waits for the stores to land, so do other work first.
class FifoWriter {
 public:
  FifoWriter(const Fifo& fifo, Peer& peer) noexcept : fifo_(fifo), peer_(peer) {}

  /// Writes a short message, whose payload has at most max_short bytes. `target` is null unless it
  /// is a write or a read. False if there is no room.
  [[gnu::always_inline]] bool write_short(Kind kind, const Target* target, Bytes payload) noexcept {
    const std::uint32_t prefix = target != nullptr ? sizeof *target : 0;
    if (!fits_cell(prefix, payload)) [[unlikely]] {
      return write_any_short(kind, target, payload);
    }
    write_cell(kind, target, payload);
    return true;
  }
  /// Whether write_cell() can take the message, which then needs no call.
  bool fits_cell(std::uint32_t prefix, Bytes payload) const noexcept {
    return payload.size() <= cell_body - prefix && next_cell_ != run_end_;
  }
  [[gnu::always_inline]] void write_cell(Kind kind, const Target* target, Bytes payload) noexcept {
    Cell& cell = *next_cell_++;
    copy_few(cell.body.data() + (target != nullptr ? sizeof *target : 0), payload);
    last_payload_ = 0;
    publish_short(cell, kind, target, static_cast<std::uint32_t>(payload.size()));
  }

  /// Writes as much of a message as there is room for. Call again, with the same message, until it
  /// is finished. A large segment is not copied, and must stay while zero_copy_pending() is true.
  Advance write(const Message& message) noexcept;

  bool within_message() const noexcept { return offset_ != 0; }

  /// Starts to take back from the reader the cache lines that a message like the last would use.
  [[gnu::always_inline]] void expect_write() const noexcept {
    fifo_.prefetch_payload<Intent::write>(written_, last_payload_);
    expect_cell();
  }
  [[gnu::always_inline]] void expect_cell() const noexcept {
    prefetch<Intent::write>(&fifo_.cell(written_.cells));
  }
  /// For an idle moment: takes back a few more of the lines that a message in fragments like the
  /// last would use.
  [[gnu::always_inline]] void prepare_fragments() noexcept {
    if (prepared_ >= last_fragmented_) return;
    fifo_.arena_for(max_fragment)
        .prefetch<Intent::write>(written_.bulk + prepared_, tuning::prepared_at_once);
    prepared_ += tuning::prepared_at_once;
  }
  /// Writes with no call of this between them count as a stream.
  void end_stream() noexcept { streaming_ = false; }

  /// Learns how far the reader has got. Acks that cannot be true are ignored, for good.
  void read_acks() noexcept {
    const Acks& acks = fifo_.control->acks;
    if (acks.messages.load(std::memory_order_relaxed) != delivered_ ||
        acks.cells.load(std::memory_order_relaxed) != freed_.cells) {
      read_new_acks();
    }
  }
  bool corrupt() const noexcept { return corrupt_; }
  /// How many messages the reader has finished, as of the last read_acks().
  std::uint32_t delivered() const noexcept { return delivered_; }

  bool zero_copy_pending() const noexcept { return zero_copies_made_ != zero_copies_done_; }
  std::uint32_t zero_copies_made() const noexcept { return zero_copies_made_; }
  /// Whether the reader has yet to fetch a segment that passes the test.
  bool exposes(const SegmentTest& test) noexcept;

  /// Copies a part of a zero-copy fragment if the reader asks for that. True if it did.
  bool serve_copy_request() noexcept;
  /// The memory of the pending zero-copy fragments is no longer this end's to read.
  void abandon_zero_copies() noexcept { abandoned_ = true; }

 private:
  struct ZeroCopy {
    Segment memory;
    std::uint32_t cell;
  };
  static constexpr std::uint32_t max_zero_copies = 8;

  /// A call of memcpy takes longer than these few words. The empty asm keeps GCC from making one.
  [[gnu::always_inline]] static void copy_few(std::byte* to, Bytes from) noexcept {
    constexpr std::size_t word = sizeof(std::uint64_t);
    if (from.size() < word) [[unlikely]] {
      for (const std::byte byte : from) {
        *to++ = byte;
        asm("");
      }
      return;
    }
    const std::size_t last = from.size() - word;
    std::memcpy(to + last, &from[last], word);
    for (std::size_t at = 0; at < last; at += word) {
      std::memcpy(to + at, &from[at], word);
      asm("");
    }
  }

  [[gnu::always_inline]] void publish(Cell& cell, Kind kind, unsigned flags,
                                      std::uint32_t size) noexcept {
    soft::before_sending();
    cell.header.store(CellHeader(lap_, kind, flags, size).word(), std::memory_order_release);
    // Past the last cell this fetches a line of the small arena, which does no harm.
    prefetch<Intent::write>(&cell + tuning::cells_ahead);
  }
  [[gnu::always_inline]] void publish_short(Cell& cell, Kind kind, const Target* target,
                                            std::uint32_t size) noexcept {
    if (target != nullptr) std::memcpy(cell.body.data(), target, sizeof *target);
    ++written_.cells;
    publish(cell, kind, CellHeader::short_form, size);
  }
  /// Finds the next run of free cells.
  void start_run() noexcept;
  /// Publishes the cell that was reserved last, whose body starts with `prefix`.
  void publish(Bytes prefix, Kind kind, unsigned flags, std::uint32_t size) noexcept;

  bool write_any_short(Kind kind, const Target* target, Bytes payload) noexcept;
  bool write_fragment(const Message& message, std::uint32_t left) noexcept;
  bool write_zero_copy(const Message& message, Segment memory) noexcept;
  /// Takes the next cell and room for `size` bytes, and says where those go. Null if full.
  std::byte* reserve(std::uint32_t prefix, std::uint32_t size) noexcept;
  bool has_room_up_to(const Position& end) const noexcept;
  void read_new_acks() noexcept;
  const ZeroCopy* find_zero_copy(std::uint32_t cell) const noexcept;

  Position written_;
  /// The free cells that are known of in this lap.
  Cell* next_cell_ = nullptr;
  Cell* run_end_ = nullptr;
  std::uint16_t lap_ = 0;
  /// What the last short message took of an arena.
  std::uint32_t last_payload_ = 0;
  /// What the last message in fragments took of the bulk arena, and how much of as much again is
  /// prefetched.
  std::uint32_t last_fragmented_ = 0, prepared_ = 0;
  bool streaming_ = false;
  bool corrupt_ = false;
  bool abandoned_ = false;
  Fifo fifo_;
  Peer& peer_;
  Position freed_;
  std::uint32_t offset_ = 0;  // in the current message
  std::uint32_t delivered_ = 0;
  std::uint32_t zero_copies_made_ = 0, zero_copies_done_ = 0;
  std::array<ZeroCopy, max_zero_copies> zero_copies_{};
};

/// The rest of the segment in which byte `offset` of a list lies.
inline Segment piece_at(std::span<const Segment> segments, std::uint32_t offset) noexcept {
  const Segment* segment = segments.data();
  for (; offset >= segment->length; ++segment) offset -= segment->length;
  return {segment->address + offset, segment->length - offset, segment->key};
}

}  // namespace dapl::shm
