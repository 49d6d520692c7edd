// When a channel looks at its request FIFO.
//
// A look that comes before the peer's store takes the cell's cache line from the peer, which must
// fetch it back to write it. The line then crosses between the cores twice, and otherwise once. So
// in the two cases where the next message can be foreseen, the look is put off.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace dapl::shm {

/// A time of about one processor cycle. A clock takes longer to read than these delays last.
using Turns = std::int32_t;

inline void spin_for(Turns turns) noexcept {
  for (; turns > 0; --turns) asm volatile("");
}

class Pacer {
 public:
  /// What the next look waits for.
  enum class Due : std::uint8_t {
    nothing,
    answer,  // to the request that this end has just made
    batch,   // of a stream of sends that this end has caught up with
  };

  /// Long enough for the writer of a stream to get several messages ahead.
  static constexpr Turns batch_delay = 3000;
  static constexpr Turns max_answer_delay = 4096;

  /// A peer in the same process may be the very thread that would wait for it.
  explicit Pacer(bool peer_runs_apart) noexcept : peer_runs_apart_(peer_runs_apart) {}

  Due due() const noexcept { return due_; }

  void note_request() noexcept { due_ = Due::answer; }
  void note_miss() noexcept { ++misses_; }
  /// A look has found something, of which `sends` were short sends.
  void note_arrival(std::uint32_t sends) noexcept {
    if (misses_before_answer_ == no_answer) misses_before_answer_ = misses_;
    if (std::exchange(trying_batch_, false)) {
      judge_batch(sends);
    } else if (!batching_) {
      const bool streams = misses_ <= just_missed && sends != 0 && peer_runs_apart_;
      stream_arrivals_ = streams ? stream_arrivals_ + 1 : 0;
      batching_ = stream_arrivals_ >= stream_arrivals_needed_;
    }
    misses_ = 0;
  }

  /// Whether this end is taking a long stream, whose writer it would slow down by following
  /// closely.
  bool batching() const noexcept { return batching_; }
  void note_caught_up() noexcept { due_ = Due::batch; }
  Turns await_batch() noexcept {
    due_ = Due::nothing;
    trying_batch_ = true;
    return batch_delay;
  }

  /// How long to put off the first look for an answer. The delay follows the time that answers take
  /// if that is short and steady, stays with the earliest of them if it varies, and is otherwise 0.
  Turns await_answer() noexcept {
    due_ = Due::nothing;
    misses_ = stream_arrivals_ = 0;
    batching_ = trying_batch_ = false;
    stream_arrivals_needed_ = std::max(stream_arrivals_needed_, min_stream);
    const std::uint32_t misses = std::exchange(misses_before_answer_, no_answer);
    if (rest_ != 0) {
      --rest_;
      return 0;
    }
    if (misses > horizon) return answer_delay_ /= 2;
    if (misses != 0 && misses <= just_missed && answer_delay_ == max_answer_delay) {
      // No delay has been enough, so the answer may be waiting for this very thread.
      rest_ = exchanges_per_rest;
      return answer_delay_ = 0;
    }
    if (misses <= just_missed) {
      // These steps settle where four of five first looks find the answer.
      late_answers_ = 0;
      answer_delay_ += misses == 0 ? -1 : 4;
    } else {
      answer_delay_ += ++late_answers_ < steadily_late ? -4 : 16;
    }
    return answer_delay_ = std::clamp(answer_delay_, 0, max_answer_delay);
  }

 private:
  /// A sender that makes little of the delay is waiting for something, perhaps for this end.
  void judge_batch(std::uint32_t sends) noexcept {
    batching_ = sends >= min_batch;
    stream_arrivals_ = 0;
    stream_arrivals_needed_ =
        batching_ ? min_batch : std::min(2 * stream_arrivals_needed_, max_stream);
  }

  // Counts of looks that found nothing.
  static constexpr std::uint32_t just_missed = 8;
  static constexpr std::uint32_t horizon = 128;
  static constexpr std::uint32_t no_answer = ~std::uint32_t{0};

  static constexpr std::uint32_t steadily_late = 8;
  static constexpr std::uint32_t exchanges_per_rest = 1 << 16;
  /// A shorter burst is left alone, since the delay would add to the latency of its last message.
  static constexpr std::uint32_t min_stream = 128;
  static constexpr std::uint32_t max_stream = 1 << 16;
  static constexpr std::uint32_t min_batch = 3;

  Due due_ = Due::nothing;
  std::uint32_t misses_ = 0;

  std::uint32_t misses_before_answer_ = no_answer;
  /// How many answers in a row have come long after the first look.
  std::uint32_t late_answers_ = 0;
  Turns answer_delay_ = 0;
  /// For how many more exchanges there is no delay.
  std::uint32_t rest_ = 0;

  bool peer_runs_apart_;
  bool batching_ = false;
  /// The next arrival is the first since await_batch().
  bool trying_batch_ = false;
  std::uint32_t stream_arrivals_ = 0;
  std::uint32_t stream_arrivals_needed_ = min_stream;
};

}  // namespace dapl::shm
