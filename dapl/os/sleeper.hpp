// Sleeping in a consumer's thread, and which of its signals end a wait.
//
// The library installs no handler, so it learns of a signal in two ways. Those that are known to
// end the wait are unblocked for just the length of the sleep, which they interrupt. All others
// stay blocked; a signalfd shows that one is pending, and it is let in once it has been looked at.
#pragma once

#include <cstdint>

#include "dapl/os/bell.hpp"
#include "dapl/os/signals.hpp"
#include "dapl/provider/reactor.hpp"

namespace dapl {

/// Blocks the thread's signals for the rest of a wait, so that none is handled unnoticed.
class SignalRule {
 public:
  /// What a handler that has SA_RESTART does to the wait. A profiler's signals never end it.
  enum class OnRestart : std::uint8_t { end, go_on };

  explicit SignalRule(OnRestart on_restart) noexcept;

  /// Runs the handlers of the pending signals. True if the wait must end. A cancellation point.
  bool deliver_pending() const;

 private:
  friend class Sleeper;
  bool ends_wait(int signal) const noexcept;

  SignalsBlocked blocked_;
  OnRestart on_restart_;
  sigset_t blocked_in_sleep_;
};

/// The descriptors that one thread at a time sleeps on. Constructing one throws Error.
class Sleeper {
 public:
  struct Woken {
    bool interrupted = false;
    bool readable = false;
  };

  Sleeper();

  /// Ends the present sleep, or else the next.
  Bell& bell() noexcept { return bell_; }

  /// Sleeps until the bell rings, `descriptor` (unless negative) is readable, a signal comes or the
  /// deadline passes. A cancellation point.
  Woken sleep(const SignalRule& signals, int descriptor, Deadline deadline);
  /// For a thread that could not get a Sleeper: returns after a millisecond at most.
  static Woken nap(const SignalRule& signals);

 private:
  Bell bell_;
  Descriptor pending_signals_;
  /// The consumer's own mask. `pending_signals_` watches for all other signals.
  sigset_t unwatched_{};
};

}  // namespace dapl
