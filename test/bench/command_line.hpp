#pragma once

#include <span>
#include <string_view>

#include "test/bench/team.hpp"

namespace dapple::bench {

struct Benchmark {
  std::string_view name;
  int ranks;
  void (*run)(Team&, const Options&);
  std::string_view summary;
};

/// Runs the benchmark that the arguments name, and returns the program's exit status.
int run_command_line(std::span<const Benchmark> benchmarks, int argc, char** argv);

}  // namespace dapple::bench
