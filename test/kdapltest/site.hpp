// The adapters that tests run on, and a kdapltest server on one of them.
#pragma once

#include "test/support/process.hpp"
#include "test/support/temporary_file.hpp"
#include "test/support/wait.hpp"

namespace testing_kdapl {

using support::contains;
using support::count_of;
using support::eventually;
using support::Launch;
using support::Outcome;
using support::Process;
using support::run;
using support::TemporaryFile;

inline constexpr std::chrono::seconds deadline = support::program_deadline;

bool in_guest();

struct Site {
  std::string adapter;
  std::string address;
};
/// tcp and shm; in the guest, the Soft-RoCE device under the name that an old site would give it.
std::vector<Site> sites();
inline std::ostream& operator<<(std::ostream& out, const Site& site) { return out << site.adapter; }

inline constexpr std::string_view kdapltest_program = "kdapltest/kdapltest";

/// A --timeout that the slowest machine does not reach, with a space on each side.
std::string patient_option();

/// A kdapltest server on a free qualifier, ready for clients. It and they wait as long as
/// `deadline`, unless told otherwise.
struct TestServer : Process {
  explicit TestServer(const Site& where, std::string_view options = "");

  /// The arguments that take a client to this server, and then `test`.
  [[nodiscard]] std::string client_of(std::string_view test) const;
  [[nodiscard]] Outcome run_client(std::string_view test) const;
  /// Asks it to quit, and waits for that.
  Outcome quit();

  Site site;
  std::string qualifier;
};

}  // namespace testing_kdapl
