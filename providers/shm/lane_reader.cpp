#include "providers/shm/lane_reader.hpp"

#include <algorithm>
#include <cstring>

#include "providers/shm/tuning.hpp"

namespace dapl::shm {

using State = Errand::State;

Advance LaneReader::deliver(const Fragment& fragment, std::span<const Segment> target) noexcept {
  if (fragment.lent()) return fetch_loan(fragment, target);
  // Only a corrupt lane turns a loan into something else.
  if (fetched_ != 0 || errand_ != State::none) return Advance::failed;
  soft::Cursor cursor(target);
  cursor.skip(fragment.offset);
  if (fragment.last()) {
    cursor.write_last(payload(fragment));
  } else {
    cursor.write(payload(fragment));
  }
  return Advance::finished;
}

// A loan is fetched in steps, each contiguous at both ends. The lender is asked to push the second
// half of a step while this end pulls the first. If it has not begun by then, this end pulls that
// too, so a busy or sleeping lender delays nothing.
Advance LaneReader::fetch_loan(const Fragment& fragment, std::span<const Segment> target) noexcept {
  if (fetched_ >= fragment.label.size) return Advance::failed;
  std::uint64_t source = 0;
  std::memcpy(&source, payload(fragment).data(), sizeof source);
  source += fetched_;
  Segment destination = piece_at(target, fragment.offset + fetched_);
  destination.length =
      std::min({destination.length, fragment.label.size - fetched_, tuning::max_step});

  const Advance advance =
      errand_ == State::none ? start_step(source, destination) : finish_errand(source, destination);
  if (fetched_ != fragment.label.size) return advance;
  fetched_ = 0;
  return Advance::finished;
}

Advance LaneReader::start_step(std::uint64_t source, Segment destination) noexcept {
  if (destination.length >= tuning::min_shared_copy && peer_.pushes() && peer_.lets_us_pull()) {
    const std::uint32_t half = destination.length / 2 & ~(cache_line - 1);
    ask(State::push, fetched_ + half,
        {destination.address + half, destination.length - half, destination.key});
    destination.length = half;
  }
  return pull(source, destination);
}

Advance LaneReader::pull(std::uint64_t source, Segment destination) noexcept {
  switch (peer_.pull({destination.data(), destination.length}, source)) {
    case Copied::all: fetched_ += destination.length; return Advance::some;
    case Copied::shut_out: return Advance::none;
    case Copied::bad_address: return Advance::failed;
    case Copied::forbidden: break;
  }
  // The lender makes no more loans now. Those already made come through the staging area.
  if (errand_ == State::none) {
    destination.length = std::min(destination.length, staging_size);
    ask(State::stage, fetched_, destination);
  }
  return Advance::some;
}

Advance LaneReader::finish_errand(std::uint64_t source, Segment destination) noexcept {
  std::atomic<State>& shared = lane_.control->errand.state;
  State state = shared.load(std::memory_order_acquire);
  const bool taken_back =
      state == State::push && shared.compare_exchange_strong(state, State::none);
  if (!taken_back && (state == State::taken || state == State::stage)) return Advance::none;
  if (!taken_back && state != State::done && state != State::failed) return Advance::failed;

  const State asked = std::exchange(errand_, State::none);
  // A push is of no use if the pull of the half before it failed.
  if (errand_offset_ != fetched_) return start_step(source, destination);
  if (errand_size_ > destination.length) return Advance::failed;
  destination.length = errand_size_;
  if (state != State::done) return pull(source, destination);
  if (asked == State::stage) std::memcpy(destination.data(), lane_.staging, errand_size_);
  fetched_ += errand_size_;
  return Advance::some;
}

std::uint32_t LaneReader::completed_sends() const noexcept {
  LaneReader ahead = *this;
  std::uint32_t count = 0;
  for (std::uint32_t cells = 0; cells < lane_.geometry.cells; ++cells) {
    const Label label = ahead.peek();
    if (ahead.is_bare(label)) {
      ahead.consume_bare(label);
      ++count;
      continue;
    }
    // Requests complete in order, and only a send that is wholly in the lane completes unread.
    const std::optional<Fragment> fragment = ahead.read(label);
    if (!fragment || fragment->lent() || !is_send(label.kind)) break;
    ahead.consume(*fragment);
    if (fragment->last()) ++count;
  }
  return count;
}

void LaneReader::ask(State errand, std::uint32_t offset, Segment destination) noexcept {
  errand_ = errand;
  errand_offset_ = offset;
  errand_size_ = destination.length;
  exposed_ = destination;

  Errand& shared = lane_.control->errand;
  shared.loan.store(state_.position.cells, std::memory_order_relaxed);
  shared.offset.store(offset, std::memory_order_relaxed);
  shared.size.store(destination.length, std::memory_order_relaxed);
  shared.destination.store(destination.address, std::memory_order_relaxed);
  shared.state.store(errand, std::memory_order_release);
  peer_.notify(on_progress);
}

}  // namespace dapl::shm
