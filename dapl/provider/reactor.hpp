// Descriptors and timers of one worker. Everything here, handlers included, runs under its lock,
// on whichever thread is driving it. A handler may destroy any Watch or Timer, its own too.
#pragma once

#include <sys/epoll.h>

#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

#include "dapl/provider/descriptor.hpp"
#include "dat/base/export.hpp"

namespace dapl {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline never = Deadline::max();

class Reactor;

/// Calls a handler while a descriptor is ready. Destroy or stop it before closing the descriptor.
class DAPPLE_EXPORT Watch {
 public:
  using Handler = std::function<void(std::uint32_t epoll_events)>;

  Watch(Reactor& reactor, Handler handler) noexcept
      : reactor_(reactor), handler_(std::move(handler)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  /// Starts watching, or changes the events; free if nothing changes. Throws Error.
  void start(int descriptor, std::uint32_t epoll_events);
  void stop() noexcept;

 private:
  friend class Reactor;
  Reactor& reactor_;
  Handler handler_;
  int descriptor_ = -1;
  std::uint32_t events_ = 0;
};

/// Calls a handler once, at or after a deadline.
class DAPPLE_EXPORT Timer : public boost::intrusive::set_base_hook<
                                boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Timer(Reactor& reactor, std::function<void()> handler) noexcept
      : reactor_(reactor), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() = default;

  /// Replaces any earlier deadline; `never` stops the timer.
  void start(Deadline deadline) noexcept;
  void start(Clock::duration delay) noexcept { start(Clock::now() + delay); }
  void stop() noexcept { unlink(); }
  bool running() const noexcept { return is_linked(); }

  bool operator<(const Timer& other) const noexcept { return deadline_ < other.deadline_; }

 private:
  friend class Reactor;
  Reactor& reactor_;
  std::function<void()> handler_;
  Deadline deadline_;
};

class DAPPLE_EXPORT Reactor {
 public:
  Reactor();
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;
  ~Reactor() = default;

  /// Runs the handlers that are due, without blocking; true if there were any. The core calls it,
  /// and so may Transport::poll. Not to be called from a handler.
  bool turn() noexcept;

  /// Readable while a turn has work to do.
  int descriptor() const noexcept { return epoll_.get(); }

 private:
  friend class Watch;
  friend class Timer;

  void set_alarm(Deadline deadline) noexcept;
  void run_timers();

  Descriptor epoll_;
  Descriptor alarm_;
  /// The rest of the batch being dispatched, so that a stopped Watch can strike itself out.
  std::span<epoll_event> batch_;
  Watch alarm_watch_;
  /// Never later than the earliest timer. Stopping a timer leaves it, to save the system call.
  Deadline alarm_time_ = never;
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> timers_;
};

}  // namespace dapl
