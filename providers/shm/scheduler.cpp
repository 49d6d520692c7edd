#include "providers/shm/scheduler.hpp"

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/provider/error.hpp"

namespace dapl::shm {

Scheduler::Scheduler(Reactor& reactor)
    : alarm_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })),
      alarm_watch_(reactor, [this](std::uint32_t) {
        eventfd_t count = 0;
        syscall(SYS_read, alarm_.get(), &count, sizeof count);
        roused_ = false;
      }) {
  if (!alarm_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an eventfd");
  alarm_watch_.start(alarm_.get(), EPOLLIN);
}

void Scheduler::wake(Channel& channel) noexcept {
  channel.used_ = true;
  if (std::exchange(channel.polled_, true)) return;
  channel.unlink();
  polled_.push_back(channel);
  channel.unpark();
}

void Scheduler::attend_slowly(Channel& channel) noexcept {
  if (armed_ && (try_park(channel) || try_park(channel))) return;
  wake(channel);
  if (armed_) rouse();
}

bool Scheduler::try_park(Channel& channel) noexcept {
  if (!channel.park()) return false;
  channel.polled_ = false;
  channel.unlink();
  (channel.exposed() ? parked_exposed_ : parked_).push_back(channel);
  return true;
}

bool Scheduler::park_all() noexcept {
  bool moved = false;
  for (auto next = polled_.begin(); next != polled_.end();) {
    Channel& channel = *next++;
    moved |= channel.progress();
    if (try_park(channel)) continue;
    channel.unpark();
    moved = true;
  }
  // The caller need not be the sleeper, and need not poll again.
  if (!polled_.empty()) rouse();
  return moved;
}

bool Scheduler::park_unused() noexcept {
  looks_ = 0;
  bool moved = false;
  for (auto next = polled_.begin(); next != polled_.end();) {
    Channel& channel = *next++;
    // The last one slows no other down.
    const bool alone = &polled_.front() == &polled_.back();
    if (std::exchange(channel.used_, false) || alone || try_park(channel)) continue;
    channel.unpark();
    moved = true;
  }
  return moved;
}

void Scheduler::rouse() noexcept {
  if (std::exchange(roused_, true)) return;
  const eventfd_t one = 1;
  syscall(SYS_write, alarm_.get(), &one, sizeof one);
}

// A copy may outlive the window that it began through, so this goes by address and not by key.
bool Scheduler::suspend(const soft::Region& region) noexcept {
  const auto start = reinterpret_cast<std::uintptr_t>(region.spec().address);
  const std::uint64_t end = start + region.spec().length;
  const SegmentTest overlaps = [start, end](const Segment& memory) {
    return memory.address < end && start < memory.address + memory.length;
  };
  bool quiet = true;
  for (List* list : {&polled_, &parked_exposed_}) {
    for (Channel& channel : *list) {
      if (!channel.exposes(overlaps)) continue;
      suspended_ = true;
      quiet &= channel.suspend();
    }
  }
  return quiet;
}

void Scheduler::resume() noexcept {
  if (!std::exchange(suspended_, false)) return;
  for (List* list : {&polled_, &parked_, &parked_exposed_}) {
    for (Channel& channel : *list) channel.resume();
  }
}

void Scheduler::withdraw(const soft::Region& region) noexcept {
  const SegmentTest has_key = [key = region.local_key()](const Segment& memory) {
    return memory.key == key;
  };
  for (List* list : {&polled_, &parked_exposed_}) {
    for (auto next = list->begin(); next != list->end();) {
      Channel& channel = *next++;
      if (!channel.exposes(has_key)) continue;
      channel.withdraw();
      wake(channel);
      rouse();
    }
  }
  resume();
}

void Scheduler::prepare_for_exit() noexcept {
  for (List* list : {&polled_, &parked_, &parked_exposed_}) {
    for (Channel& channel : *list) channel.prepare_for_exit();
  }
}

}  // namespace dapl::shm
