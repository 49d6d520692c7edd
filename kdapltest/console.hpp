// The terminal: output and the progress line.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace kdapltest {

// Each of these writes one whole line at once, and may be called from any thread.
void print(std::string_view line);
/// To standard error, after the program's name.
void print_error(std::string_view line);

/// Calls `tick` once a second, on a thread of its own, while this exists.
class Ticker {
 public:
  explicit Ticker(std::function<void()> tick);

 private:
  std::jthread thread_;
};

/// While this exists and standard error is a terminal, shows there how far a long run has come.
class ProgressLine {
 public:
  /// `unit` is what is counted, as in "iterations".
  ProgressLine(uint64_t total, const char* unit, std::function<uint64_t()> done);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  bool shown_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace kdapltest
