#include "dapl/provider/reactor.hpp"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "dapl/os/timespec.hpp"
#include "dapl/provider/error.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

/// Takes a copy, since a handler may destroy its owner. Handlers report their own failures; this
/// is the last resort that keeps one from ending the process.
template <class Handler, class... Arguments>
void run(const Handler& original, Arguments... arguments) noexcept {
  try {
    Handler copy = original;
    copy(arguments...);
  } catch (const std::exception& failure) {
    dat::log(dat::Topic::error, "a provider failed to handle an event: %s", failure.what());
  }
}

}  // namespace

void Watch::start(int descriptor, std::uint32_t epoll_events) {
  if (descriptor != descriptor_) {
    stop();
  } else if (epoll_events == events_) {
    return;
  }
  epoll_event event{.events = epoll_events, .data = {.ptr = this}};
  const int operation = descriptor_ < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
  if (epoll_ctl(reactor_.descriptor(), operation, descriptor, &event) != 0) {
    if (errno != ENOSPC) {
      throw Error::from_errno(errno, DAT_RESOURCE_MEMORY, "cannot watch a descriptor");
    }
    throw Error(dat::no_resources(DAT_RESOURCE_MEMORY),
                "cannot watch another descriptor; raise the sysctl fs.epoll.max_user_watches");
  }
  descriptor_ = descriptor;
  events_ = epoll_events;
}

void Watch::stop() noexcept {
  if (descriptor_ < 0) return;
  epoll_ctl(reactor_.descriptor(), EPOLL_CTL_DEL, std::exchange(descriptor_, -1), nullptr);
  for (epoll_event& event : reactor_.batch_) {
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Timer::start(Deadline deadline) noexcept {
  stop();
  if (deadline == never) return;
  deadline_ = deadline;
  reactor_.timers_.insert(*this);
  if (deadline < reactor_.alarm_time_) reactor_.set_alarm(deadline);
}

Reactor::Reactor() : alarm_watch_(*this, [this](std::uint32_t) { run_timers(); }) {
  epoll_ = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an epoll set");
  alarm_ = Descriptor::open([] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); });
  if (!alarm_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create a timer");
  alarm_watch_.start(alarm_.get(), EPOLLIN);
}

bool Reactor::turn() noexcept {
  std::array<epoll_event, 64> events;
  // The bare system call is no cancellation point: a thread must not die holding the lock.
  const long count =
      syscall(SYS_epoll_pwait, epoll_.get(), events.data(), events.size(), 0, nullptr, 0);
  if (count <= 0) return false;
  const dat::CancelState no_cancel;
  batch_ = std::span(events).first(static_cast<std::size_t>(count));
  while (!batch_.empty()) {
    const epoll_event event = batch_.front();
    batch_ = batch_.subspan(1);
    if (const auto* watch = static_cast<Watch*>(event.data.ptr)) run(watch->handler_, event.events);
  }
  return true;
}

// Setting a timerfd also clears its readiness, so it is never read.
void Reactor::set_alarm(Deadline deadline) noexcept {
  itimerspec setting{};
  if (deadline != never) {
    setting.it_value = to_timespec(std::max(deadline.time_since_epoch(), Clock::duration(1)));
  }
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  alarm_time_ = deadline;
}

void Reactor::run_timers() {
  const Deadline now = Clock::now();
  while (!timers_.empty() && timers_.begin()->deadline_ < now) {
    Timer& due = *timers_.begin();
    due.stop();
    run(due.handler_);
  }
  set_alarm(timers_.empty() ? never : timers_.begin()->deadline_);
}

}  // namespace dapl
