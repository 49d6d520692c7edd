#include "providers/shm/fifo_reader.hpp"

#include <algorithm>
#include <cstring>

#include "providers/shm/tuning.hpp"

namespace dapl::shm {

using State = CopyRequest::State;

void FifoReader::send_acks() noexcept {
  soft::before_sending();
  acked_ = state_.position;
  Acks& acks = fifo_.control->acks;
  acks.small.store(acked_.small, std::memory_order_release);
  acks.bulk.store(acked_.bulk, std::memory_order_release);
  acks.cells.store(acked_.cells, std::memory_order_release);
  acks.messages.store(messages_, std::memory_order_release);
  peer_.notify(on_progress);
}

Advance FifoReader::deliver(const Fragment& fragment, std::span<const Segment> target) noexcept {
  if (fragment.zero_copy()) return fetch(fragment, target);
  // Only a corrupt FIFO turns a zero-copy fragment into something else.
  if (fetched_ != 0 || asked_ != State::none) return Advance::failed;
  soft::Cursor cursor(target);
  cursor.skip(fragment.offset);
  if (fragment.last()) {
    cursor.write_last(payload(fragment));
  } else {
    cursor.write(payload(fragment));
  }
  peer_.channel().poll_state().copied += fragment.cell.size();
  return Advance::finished;
}

// A zero-copy fragment is fetched in steps, each contiguous at both ends. The writer is asked to
// push the second half of a step while this end pulls the first. If it has not begun by then, this
// end pulls that too, so a busy or sleeping writer delays nothing.
Advance FifoReader::fetch(const Fragment& fragment, std::span<const Segment> target) noexcept {
  const std::uint32_t size = fragment.cell.size();
  if (fetched_ >= size) return Advance::failed;
  std::uint64_t source = 0;
  std::memcpy(&source, payload(fragment).data(), sizeof source);
  source += fetched_;
  Segment destination = piece_at(target, fragment.offset + fetched_);
  destination.length = std::min({destination.length, size - fetched_, tuning::max_step});

  const Advance advance = asked_ == State::none ? start_step(source, destination)
                                                : finish_copy_request(source, destination);
  if (fetched_ != size) return advance;
  fetched_ = 0;
  return Advance::finished;
}

Advance FifoReader::start_step(std::uint64_t source, Segment destination) noexcept {
  if (destination.length >= tuning::min_shared_copy && peer_.pushes() && peer_.may_pull()) {
    const std::uint32_t half = destination.length / 2 & ~(cache_line - 1);
    ask(State::push, fetched_ + half,
        {destination.address + half, destination.length - half, destination.key});
    destination.length = half;
  }
  return pull(source, destination);
}

Advance FifoReader::pull(std::uint64_t source, Segment destination) noexcept {
  switch (
      peer_.copy(Peer::Copy::Direction::pull, {destination.data(), destination.length}, source)) {
    case Copied::all: fetched_ += destination.length; return Advance::some;
    case Copied::shut_out: return Advance::none;
    case Copied::bad_address: return Advance::failed;
    case Copied::forbidden: break;
  }
  // The writer makes no more zero-copy fragments now. Those already made come through the staging
  // area.
  if (asked_ == State::none) {
    destination.length = std::min(destination.length, staging_size);
    ask(State::stage, fetched_, destination);
  }
  return Advance::some;
}

Advance FifoReader::finish_copy_request(std::uint64_t source, Segment destination) noexcept {
  std::atomic<State>& shared = fifo_.control->copy_request.state;
  State state = shared.load(std::memory_order_acquire);
  const bool taken_back =
      state == State::push && shared.compare_exchange_strong(state, State::none);
  if (!taken_back && (state == State::taken || state == State::stage)) return Advance::none;
  if (!taken_back && state != State::done && state != State::failed) return Advance::failed;

  const State asked = std::exchange(asked_, State::none);
  // A push is of no use if the pull of the half before it failed.
  if (asked_offset_ != fetched_) return start_step(source, destination);
  if (asked_destination_.length > destination.length) return Advance::failed;
  destination.length = asked_destination_.length;
  if (state != State::done) return pull(source, destination);
  if (asked == State::stage) std::memcpy(destination.data(), fifo_.staging, destination.length);
  fetched_ += destination.length;
  return Advance::some;
}

void FifoReader::ask(State what, std::uint32_t offset, Segment destination) noexcept {
  asked_ = what;
  asked_offset_ = offset;
  asked_destination_ = destination;
  peer_.channel().note_exposure();

  CopyRequest& shared = fifo_.control->copy_request;
  shared.cell.store(state_.position.cells, std::memory_order_relaxed);
  shared.offset.store(offset, std::memory_order_relaxed);
  shared.size.store(destination.length, std::memory_order_relaxed);
  shared.destination.store(destination.address, std::memory_order_relaxed);
  shared.state.store(what, std::memory_order_release);
  peer_.notify(on_progress);
}

std::uint32_t FifoReader::completed_sends() const noexcept {
  FifoReader ahead = *this;
  std::uint32_t count = 0;
  for (std::uint32_t cells = 0; cells < cell_count; ++cells) {
    if (ahead.take_short<Kind::send>(1, [](const Cell&, Bytes) { return true; }) != 0) {
      ++count;
      continue;
    }
    // Requests complete in order, and only a send that is wholly in the FIFO completes unread.
    const std::optional<Fragment> fragment = ahead.read(ahead.peek());
    if (!fragment || fragment->zero_copy() || !is_send(fragment->cell.kind())) break;
    ahead.consume(*fragment);
    if (fragment->last()) ++count;
  }
  return count;
}

}  // namespace dapl::shm
