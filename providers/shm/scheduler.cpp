#include "providers/shm/scheduler.hpp"

#include <sys/stat.h>

#include <cerrno>

namespace dapl::shm {

Scheduler::Scheduler(TransportHost& host)
    : host_(host),
      ready_file_(create_shared_file("dapl-ready", sizeof(ReadySet))),
      ready_(map_shared_file<ReadySet>(ready_file_)) {}

void Scheduler::reserve() {
  if (!free_indices_.empty()) return;
  // With room for every index, remove() need not allocate.
  if (free_indices_.capacity() <= channels_.size()) free_indices_.reserve(2 * channels_.size() + 1);
  channels_.push_back(nullptr);
  free_indices_.push_back(static_cast<std::uint32_t>(channels_.size() - 1));
}

void Scheduler::add(std::optional<Channel>& channel, const Channel::Setup& setup) noexcept {
  const std::uint32_t index = free_indices_.back();
  free_indices_.pop_back();
  channels_[index] =
      &channel.emplace(static_cast<PollState&>(*this), ChannelId{this, index}, setup);
  wake(*channel);
}

void Scheduler::remove(Channel& channel) noexcept {
  if (channel.polled_) --polled_count;
  channels_[channel.id().index] = nullptr;
  free_indices_.push_back(channel.id().index);
}

void Scheduler::wake(Channel& channel) noexcept {
  channel.used_ = true;
  if (std::exchange(channel.polled_, true)) return;
  polled_.push_back(channel);
  ++polled_count;
  channel.unpark();
}

void Scheduler::attend_parked(Channel& channel) noexcept {
  if (armed && (try_park(channel) || try_park(channel))) return;
  wake(channel);
  if (armed) host_.request_poll();
}

bool Scheduler::try_park(Channel& channel) noexcept {
  if (!channel.park()) {
    channel.unpark();
    return false;
  }
  if (std::exchange(channel.polled_, false)) --polled_count;
  channel.Link<Polled>::unlink();
  return true;
}

// The channels that have been polled for longest are the first to be parked.
bool Scheduler::poll_and_park() noexcept {
  if (ready_->any()) {
    ready_->take([this](std::size_t index) {
      for (; index < channels_.size(); index += ReadySet::size) {
        if (channels_[index] != nullptr) wake(*channels_[index]);
      }
    });
  }
  bool moved = false;
  for (auto next = polled_.begin(); next != polled_.end();) {
    auto& channel = static_cast<Channel&>(*next++);
    const bool busy = progress(channel);
    if (busy && copied >= tuning::max_step) return give_others_a_turn(channel);
    const bool parks = armed || (!busy && polled_count > tuning::max_polled);
    moved |= (parks && !try_park(channel)) || busy;
  }
  return moved;
}

bool Scheduler::give_others_a_turn(Scheduled& channel) noexcept {
  const auto others = std::next(polled_.iterator_to(channel));
  polled_.splice(polled_.begin(), polled_, others, polled_.end());
  return true;
}

bool Scheduler::park_unused() noexcept {
  looks_ = 0;
  bool moved = false;
  for (auto next = polled_.begin(); next != polled_.end();) {
    auto& channel = static_cast<Channel&>(*next++);
    // Keep polling the only active channel: parking it would save nothing and cost a wake-up.
    if (!std::exchange(channel.used_, false) && polled_count > 1) moved |= !try_park(channel);
  }
  return moved;
}

std::shared_ptr<ReadySet> Scheduler::map_ready_set(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY, "cannot examine a peer's shared memory");
  }
  std::shared_ptr<ReadySet> set = peers_sets_[status.st_ino].lock();
  if (set) return set;
  std::erase_if(peers_sets_, [](const auto& known) { return known.second.expired(); });
  peers_sets_[status.st_ino] = set = map_shared_file<ReadySet>(file);
  return set;
}

template <class Visit>
void Scheduler::for_each_exposing(const SegmentTest& test, Visit visit) noexcept {
  for (auto next = exposed.begin(); next != exposed.end();) {
    auto& channel = static_cast<Channel&>(*next++);
    if (!channel.exposes([](const Segment&) { return true; })) {
      channel.Link<Exposed>::unlink();
    } else if (channel.exposes(test)) {
      visit(channel);
    }
  }
}

bool Scheduler::suspend(Channel& channel) noexcept {
  if (!channel.Link<Suspended>::is_linked()) suspended_.push_back(channel);
  channel.peer().suspend();
  return !channel.peer().copying();
}

// A copy may outlive the window that it began through, so this goes by address and not by key.
bool Scheduler::suspend_users_of(const RegionSpec& region) noexcept {
  const auto overlaps = [&region](const Segment& memory) {
    const auto start = reinterpret_cast<std::uintptr_t>(region.address);
    return memory.address < start + region.length && start < memory.address + memory.length;
  };
  bool quiet = true;
  for_each_exposing(overlaps, [&](Channel& channel) { quiet &= suspend(channel); });
  return quiet;
}

void Scheduler::resume() noexcept {
  suspended_.clear_and_dispose(
      [](Scheduled* channel) { static_cast<Channel*>(channel)->peer().resume(); });
}

void Scheduler::withdraw(Key key) noexcept {
  for_each_exposing([key](const Segment& memory) { return memory.key == key; },
                    [this](Channel& channel) {
                      channel.withdraw();
                      wake(channel);
                      if (armed) host_.request_poll();
                    });
}

void Scheduler::prepare_for_exit() noexcept {
  for (Channel* channel : channels_) {
    if (channel != nullptr) channel->prepare_for_exit();
  }
}

}  // namespace dapl::shm
