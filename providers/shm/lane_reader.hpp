// The end of a lane that puts fragments in their place.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "providers/shm/lane_writer.hpp"

namespace dapl::shm {

class LaneReader {
 public:
  LaneReader(const Lane& lane, Peer& peer) noexcept : lane_(lane), peer_(peer) {}

  /// The label of the next cell, which counts only if it is_new().
  Label peek() const noexcept {
    return std::bit_cast<Label>(
        lane_.cell(state_.position.cells).label.load(std::memory_order_acquire));
  }
  bool is_new(Label label) const noexcept {
    return label.lap != lane_.geometry.lap(state_.position.cells - lane_.geometry.cells);
  }

  /// Watches the cache lines that a payload like the last would be in, so that they come with the
  /// cell and not after it.
  [[gnu::always_inline]] void expect_payload() const noexcept {
    lane_.prefetch_small<Intent::read>(state_.position.small, last_small_);
  }

  // The short way for a small send.
  bool is_bare(Label label) const noexcept { return shm::is_bare(lane_.geometry, state_, label); }
  /// The payload is good until the next send_receipts().
  [[gnu::always_inline]] Bytes consume_bare(Label label) noexcept {
    soft::after_receiving();
    const std::uint32_t number = state_.position.cells;
    const Place place = allot(lane_.geometry, state_.position, 0, label.size);
    last_small_ = place.store == Store::small ? label.size : 0;
    ++messages_;
    return {lane_.payload(number, place), label.size};
  }

  /// Empty if the cell is corrupt.
  std::optional<Fragment> read(Label label) const noexcept {
    soft::after_receiving();
    Subject subject;
    std::memcpy(&subject, body(), sizeof subject);
    return decode(lane_.geometry, state_, label, subject);
  }

  Bytes payload(const Fragment& fragment) const noexcept {
    return {lane_.payload(state_.position.cells, fragment.place), fragment.label.size};
  }

  /// Copies a fragment to its place in `target`, which has room for the whole message. A loan takes
  /// several calls, and fails if either side's memory is not mapped.
  Advance deliver(const Fragment& fragment, std::span<const Segment> target) noexcept;

  void consume(const Fragment& fragment) noexcept {
    state_ = after(fragment);
    if (fragment.last()) ++messages_;
  }

  bool owes_receipts() const noexcept { return state_.position.cells != reported_.cells; }
  /// Whether so much is unreported that the writer could soon be short of room.
  bool owes_room() const noexcept {
    const Position& at = state_.position;
    return at.cells - reported_.cells >= lane_.geometry.cells / 4 ||
           at.small - reported_.small >= lane_.geometry.small / 4 ||
           at.bulk - reported_.bulk >= lane_.geometry.bulk / 8;
  }

  /// Tells the writer what has been consumed.
  void send_receipts() noexcept {
    soft::before_sending();
    reported_ = state_.position;
    Receipts& receipts = lane_.control->receipts;
    receipts.small.store(state_.position.small, std::memory_order_release);
    receipts.bulk.store(state_.position.bulk, std::memory_order_release);
    receipts.cells.store(state_.position.cells, std::memory_order_release);
    receipts.messages.store(messages_, std::memory_order_release);
    peer_.notify(on_progress);
  }

  /// Whether the writer has been asked to copy into this process, or into memory that passes a
  /// test.
  bool exposed() const noexcept { return errand_ == Errand::State::push; }
  bool exposes(const SegmentTest& test) const noexcept { return exposed() && test(exposed_); }

  /// How many of the messages in the lane are sends that their writer has completed.
  std::uint32_t completed_sends() const noexcept;

 private:
  const std::byte* body() const noexcept { return lane_.cell(state_.position.cells).body.data(); }

  Advance fetch_loan(const Fragment& fragment, std::span<const Segment> target) noexcept;
  Advance start_step(std::uint64_t source, Segment destination) noexcept;
  Advance finish_errand(std::uint64_t source, Segment destination) noexcept;
  Advance pull(std::uint64_t source, Segment destination) noexcept;
  void ask(Errand::State errand, std::uint32_t offset, Segment destination) noexcept;

  Lane lane_;
  Peer& peer_;
  ReaderState state_;
  Position reported_;
  std::uint32_t messages_ = 0;
  /// What the last bare send took of the small arena.
  std::uint32_t last_small_ = 0;

  // Of the loan at the head of the lane.
  std::uint32_t fetched_ = 0;
  Errand::State errand_ = Errand::State::none;  // or push or stage, as asked
  std::uint32_t errand_offset_ = 0, errand_size_ = 0;
  Segment exposed_{};
};

}  // namespace dapl::shm
