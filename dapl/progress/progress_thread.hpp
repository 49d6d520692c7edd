// RDMA must work while its target makes no call, so each IA has a thread that polls when no caller
// does.
#pragma once

#include <atomic>

#include "dapl/os/bell.hpp"
#include "dapl/os/thread.hpp"
#include "dapl/provider/reactor.hpp"

namespace dapl {

class Poller;

/// Any thread may call these. The constructor and add() throw Error.
class ProgressThread {
 public:
  static constexpr Clock::duration review_interval = std::chrono::milliseconds(1);

  ProgressThread();
  ~ProgressThread() { stop(); }

  /// The poller must live until stop().
  void add(Poller& poller);
  /// Whether the thread is to wake when the poller's reactor is readable. This does not wake it.
  void watch(Poller& poller, bool watched) noexcept;
  /// A lease has been taken. The thread reviews all leases at intervals, until none is left.
  void review_leases() noexcept {
    if (!reviewing_.exchange(true)) bell_.ring();
  }

  /// Returns once the thread has ended. The caller may hold locks.
  void stop() noexcept;

 private:
  void run() noexcept;

  std::atomic<Poller*> poller_ = nullptr;
  std::atomic<bool> reviewing_ = false;
  std::atomic<bool> stopping_ = false;
  Descriptor reactors_;
  Bell bell_;
  Thread thread_;
};

}  // namespace dapl
