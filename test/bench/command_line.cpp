#include "test/bench/command_line.hpp"

#include <fcntl.h>
#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace dapple::bench {
namespace {

int usage(std::span<const Benchmark> benchmarks, const char* program) {
  std::fprintf(stderr,
               "usage: %s BENCHMARK [-a ADAPTER] [-s BYTES] [-n COUNT] [-r ROUNDS] [-t SECONDS]\n"
               "       [-T REQUIRED_TRANSPORT] [-I IDLE_PEERS_ADAPTER] [-N NETNS_FILE_OF_RANK_1]\n"
               "Prints one JSON object, in seconds and bytes. BYTES is a multiple of 8.\n\n",
               program);
  for (const Benchmark& benchmark : benchmarks) {
    std::fprintf(stderr, "  %-18s%s\n", benchmark.name.data(), benchmark.summary.data());
  }
  return 2;
}

double positive(const char* text) {
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (*end != '\0' || !(value > 0 && value < 4e9)) fail("not a number from 0 to 4e9", text);
  return value;
}

}  // namespace

int run_command_line(std::span<const Benchmark> benchmarks, int argc, char** argv) {
  Options options;
  for (int letter = 0; (letter = getopt(argc, argv, "a:s:n:r:t:T:I:N:")) != -1;) {
    switch (letter) {
      case 'a': options.adapter = optarg; break;
      case 's': options.size = static_cast<std::size_t>(positive(optarg)); break;
      case 'n': options.count = static_cast<std::size_t>(positive(optarg)); break;
      case 'r': options.rounds = static_cast<std::size_t>(positive(optarg)); break;
      case 't': options.seconds = positive(optarg); break;
      case 'T': options.transport = optarg; break;
      case 'I': options.idle_adapter = optarg; break;
      case 'N': options.network = optarg; break;
      default: return usage(benchmarks, argv[0]);
    }
  }
  const std::string_view name = optind + 1 == argc ? argv[optind] : "";
  const auto chosen = std::ranges::find(benchmarks, name, &Benchmark::name);
  if (chosen == benchmarks.end() || options.size == 0 || options.size % 8 != 0) {
    return usage(benchmarks, argv[0]);
  }
  return Team::run(chosen->ranks, 120 + 2 * options.seconds, [&](Team& team) {
    if (options.network != nullptr && team.rank() == 1) {
      const int network = check_system(open(options.network, O_RDONLY | O_CLOEXEC), "open");
      check_system(setns(network, CLONE_NEWNET), "setns");
    }
    chosen->run(team, options);
  });
}

}  // namespace dapple::bench
