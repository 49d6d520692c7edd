// datinfo: lists adapters, shows their limits, and finds what keeps them from working.
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "dat/datinfo/report.hpp"

namespace datinfo {

namespace {

enum ExitStatus { success = 0, fault = 1, bad_usage = 2 };

constexpr const char* help = R"(Usage: datinfo [--check] [--json] [ADAPTER]

Lists the DAT adapters of this host, and says why any cannot open.
Given an adapter's name, shows its link, its limits and what is in use.

  -c, --check    try a loopback transfer, find faults, and say how to fix each
  -j, --json     print one JSON document
  -h, --help     print this
  -V, --version  print the version

Examples:
  datinfo              every adapter, built in or from dat.conf
  datinfo tcp          the limits of one
  datinfo --check      is this host ready?

Exits 1 if --check finds a fault or ADAPTER is not ready; 2 for bad usage.
)";

struct Options {
  bool check = false;
  bool json = false;
  std::optional<std::string> name;
};

ExitStatus run_check(const Options& options, const dat::ConfigFile& config, const Offer& offer,
                     const std::vector<Adapter>& adapters) {
  const std::vector<Finding> findings = check(config, offer, adapters, options.name.has_value());
  if (options.json) {
    print_json(findings);
  } else {
    print_findings(findings);
  }
  return std::ranges::count(findings, Verdict::fault, &Finding::verdict) == 0 ? success : fault;
}

ExitStatus run(const Options& options) {
  // With a name, only that adapter is opened.
  if (options.name) unsetenv("DAT_ADAPTER");
  const Offer offer = options.name ? Offer{} : take_offer();
  const auto config = dat::current_config();
  const std::vector<Adapter> adapters = survey(*config, options.name);
  if (options.check) return run_check(options, *config, offer, adapters);

  if (options.json) {
    print_json(*config, offer, adapters);
  } else if (!options.name) {
    print_list(*config, offer, adapters);
  } else if (const Adapter& first = adapters.front(); !first.exists()) {
    std::fprintf(stderr, "datinfo: %s: %s\n", first.name.c_str(), first.cause.c_str());
  } else {
    print_details(adapters);
  }
  const bool ready = std::ranges::count(adapters, State::ready, &Adapter::state) != 0;
  return ready || !options.name ? success : fault;
}

ExitStatus parse_and_run(int argc, char** argv) {
  constexpr std::array<option, 5> long_options{{{"check", no_argument, nullptr, 'c'},
                                                {"json", no_argument, nullptr, 'j'},
                                                {"help", no_argument, nullptr, 'h'},
                                                {"version", no_argument, nullptr, 'V'},
                                                {}}};
  Options options;
  for (int key = 0; (key = getopt_long(argc, argv, "cjhV", long_options.data(), nullptr)) != -1;) {
    switch (key) {
      case 'c': options.check = true; break;
      case 'j': options.json = true; break;
      case 'h': std::fputs(help, stdout); return success;
      case 'V': std::puts("datinfo (Dapple) " DAPPLE_VERSION); return success;
      default: std::fputs("Try \"datinfo --help\".\n", stderr); return bad_usage;
    }
  }
  if (argc - optind > 1) {
    std::fputs("datinfo: give at most one adapter\nTry \"datinfo --help\".\n", stderr);
    return bad_usage;
  }
  if (optind < argc) options.name = argv[optind];
  return run(options);
}

}  // namespace

}  // namespace datinfo

int main(int argc, char** argv) {
  try {
    const datinfo::ExitStatus status = datinfo::parse_and_run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::perror("datinfo: cannot write the report");
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "datinfo: %s\n", exception.what());
  }
  return datinfo::fault;
}
