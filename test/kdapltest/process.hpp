// Running the project's programs as a user would.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/descriptor.hpp"

namespace testing_kdapl {

/// For anything that is expected to happen, however loaded the machine is.
inline constexpr std::chrono::seconds deadline{90};

bool in_guest();

struct Site {
  std::string adapter;
  std::string address;
};
/// tcp and shm; in the guest, the Soft-RoCE device under the name that the manual's story gives it.
std::vector<Site> sites();
inline std::ostream& operator<<(std::ostream& out, const Site& site) { return out << site.adapter; }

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
  /// `program` is a path from the top of the build tree; `arguments` are separated by spaces.
  Process(std::string_view program, std::string_view arguments, const Launch& launch = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits until `text` has appeared `times` times, and returns all output so far.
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
  support::Descriptor input_;
  std::array<support::Descriptor, 2> streams_;
  Outcome outcome_;
};

inline Outcome run(std::string_view program, std::string_view arguments,
                   const Launch& launch = {}) {
  return Process(program, arguments, launch).finish();
}

std::vector<std::string> words_of(std::string_view line);
size_t count_of(std::string_view text, std::string_view part);
inline bool contains(std::string_view text, std::string_view part) {
  return count_of(text, part) != 0;
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view content = {});
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string read(size_t offset, size_t most) const;
  void resize(size_t size) const;

 private:
  std::string path_;
  support::Descriptor file_;
};

inline constexpr std::string_view kdapltest_program = "kdapltest/kdapltest";

/// A kdapltest server on a free qualifier, ready for clients.
struct TestServer : Process {
  explicit TestServer(const Site& where, std::string_view options = "");

  /// The arguments that take a client to this server, after `test`.
  [[nodiscard]] std::string client_of(std::string_view test) const;
  [[nodiscard]] Outcome run_client(std::string_view test) const;
  /// Asks it to quit, and waits for that.
  Outcome quit();

  Site site;
  std::string qualifier;
};

}  // namespace testing_kdapl
