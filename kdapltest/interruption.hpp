// Ctrl-C.
#pragma once

#include <atomic>
#include <stop_token>
#include <thread>

namespace kdapltest {

/// Turns SIGINT and SIGTERM into a request to stop; a second one ends the process at once. Must be
/// made before any other thread, so that all inherit its signal mask.
class Interruption {
 public:
  Interruption();
  ~Interruption();

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }
  /// Dies of the signal that was caught. A shell stops a loop or script for that, and not for an
  /// exit status.
  [[noreturn]] void end_process() const;

 private:
  std::stop_source stop_;
  std::atomic<int> signal_ = 0;
  std::atomic<bool> closing_ = false;
  std::thread listener_;
};

}  // namespace kdapltest
