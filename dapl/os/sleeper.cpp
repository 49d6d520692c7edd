#include "dapl/os/sleeper.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "dapl/os/timespec.hpp"

namespace dapl {
namespace {

sigset_t all_signals() noexcept {
  sigset_t all;
  sigfillset(&all);
  return all;
}

/// True if a handler ran while only `mask` was blocked.
bool let_in(const sigset_t& mask) {
  constexpr timespec no_time{};
  return ppoll(nullptr, 0, &no_time, &mask) < 0;
}

}  // namespace

// Keeping every signal blocked would be simpler, but the kernel would then give a signal for the
// whole process to some other thread, where programs count on the main one.
SignalRule::SignalRule(OnRestart on_restart) noexcept
    : on_restart_(on_restart), blocked_in_sleep_(blocked_.previous()) {
  sigaddset(&blocked_in_sleep_, SIGPROF);
  sigaddset(&blocked_in_sleep_, SIGVTALRM);
  if (on_restart == OnRestart::end) return;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (!ends_wait(signal)) sigaddset(&blocked_in_sleep_, signal);
  }
}

bool SignalRule::ends_wait(int signal) const noexcept {
  struct sigaction action {};
  return signal != SIGPROF && signal != SIGVTALRM && sigaction(signal, nullptr, &action) == 0 &&
         action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
         (on_restart_ == OnRestart::end || (action.sa_flags & SA_RESTART) == 0);
}

bool SignalRule::deliver_pending() const {
  sigset_t pending{};
  sigpending(&pending);
  sigset_t but_harmless = all_signals();
  sigset_t but_ending = all_signals();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigismember(&pending, signal) != 1 || sigismember(&blocked_.previous(), signal) == 1) {
      continue;
    }
    sigdelset(ends_wait(signal) ? &but_ending : &but_harmless, signal);
  }
  let_in(but_harmless);
  return let_in(but_ending);
}

Sleeper::Sleeper()
    : pending_signals_(Descriptor::open([] {
        const sigset_t all = all_signals();
        return signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
      })) {
  if (!pending_signals_) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create a signalfd");
  }
}

Sleeper::Woken Sleeper::sleep(const SignalRule& signals, int descriptor, Deadline deadline) {
  if (std::memcmp(&unwatched_, &signals.blocked_.previous(), sizeof unwatched_) != 0) {
    unwatched_ = signals.blocked_.previous();
    sigset_t watched = all_signals();
    for (int signal = 1; signal < NSIG; ++signal) {
      if (sigismember(&unwatched_, signal) == 1) sigdelset(&watched, signal);
    }
    signalfd(pending_signals_.get(), &watched, 0);
  }
  std::array<pollfd, 3> watched{{{descriptor, POLLIN, 0},
                                 {pending_signals_.get(), POLLIN, 0},
                                 {bell_.descriptor(), POLLIN, 0}}};
  const timespec left = to_timespec(std::max(deadline - Clock::now(), Clock::duration::zero()));
  const int ready = ppoll(watched.data(), watched.size(), deadline == never ? nullptr : &left,
                          &signals.blocked_in_sleep_);
  if (watched[2].revents != 0) bell_.clear();
  // A limit on descriptors that is below their number makes ppoll itself fail.
  if (ready < 0 && errno != EINTR) return nap(signals);
  return {.interrupted = ready < 0 || (watched[1].revents != 0 && signals.deliver_pending()),
          .readable = watched[0].revents != 0};
}

Sleeper::Woken Sleeper::nap(const SignalRule& signals) {
  constexpr timespec moment = to_timespec(std::chrono::milliseconds(1));
  const bool interrupted = ppoll(nullptr, 0, &moment, &signals.blocked_in_sleep_) < 0;
  return {.interrupted = interrupted || signals.deliver_pending(), .readable = true};
}

}  // namespace dapl
