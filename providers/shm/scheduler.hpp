// Decides which channels are polled. The rest are parked: they cost nothing until their peer rings.
#pragma once

#include <boost/intrusive/list.hpp>

#include "providers/shm/channel.hpp"
#include "providers/shm/tuning.hpp"

namespace dapl::shm {

class Scheduler {
 public:
  /// Throws Error.
  explicit Scheduler(Reactor& reactor);

  bool poll() noexcept {
    if (armed_) [[unlikely]] {
      return park_all();
    }
    bool moved = false;
    for (Channel& channel : polled_) {
      if (channel.progress()) moved = channel.used_ = true;
      ++looks_;
    }
    if (looks_ >= tuning::looks_per_sweep) [[unlikely]] {
      moved |= park_unused();
    }
    return moved;
  }

  void set_armed(bool armed) noexcept { armed_ = armed; }

  /// A call of the consumer may have given the channel work, or something to wait for.
  void attend(Channel& channel) noexcept {
    channel.used_ = true;
    if (armed_ || !channel.polled_) [[unlikely]] {
      attend_slowly(channel);
    }
  }

  /// From a handler of the reactor, after which the core polls.
  void wake(Channel& channel) noexcept;

  // These three concern the peers that may copy to or from a region.

  /// Keeps them from starting a copy. False if one is running.
  bool suspend(const soft::Region& region) noexcept;
  void resume() noexcept;
  /// Breaks the connections that still need the region's key, and resumes the others.
  void withdraw(const soft::Region& region) noexcept;

  void prepare_for_exit() noexcept;

 private:
  using List = boost::intrusive::list<Channel, boost::intrusive::constant_time_size<false>>;

  void attend_slowly(Channel& channel) noexcept;
  bool try_park(Channel& channel) noexcept;
  bool park_all() noexcept;
  bool park_unused() noexcept;
  /// Makes whoever sleeps on the reactor poll.
  void rouse() noexcept;

  List polled_;
  bool armed_ = false;
  bool roused_ = false;
  bool suspended_ = false;
  std::uint32_t looks_ = 0;
  List parked_;
  /// Parked too, but with memory open to the peer; apart, so that freeing a region finds them.
  List parked_exposed_;
  Descriptor alarm_;
  Watch alarm_watch_;
};

}  // namespace dapl::shm
