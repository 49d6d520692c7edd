// What a command line means. Pure: nothing here reads a file or prints.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kdapltest/arguments.hpp"
#include "kdapltest/plan.hpp"

namespace kdapltest {

enum class Mode {
  server,
  transaction,
  performance,
  benchmark,
  limits,
  quit,
  matrix,
  help,
  version
};

/// "transaction", as in reports.
const char* name_of(Mode mode);

enum class Resource { ia, pz, cno, evd, ep, rsp, psp, lmr, rpost, size_lmr };

/// "limit_ia", as on a command line.
std::string_view name_of(Resource resource);

struct Limits {
  uint32_t width = 1;
  uint32_t maximum = 1000;
  std::vector<Resource> resources;
};

struct Fabric {
  std::vector<std::string> hosts;
  /// Bytes a second under which a pair is slow, whatever the others reach.
  double threshold = 0;
};

struct Command {
  Mode mode = Mode::server;
  std::string adapter = "tcp";
  std::string server;
  uint32_t qualifier = 62000;
  Qos qos = Qos::best_effort;
  uint32_t debug = 0;
  bool json = false;
  /// How long a peer may stay silent.
  std::chrono::seconds timeout{30};
  /// For the buffers of all of a server's clients.
  uint64_t max_memory = uint64_t{2} << 30;
  /// The segment sizes of a sweep or a benchmark; otherwise empty.
  std::vector<uint32_t> sizes;

  Transaction transaction;
  Performance performance;
  /// With -T P, this runs in place of `performance` if `streaming` is set.
  Stream stream;
  bool streaming = false;
  Limits limits;
  Fabric fabric;
};

/// `words` are the arguments after the program's name. Throws BadInput.
Command parse_command(std::span<const std::string> words, const ScriptReader& read_script);

/// The test with every operation of the user's given this segment size.
Transaction resized(Transaction test, uint32_t segment_size);

template <typename Test>
Test resized(Test test, uint32_t segment_size) {
  test.operation.segment_size = segment_size;
  return test;
}

}  // namespace kdapltest
