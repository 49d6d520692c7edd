// Running programs as a user would.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/descriptor.hpp"

namespace support {

/// For a program to do what is expected of it, however loaded the machine is.
inline constexpr std::chrono::seconds program_deadline{90};

struct Outcome {
  /// The exit status, or minus the signal that ended the process.
  int status = 0;
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

struct Launch {
  /// NAME=VALUE
  std::vector<std::string> environment;
  /// Files for standard input and output; by default they are pipes.
  std::string input;
  std::string output;
  /// Makes standard error a terminal.
  bool terminal = false;
};

/// Killed if it outlives this object. Each wait throws, with the output so far, at the deadline.
class Process {
 public:
  /// The program, which is looked for in PATH, and its arguments.
  explicit Process(std::vector<std::string> command, const Launch& launch = {});
  /// A relative `program` is found from the top of the build tree; `arguments` are separated by
  /// spaces.
  Process(std::string_view program, std::string_view arguments, const Launch& launch = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits until `text` has appeared `times` times; false if the process ends first.
  [[nodiscard]] bool says(std::string_view text, size_t times = 1);
  /// The same, but an end is an error. Returns all output so far.
  std::string await(std::string_view text, size_t times = 1);
  /// Waits for the line on which a server names its qualifier.
  std::string await_qualifier();
  /// Removes that much from the front of standard output; less only at its end.
  std::string take_output(size_t size);
  void feed(std::string_view input) const;
  void signal(int number) const;
  /// Closes standard input, and waits for the end.
  Outcome finish();

  [[nodiscard]] size_t open_descriptors() const;

 private:
  /// Returns false once both streams have ended.
  bool read_more(std::chrono::steady_clock::time_point limit);

  pid_t pid_ = -1;
  Descriptor input_;
  std::array<Descriptor, 2> streams_;
  Outcome outcome_;
};

inline Outcome run(std::string_view program, std::string_view arguments,
                   const Launch& launch = {}) {
  return Process(program, arguments, launch).finish();
}

Outcome run_shell(const std::string& script);

/// A file of the build tree.
std::string built(std::string_view path);

std::vector<std::string> words_of(std::string_view line);
size_t count_of(std::string_view text, std::string_view part);
inline bool contains(std::string_view text, std::string_view part) {
  return count_of(text, part) != 0;
}

}  // namespace support
