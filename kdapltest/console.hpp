// The terminal: output and the progress line.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace kdapltest {

// Each of these writes one whole line at once, and may be called from any thread.
void print(std::string_view line);
/// To standard error, after the program's name.
void print_error(std::string_view line);

/// While this exists and standard error is a terminal, shows there how far a long run has come.
class ProgressLine {
 public:
  ProgressLine(uint64_t total, std::function<uint64_t()> done);

 private:
  std::jthread thread_;
};

}  // namespace kdapltest
