#pragma once

#include <pthread.h>

#include <functional>
#include <thread>

namespace dapl {

/// Starts a thread that takes none of the consumer's signals. Throws Error.
std::thread start_thread(const char* name, std::function<void()> body);

/// Consumers cancel the thread that waits for their events. It may end where it sleeps, but not in
/// some system call under the lock.
class CancelState {
 public:
  explicit CancelState(int state = PTHREAD_CANCEL_DISABLE) noexcept {
    pthread_setcancelstate(state, &previous_);
  }
  CancelState(const CancelState&) = delete;
  CancelState& operator=(const CancelState&) = delete;
  ~CancelState() { pthread_setcancelstate(previous_, nullptr); }

  int previous() const noexcept { return previous_; }

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace dapl
