// Decides which of a worker's channels are polled. The rest are parked: they cost nothing until
// their peer marks them in the ReadySet, and rings a doorbell if nobody is polling that.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "dapl/provider/transport.hpp"
#include "providers/shm/channel.hpp"
#include "providers/shm/mapping.hpp"
#include "providers/shm/tuning.hpp"

namespace dapl::shm {

class Scheduler : private PollState {
 public:
  /// Throws Error.
  explicit Scheduler(TransportHost& host);

  bool poll() noexcept {
    copied = 0;
    if (armed || ready_->any() || polled_count > tuning::max_polled) [[unlikely]] {
      return poll_and_park();
    }
    bool moved = false;
    for (Scheduled& channel : polled_) {
      if (!progress(channel)) continue;
      moved = true;
      if (copied >= tuning::max_step) [[unlikely]] {
        return give_others_a_turn(channel);
      }
    }
    if ((looks_ += polled_count) >= tuning::looks_per_sweep) [[unlikely]] {
      moved |= park_unused();
    }
    return moved;
  }
  void set_armed(bool is_armed) noexcept { ready_->set_asleep(armed = is_armed); }

  // A channel's life

  /// Makes sure that the next add() has room, or throws.
  void reserve();
  void add(std::optional<Channel>& channel, const Channel::Setup& setup) noexcept;
  void remove(Channel& channel) noexcept;
  /// Null if there is none with that index at present.
  Channel* channel(std::uint32_t index) const noexcept { return channels_[index]; }

  /// A call of the consumer may have given the channel work, or something to wait for.
  void attend(Channel& channel) noexcept {
    channel.used_ = true;
    if (armed || !channel.polled_) [[unlikely]] {
      attend_parked(channel);
    }
  }
  /// From a handler of the reactor, after which the core polls.
  void wake(Channel& channel) noexcept;

  /// The file of this worker's ReadySet, for a peer to map.
  const Descriptor& ready_file() const noexcept { return ready_file_; }
  /// Maps a peer's ReadySet, once for all the connections to it. Throws Error.
  std::shared_ptr<ReadySet> map_ready_set(const Descriptor& file);

  // The peers' access to the consumer's memory

  /// Keeps the peer from starting a copy, until resume(). False if one is running.
  bool suspend(Channel& channel) noexcept;
  /// The same for every peer that has been asked to copy a part of the region.
  bool suspend_users_of(const RegionSpec& region) noexcept;
  void resume() noexcept;
  /// Breaks the connections whose peers have yet to copy memory of the key.
  void withdraw(Key key) noexcept;

  void prepare_for_exit() noexcept;

 private:
  [[gnu::always_inline]] static bool progress(Scheduled& channel) noexcept {
    return static_cast<Channel&>(channel).progress() && (channel.used_ = true);
  }
  bool poll_and_park() noexcept;
  bool give_others_a_turn(Scheduled& channel) noexcept;
  bool park_unused() noexcept;
  bool try_park(Channel& channel) noexcept;
  void attend_parked(Channel& channel) noexcept;
  template <class Visit>
  void for_each_exposing(const SegmentTest& test, Visit visit) noexcept;

  TransportHost& host_;
  List<Scheduled, Polled> polled_;
  std::uint32_t looks_ = 0;
  Descriptor ready_file_;
  Mapping<ReadySet> ready_;

  /// By index, with nulls for the indices in `free_indices_`.
  std::vector<Channel*> channels_;
  std::vector<std::uint32_t> free_indices_;
  List<Scheduled, Suspended> suspended_;
  /// By the inode of the file.
  std::map<ino_t, std::weak_ptr<ReadySet>> peers_sets_;
};

}  // namespace dapl::shm
