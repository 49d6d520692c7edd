// What a channel and its Scheduler know of each other.
#pragma once

#include <cstdint>

#include "dapl/os/list.hpp"

namespace dapl::shm {

class Scheduled;
class Scheduler;

// The scheduler's lists of channels.
struct Polled;
struct Exposed;
struct Suspended;

/// The scheduler's side.
struct PollState {
  bool armed = false;
  /// How many channels are not parked.
  std::uint32_t polled_count = 0;
  /// How many bytes of large messages the present poll has copied.
  std::uint64_t copied = 0;
  /// The channels whose peers may have been asked to copy to or from the consumer's memory.
  List<Scheduled, Exposed> exposed;
};

/// Names a channel without keeping it alive. By the time that it is used, it may name another.
struct ChannelId {
  Scheduler* scheduler;
  std::uint32_t index;

  bool operator==(const ChannelId&) const = default;
};

/// The channel's side.
class Scheduled : public Link<Polled>, public Link<Exposed>, public Link<Suspended> {
 public:
  Scheduled(PollState& state, ChannelId id) noexcept : state_(state), id_(id) {}

  PollState& poll_state() const noexcept { return state_; }
  ChannelId id() const noexcept { return id_; }

  void note_exposure() noexcept {
    if (!Link<Exposed>::is_linked()) state_.exposed.push_back(*this);
  }

 private:
  friend class Scheduler;
  bool polled_ = false;
  bool used_ = false;
  PollState& state_;
  ChannelId id_;
};

}  // namespace dapl::shm
