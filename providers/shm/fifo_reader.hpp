// The end of a FIFO that puts fragments in their place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "providers/shm/fifo_writer.hpp"

namespace dapl::shm {

class FifoReader {
 public:
  FifoReader(const Fifo& fifo, Peer& peer) noexcept : fifo_(fifo), peer_(peer) {}

  /// The header of the next cell, which counts only if it is_new().
  CellHeader peek() const noexcept {
    return CellHeader(fifo_.cell(state_.position.cells).header.load(std::memory_order_acquire));
  }
  bool is_new(CellHeader cell) const noexcept {
    return cell.lap() != lap_of(state_.position.cells - cell_count);
  }

  /// Fetches the next cell together with the place of a payload like the last, not one after the
  /// other.
  [[gnu::always_inline]] void expect_message() const noexcept {
    prefetch<Intent::read>(&fifo_.cell(state_.position.cells));
    if (last_payload_ <= tuning::max_expected)
      fifo_.prefetch_payload<Intent::read>(state_.position, last_payload_);
  }

  /// Consumes up to `most` short messages of one kind, for as long as `take(cell, payload)` is
  /// true. Returns how many.
  template <Kind kind, class Take>
  [[gnu::always_inline]] std::uint32_t take_short(std::uint32_t most, Take take) noexcept {
    constexpr std::uint32_t prefix = prefix_size(kind);
    if (state_.offset != 0) return 0;
    // A run ends with the lap, so that one header serves for all its cells.
    const std::uint32_t first = state_.position.cells;
    const CellHeader empty(lap_of(first), kind, CellHeader::short_form, 0);
    const Cell* const start = &fifo_.cell(first);
    const Cell* end = start + std::min(most, cell_count - first % cell_count);
    const Cell* cell = start;
    last_payload_ = 0;
    do {
      const std::uint64_t size =
          CellHeader(cell->header.load(std::memory_order_acquire)).size_beside(empty);
      soft::after_receiving();
      if (size <= cell_body - prefix) [[likely]] {
        if (!take(*cell, Bytes(cell->body.data() + prefix, size))) break;
        continue;
      }
      if (size > max_short) break;
      const auto length = static_cast<std::uint32_t>(size);
      const Arena arena = fifo_.arena_for(length);
      std::uint32_t used = state_.position.*arena.count;
      const std::byte* const payload = arena.start + allot(arena.capacity, used, length);
      if (!take(*cell, Bytes(payload, size))) break;
      state_.position.*arena.count = used;
      last_payload_ = length;
      if (used - acked_.*arena.count >= tuning::max_unacknowledged(arena.capacity)) end = cell + 1;
    } while (++cell != end);
    const auto taken = static_cast<std::uint32_t>(cell - start);
    state_.position.cells += taken;
    messages_ += taken;
    return taken;
  }

  /// What a cell's body starts with.
  template <class Prefix>
  static Prefix prefix_of(const Cell& cell) noexcept {
    Prefix copy;
    std::memcpy(&copy, cell.body.data(), sizeof copy);
    // The peer could change the cell, so what is checked must not be read from there again.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return copy;
  }

  // Fragments

  /// Empty if the cell is corrupt.
  std::optional<Fragment> read(CellHeader cell) const noexcept {
    soft::after_receiving();
    return decode(fifo_.geometry, state_, cell,
                  prefix_of<MessageHeader>(fifo_.cell(state_.position.cells)));
  }
  Bytes payload(const Fragment& fragment) const noexcept {
    return {fifo_.payload(state_.position.cells, fragment.place), fragment.cell.size()};
  }
  /// Copies a fragment to its place in `target`, which has room for the whole message. A zero-copy
  /// one takes several calls, and fails if either side's memory is not mapped.
  Advance deliver(const Fragment& fragment, std::span<const Segment> target) noexcept;
  void consume(const Fragment& fragment) noexcept {
    state_ = after(fragment);
    if (fragment.last()) ++messages_;
  }

  // Acks

  bool owes_acks() const noexcept { return state_.position.cells != acked_.cells; }
  /// Whether so much is unacknowledged that the writer could soon be short of room.
  bool owes_room() const noexcept {
    const Position& at = state_.position;
    return at.cells - acked_.cells >= cell_count / 4 ||
           at.small - acked_.small >= tuning::max_unacknowledged(fifo_.geometry.small) ||
           at.bulk - acked_.bulk >= tuning::max_unacknowledged(fifo_.geometry.bulk);
  }
  /// Starts to take back from the writer the cache line that send_acks() will store to.
  [[gnu::always_inline]] void expect_acks() const noexcept {
    prefetch<Intent::write>(&fifo_.control->acks);
  }
  /// Tells the writer what has been consumed.
  void send_acks() noexcept;

  /// Whether the writer has been asked to copy into memory that passes the test.
  bool exposes(const SegmentTest& test) const noexcept {
    return asked_ == CopyRequest::State::push && test(asked_destination_);
  }
  /// How many of the messages in the FIFO are sends that their writer has completed.
  std::uint32_t completed_sends() const noexcept;

 private:
  Advance fetch(const Fragment& fragment, std::span<const Segment> target) noexcept;
  Advance start_step(std::uint64_t source, Segment destination) noexcept;
  Advance finish_copy_request(std::uint64_t source, Segment destination) noexcept;
  Advance pull(std::uint64_t source, Segment destination) noexcept;
  void ask(CopyRequest::State what, std::uint32_t offset, Segment destination) noexcept;

  Fifo fifo_;
  std::uint32_t messages_ = 0;
  /// What the last short message took of an arena.
  std::uint32_t last_payload_ = 0;
  ReaderState state_;
  Position acked_;
  Peer& peer_;

  // Of the zero-copy fragment at the head of the FIFO.
  std::uint32_t fetched_ = 0;
  CopyRequest::State asked_ = CopyRequest::State::none;  // or push or stage
  std::uint32_t asked_offset_ = 0;
  Segment asked_destination_{};
};

}  // namespace dapl::shm
