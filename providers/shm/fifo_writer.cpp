#include "providers/shm/fifo_writer.hpp"

#include <algorithm>

namespace dapl::shm {
namespace {

using State = CopyRequest::State;

constexpr std::uint32_t tail_size = soft::tail_size;

/// Whether `value` lies from `low` to `high`, in counts that wrap.
bool between(std::uint32_t low, std::uint32_t value, std::uint32_t high) noexcept {
  return value - low <= high - low;
}

}  // namespace

Advance FifoWriter::write(const Message& message) noexcept {
  const std::uint32_t length = payload_length(message.kind, message.header);
  const std::uint32_t start = offset_;
  do {
    if (!write_fragment(message, length - offset_)) {
      return offset_ == start ? Advance::none : Advance::some;
    }
    // A reader that keeps pace must not keep the caller here for a whole huge message.
    if (offset_ != length && offset_ - start >= tuning::max_step && !zero_copy_pending()) {
      return Advance::some;
    }
  } while (offset_ != length);
  offset_ = prepared_ = 0;
  last_fragmented_ = length > max_short && length < tuning::min_zero_copy ? length : 0;
  return Advance::finished;
}

bool FifoWriter::write_any_short(Kind kind, const Target* target, Bytes payload) noexcept {
  if (next_cell_ == run_end_) [[unlikely]] {
    if (written_.cells - freed_.cells == cell_count) read_new_acks();
    start_run();
    if (next_cell_ == run_end_) return false;
    if (fits_cell(prefix_size(kind), payload)) {
      write_cell(kind, target, payload);
      return true;
    }
  }
  const auto size = static_cast<std::uint32_t>(payload.size());
  const Arena arena = fifo_.arena_for(size);
  std::uint32_t used = written_.*arena.count;
  std::byte* const room = arena.start + allot(arena.capacity, used, size);
  if (used - freed_.*arena.count > arena.capacity) [[unlikely]] {
    read_new_acks();
    if (used - freed_.*arena.count > arena.capacity) return false;
  }
  written_.*arena.count = used;
  last_payload_ = size;
  std::memcpy(room, payload.data(), size);
  publish_short(*next_cell_++, kind, target, size);
  if (std::exchange(streaming_, true)) {
    arena.prefetch<Intent::write>(used + tuning::bytes_ahead(size), size);
  }
  return true;
}

bool FifoWriter::write_fragment(const Message& message, std::uint32_t left) noexcept {
  if (left >= tuning::min_zero_copy && peer_.pulls()) {
    Segment piece = piece_at(message.payload, offset_);
    if (piece.length >= tuning::min_zero_copy) {
      // The tail always goes through the FIFO, so that the reader can store it with care.
      piece.length = std::min(piece.length, left - tail_size);
      return write_zero_copy(message, piece);
    }
  }
  const std::uint32_t usual = tuning::fragment_size(message.header.length);
  const std::uint32_t size = left <= usual ? left : std::min(usual, left - tail_size);
  std::byte* room = reserve(sizeof(MessageHeader), size);
  if (room == nullptr) return false;
  soft::Cursor source(message.payload);
  source.skip(offset_);
  source.read({room, size});
  publish(std::as_bytes(std::span(&message.header, 1)), message.kind, message.flags, size);
  offset_ += size;
  return true;
}

bool FifoWriter::write_zero_copy(const Message& message, Segment memory) noexcept {
  if (zero_copies_made_ - zero_copies_done_ == max_zero_copies) read_acks();
  if (zero_copies_made_ - zero_copies_done_ == max_zero_copies) return false;
  std::byte* room = reserve(sizeof(MessageHeader), sizeof memory.address);
  if (room == nullptr) return false;
  std::memcpy(room, &memory.address, sizeof memory.address);
  zero_copies_[zero_copies_made_++ % max_zero_copies] = {memory, written_.cells - 1};
  peer_.channel().note_exposure();
  publish(std::as_bytes(std::span(&message.header, 1)), message.kind,
          message.flags | CellHeader::zero_copy, memory.length);
  offset_ += memory.length;
  return true;
}

inline std::byte* FifoWriter::reserve(std::uint32_t prefix, std::uint32_t size) noexcept {
  Position end = written_;
  const Place place = allot(fifo_.geometry, end, prefix, size);
  if (!has_room_up_to(end)) {
    read_new_acks();
    if (!has_room_up_to(end)) return nullptr;
  }
  return fifo_.payload(std::exchange(written_, end).cells, place);
}

// The reader polls the cell, and takes its cache line back between any two stores that are apart.
// So the prefix is written last, together with the header.
inline void FifoWriter::publish(Bytes prefix, Kind kind, unsigned flags,
                                std::uint32_t size) noexcept {
  Cell& cell = fifo_.cell(written_.cells - 1);
  copy_few(cell.body.data(), prefix);
  lap_ = lap_of(written_.cells - 1);
  publish(cell, kind, flags, size);
  start_run();
}

inline void FifoWriter::start_run() noexcept {
  const std::uint32_t free = cell_count - (written_.cells - freed_.cells);
  lap_ = lap_of(written_.cells);
  next_cell_ = &fifo_.cell(written_.cells);
  run_end_ = next_cell_ + std::min(free, cell_count - written_.cells % cell_count);
}

inline bool FifoWriter::has_room_up_to(const Position& end) const noexcept {
  return end.cells - freed_.cells <= cell_count &&
         end.small - freed_.small <= fifo_.geometry.small &&
         end.bulk - freed_.bulk <= fifo_.geometry.bulk;
}

void FifoWriter::read_new_acks() noexcept {
  const Acks& acks = fifo_.control->acks;
  // The reader stores this last, so a message is never seen as delivered while its cells are in
  // use.
  const std::uint32_t delivered = acks.messages.load(std::memory_order_acquire);
  const Position freed{acks.cells.load(std::memory_order_acquire),
                       acks.small.load(std::memory_order_acquire),
                       acks.bulk.load(std::memory_order_acquire)};
  corrupt_ = corrupt_ || !between(freed_.cells, freed.cells, written_.cells) ||
             !between(freed_.small, freed.small, written_.small) ||
             !between(freed_.bulk, freed.bulk, written_.bulk) ||
             delivered - delivered_ > 2 * cell_count;
  if (corrupt_) return;
  soft::after_receiving();
  while (zero_copy_pending() &&
         zero_copies_[zero_copies_done_ % max_zero_copies].cell - freed_.cells <
             freed.cells - freed_.cells) {
    ++zero_copies_done_;
  }
  freed_ = freed;
  delivered_ = delivered;
}

bool FifoWriter::exposes(const SegmentTest& test) noexcept {
  if (zero_copy_pending()) read_acks();
  for (std::uint32_t at = zero_copies_done_; at != zero_copies_made_; ++at) {
    if (test(zero_copies_[at % max_zero_copies].memory)) return true;
  }
  return false;
}

const FifoWriter::ZeroCopy* FifoWriter::find_zero_copy(std::uint32_t cell) const noexcept {
  for (std::uint32_t at = zero_copies_done_; at != zero_copies_made_; ++at) {
    if (zero_copies_[at % max_zero_copies].cell == cell) return &zero_copies_[at % max_zero_copies];
  }
  return nullptr;
}

bool FifoWriter::serve_copy_request() noexcept {
  CopyRequest& request = fifo_.control->copy_request;
  State asked = request.state.load(std::memory_order_relaxed);
  if ((asked != State::push && asked != State::stage) || abandoned_ || corrupt_ ||
      !request.state.compare_exchange_strong(asked, State::taken, std::memory_order_acquire)) {
    return false;
  }
  const ZeroCopy* fragment = find_zero_copy(request.cell.load(std::memory_order_relaxed));
  const std::uint32_t offset = request.offset.load(std::memory_order_relaxed);
  const std::uint32_t size = request.size.load(std::memory_order_relaxed);
  if (fragment == nullptr || offset > fragment->memory.length ||
      size > fragment->memory.length - offset ||
      size > (asked == State::stage ? staging_size : tuning::max_step)) {
    corrupt_ = true;
    return true;
  }
  const std::span source(fragment->memory.data() + offset, size);
  bool done = true;
  if (asked == State::stage) {
    std::memcpy(fifo_.staging, source.data(), size);
  } else {
    done = peer_.copy(Peer::Copy::Direction::push, source,
                      request.destination.load(std::memory_order_relaxed)) == Copied::all;
  }
  request.state.store(done ? State::done : State::failed, std::memory_order_release);
  peer_.notify(on_progress);
  return true;
}

}  // namespace dapl::shm
