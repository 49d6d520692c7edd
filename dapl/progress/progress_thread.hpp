// RDMA must work while its target makes no call, so each IA has a thread that polls when no caller
// does.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>

#include "dapl/os/bell.hpp"
#include "dapl/os/thread.hpp"
#include "dapl/provider/reactor.hpp"

namespace dapl {

class Poller;

inline constexpr std::size_t max_workers = 64;

/// Any thread may call these. The constructor, add() and attend() throw Error.
class ProgressThread {
 public:
  static constexpr Clock::duration review_interval = std::chrono::milliseconds(1);

  ProgressThread();
  ~ProgressThread() { stop(); }

  /// The poller must live until stop().
  void add(Poller& poller);
  /// Those of all the IA's workers.
  std::span<Poller* const> pollers() const noexcept {
    return {pollers_.data(), poller_count_.load(std::memory_order_acquire)};
  }
  /// Has the thread call `handler`, with no lock held, while the descriptor is readable. Once only.
  void attend(int descriptor, std::function<void()> handler);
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

  std::array<Poller*, max_workers> pollers_{};
  std::atomic<std::size_t> poller_count_ = 0;
  std::function<void()> handler_;
  std::atomic<bool> has_handler_ = false;
  std::atomic<bool> reviewing_ = false;
  std::atomic<bool> stopping_ = false;
  Descriptor reactors_;
  Bell bell_;
  Thread thread_;
};

}  // namespace dapl
