#pragma once

#include <sched.h>

#include <chrono>
#include <thread>

#include "dapl/provider/reactor.hpp"

namespace dapl {

/// Paces a wait for a peer process to finish a copy. That mostly takes microseconds, but has no
/// bound, since the peer may be waiting for a page. No lock may be held in a pause.
class Backoff {
 public:
  /// Whether a call that is able to refuse has waited long enough.
  bool overdue() const noexcept { return start_ != never && Clock::now() - start_ > patience; }

  void pause() noexcept {
    if (start_ == never) start_ = Clock::now();
    if (Clock::now() - start_ < nap) {
      sched_yield();
    } else {
      std::this_thread::sleep_for(nap);
    }
  }

 private:
  static constexpr std::chrono::seconds patience{1};
  static constexpr std::chrono::milliseconds nap{1};

  Deadline start_ = never;
};

}  // namespace dapl
