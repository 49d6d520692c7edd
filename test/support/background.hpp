// A call that may block, made on a thread of its own.
#pragma once

#include <dat2/udat.h>
#include <sys/types.h>

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "test/support/codes.hpp"

namespace support {

/// The destructor joins the thread, so give the call a time-out unless the test is about none.
class Background {
 public:
  explicit Background(std::function<DAT_RETURN()> call);
  ~Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  /// Returns once the thread sleeps in the kernel. Throws if the call returns instead.
  void await_sleep(Where where = {}) const;
  [[nodiscard]] bool done() const { return done_; }
  /// Waits for the call, and returns or throws what it did.
  DAT_RETURN result(Where where = {});
  /// Sends the thread a signal whose handler does nothing and asks for no restart.
  void interrupt();
  void signal(int number);
  [[nodiscard]] bool blocks(int signal) const;

 private:
  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> done_ = false;
  DAT_RETURN result_ = DAT_SUCCESS;
  std::exception_ptr thrown_;
  std::thread thread_;
};

}  // namespace support
