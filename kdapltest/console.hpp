// The terminal: output, the progress line and Ctrl-C.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace kdapltest {

// Each of these writes one whole line at once, and may be called from any thread.
void print(std::string_view line);
/// To standard error, after the program's name.
void complain(std::string_view line);

/// While this exists and standard error is a terminal, shows there how far a long run has come.
class ProgressLine {
 public:
  ProgressLine(uint64_t total, std::function<uint64_t()> done);

 private:
  std::jthread painter_;
};

/// Turns SIGINT and SIGTERM into a request to stop; a second one ends the process at once. Must be
/// made before any other thread, so that all inherit its signal mask.
class Interruption {
 public:
  Interruption();
  ~Interruption();

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }
  /// What a shell reports for a process that the signal has ended.
  [[nodiscard]] int exit_status() const { return 128 + signal_; }

 private:
  std::stop_source stop_;
  std::atomic<int> signal_ = 0;
  std::atomic<bool> closing_ = false;
  std::thread listener_;
};

}  // namespace kdapltest
