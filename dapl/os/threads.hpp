#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <thread>

#include "dat/base/cancel_state.hpp"

namespace dapl {

/// Holds back the calling thread's signals for a scope.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept;
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

  /// Runs the handlers of those held back so far; true if there were any. A cancellation point.
  bool let_in() const;

 private:
  sigset_t previous_{};
};

/// Starts a thread that takes none of the consumer's signals. Throws Error.
std::thread start_thread(const char* name, std::function<void()> body);

using dat::CancelState;

}  // namespace dapl
