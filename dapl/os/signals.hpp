#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace dapl {

/// Holds back the calling thread's signals for a scope.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    // A fault in a blocked state would bypass the consumer's own crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

  const sigset_t& previous() const noexcept { return previous_; }

 private:
  sigset_t previous_{};
};

}  // namespace dapl
