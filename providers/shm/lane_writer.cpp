#include "providers/shm/lane_writer.hpp"

#include <algorithm>

namespace dapl::shm {
namespace {

constexpr std::uint32_t tail_size = soft::tail_size;

/// Whether `value` lies from `low` to `high`, in counts that wrap.
bool between(std::uint32_t low, std::uint32_t value, std::uint32_t high) noexcept {
  return value - low <= high - low;
}

}  // namespace

Advance LaneWriter::write(const Message& message) noexcept {
  const std::uint32_t length = payload_length(message.kind, message.subject);
  const std::uint32_t start = offset_;
  do {
    if (!write_fragment(message, length - offset_)) {
      return offset_ == start ? Advance::none : Advance::some;
    }
    // A reader that keeps pace must not keep the caller here for a whole huge message.
    if (offset_ != length && offset_ - start >= tuning::max_step && !lending())
      return Advance::some;
  } while (offset_ != length);
  offset_ = 0;
  return Advance::finished;
}

bool LaneWriter::write_bare_to_arena(std::uint8_t flags, Bytes payload) noexcept {
  const auto size = static_cast<std::uint32_t>(payload.size());
  std::byte* room = reserve(0, size);
  if (room == nullptr) return false;
  std::memcpy(room, payload.data(), size);
  const bool streaming = streaming_;
  publish(Kind::send, flags | Label::bare, size);
  last_small_ = size <= max_small ? size : 0;
  if (streaming)
    lane_.prefetch_small<Intent::write>(written_.small + tuning::bytes_ahead, last_small_);
  return true;
}

bool LaneWriter::write_fragment(const Message& message, std::uint32_t left) noexcept {
  if (left >= tuning::min_loan && peer_.takes_loans()) {
    Segment piece = piece_at(message.payload, offset_);
    if (piece.length >= tuning::min_loan) {
      // The tail always goes through the lane, so that the reader can store it with care.
      piece.length = std::min(piece.length, left - tail_size);
      return lend(message, piece);
    }
  }
  const std::uint32_t usual = tuning::fragment_size(message.subject.length);
  const std::uint32_t size = left <= usual ? left : std::min(usual, left - tail_size);
  std::byte* room = reserve(sizeof(Subject), size);
  if (room == nullptr) return false;
  soft::Cursor source(message.payload);
  source.skip(offset_);
  source.read({room, size});
  publish(message, 0, size);
  offset_ += size;
  return true;
}

bool LaneWriter::lend(const Message& message, Segment memory) noexcept {
  if (loans_made_ - loans_returned_ == max_loans) read_receipts();
  if (loans_made_ - loans_returned_ == max_loans) return false;
  std::byte* room = reserve(sizeof(Subject), sizeof memory.address);
  if (room == nullptr) return false;
  std::memcpy(room, &memory.address, sizeof memory.address);
  loans_[loans_made_++ % max_loans] = {memory, written_.cells - 1};
  publish(message, Label::lent, memory.length);
  offset_ += memory.length;
  return true;
}

std::byte* LaneWriter::reserve(std::uint32_t heading, std::uint32_t carried) noexcept {
  Position end = written_;
  const Place place = allot(lane_.geometry, end, heading, carried);
  if (!has_room_up_to(end)) {
    read_receipts();
    if (!has_room_up_to(end)) return nullptr;
  }
  return lane_.payload(std::exchange(written_, end).cells, place);
}

// The reader polls the cell, and takes its cache line back between any two stores that are apart.
void LaneWriter::publish(const Message& message, unsigned flags, std::uint32_t size) noexcept {
  std::memcpy(lane_.cell(written_.cells - 1).body.data(), &message.subject, sizeof(Subject));
  publish(message.kind, message.flags | flags, size);
}

bool LaneWriter::has_room_up_to(const Position& end) const noexcept {
  return end.cells - freed_.cells <= lane_.geometry.cells &&
         end.small - freed_.small <= lane_.geometry.small &&
         end.bulk - freed_.bulk <= lane_.geometry.bulk;
}

void LaneWriter::read_receipts() noexcept {
  const Receipts& receipts = lane_.control->receipts;
  // The reader stores this last, so a message is never seen as delivered with its loans still out.
  const std::uint32_t delivered = receipts.messages.load(std::memory_order_acquire);
  const Position freed{receipts.cells.load(std::memory_order_acquire),
                       receipts.small.load(std::memory_order_acquire),
                       receipts.bulk.load(std::memory_order_acquire)};
  corrupt_ = corrupt_ || !between(freed_.cells, freed.cells, written_.cells) ||
             !between(freed_.small, freed.small, written_.small) ||
             !between(freed_.bulk, freed.bulk, written_.bulk) ||
             delivered - delivered_ > 2 * lane_.geometry.cells;
  if (corrupt_) return;
  soft::after_receiving();
  while (lending() &&
         loans_[loans_returned_ % max_loans].cell - freed_.cells < freed.cells - freed_.cells) {
    ++loans_returned_;
  }
  freed_ = freed;
  delivered_ = delivered;
}

bool LaneWriter::lends(const SegmentTest& test) noexcept {
  if (lending()) read_receipts();
  for (std::uint32_t at = loans_returned_; at != loans_made_; ++at) {
    if (test(loans_[at % max_loans].memory)) return true;
  }
  return false;
}

const LaneWriter::Loan* LaneWriter::find_loan(std::uint32_t cell) const noexcept {
  for (std::uint32_t at = loans_returned_; at != loans_made_; ++at) {
    if (loans_[at % max_loans].cell == cell) return &loans_[at % max_loans];
  }
  return nullptr;
}

bool LaneWriter::run_errand() noexcept {
  using State = Errand::State;
  Errand& errand = lane_.control->errand;
  State asked = errand.state.load(std::memory_order_relaxed);
  if ((asked != State::push && asked != State::stage) || abandoned_ || corrupt_ ||
      !errand.state.compare_exchange_strong(asked, State::taken, std::memory_order_acquire)) {
    return false;
  }
  const Loan* loan = find_loan(errand.loan.load(std::memory_order_relaxed));
  const std::uint32_t offset = errand.offset.load(std::memory_order_relaxed);
  const std::uint32_t size = errand.size.load(std::memory_order_relaxed);
  if (loan == nullptr || offset > loan->memory.length || size > loan->memory.length - offset ||
      size > (asked == State::stage ? staging_size : tuning::max_step)) {
    corrupt_ = true;
    return true;
  }
  const std::span source(loan->memory.data() + offset, size);
  bool done = true;
  if (asked == State::stage) {
    std::memcpy(lane_.staging, source.data(), size);
  } else {
    done = peer_.push(errand.destination.load(std::memory_order_relaxed), source) == Copied::all;
  }
  errand.state.store(done ? State::done : State::failed, std::memory_order_release);
  peer_.notify(on_progress);
  return true;
}

}  // namespace dapl::shm
