#pragma once

#include <pthread.h>

namespace dat {

/// Consumers cancel the thread that waits for their events. It may end where it sleeps, but not in
/// some other system call, with a lock held or an object half made.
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

}  // namespace dat
