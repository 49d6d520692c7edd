// datinfo: lists adapters, shows their limits, and finds what keeps them from working.
#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "dat/datinfo/jobs.hpp"
#include "dat/datinfo/report.hpp"

namespace datinfo {

namespace {

enum ExitStatus { success = 0, fault = 1, bad_usage = 2 };

constexpr const char* help = R"(Usage: datinfo [--check] [--json] [ADAPTER]
       datinfo --jobs [--watch[=SECONDS]] [--json] [PID]

Lists the DAT adapters of this host, and says why any cannot open.
Given an adapter's name, shows its link, its limits and what is in use.

  -c, --check    try a loopback transfer, find faults, and say how to fix each
  -J, --jobs     show the running processes, and what their connections wait for
  -w, --watch    with --jobs: look again each second, and show rates
  -j, --json     print one JSON document
  -h, --help     print this
  -V, --version  print the version

Examples:
  datinfo              every adapter, built in or from dat.conf
  datinfo tcp          the limits of one
  datinfo --check      is this host ready?
  datinfo --jobs       why is that job stuck?

Exits 1 if --check finds a fault, ADAPTER is not ready or PID has no IA open;
2 for bad usage.
)";

struct Options {
  bool check = false;
  bool json = false;
  bool jobs = false;
  std::optional<std::chrono::seconds> watch;
  std::optional<std::string> name;
};

ExitStatus refuse(const char* fault) {
  std::fprintf(stderr, "datinfo: %s\nTry \"datinfo --help\".\n", fault);
  return bad_usage;
}

/// 0 unless the whole text is a positive number.
int positive_number(std::string_view text) {
  int number = 0;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? std::max(number, 0)
                                                                             : 0;
}

ExitStatus run_jobs(const Options& options) {
  using Clock = std::chrono::steady_clock;
  const auto pid = options.name ? std::optional(positive_number(*options.name)) : std::nullopt;
  if (pid == 0) return refuse("--jobs takes a process id");
  std::vector<Job> before;
  for (Clock::time_point last_look;;) {
    const Clock::time_point now = Clock::now();
    std::vector<Job> jobs = find_jobs(pid);
    if (pid && jobs.empty()) {
      std::fprintf(
          stderr,
          "datinfo: process %d has no IA open, is another user's, or is in another network "
          "namespace\n",
          *pid);
      return fault;
    }
    add_rates(jobs, before, now - std::exchange(last_look, now));
    options.json ? print_json(jobs) : print_jobs(jobs);
    if (!options.watch || std::fflush(stdout) != 0) return success;
    before = std::move(jobs);
    std::this_thread::sleep_until(now + *options.watch);
    if (!options.json) std::puts("\n--");
  }
}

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
  constexpr std::array<option, 7> long_options{{{"check", no_argument, nullptr, 'c'},
                                                {"jobs", no_argument, nullptr, 'J'},
                                                {"watch", optional_argument, nullptr, 'w'},
                                                {"json", no_argument, nullptr, 'j'},
                                                {"help", no_argument, nullptr, 'h'},
                                                {"version", no_argument, nullptr, 'V'},
                                                {}}};
  Options options;
  for (int key = 0;
       (key = getopt_long(argc, argv, "cJw::jhV", long_options.data(), nullptr)) != -1;) {
    switch (key) {
      case 'c': options.check = true; break;
      case 'J': options.jobs = true; break;
      case 'w': options.watch.emplace(optarg != nullptr ? positive_number(optarg) : 1); break;
      case 'j': options.json = true; break;
      case 'h': std::fputs(help, stdout); return success;
      case 'V': std::puts("datinfo (Dapple) " DAPPLE_VERSION); return success;
      default: std::fputs("Try \"datinfo --help\".\n", stderr); return bad_usage;
    }
  }
  if (argc - optind > 1) {
    return refuse(options.jobs ? "give at most one process id" : "give at most one adapter");
  }
  if (options.jobs && options.check) return refuse("give either --jobs or --check");
  if (options.watch && !options.jobs) return refuse("--watch goes with --jobs");
  if (options.watch && options.watch->count() == 0)
    return refuse("--watch takes whole seconds, from 1 up");
  if (optind < argc) options.name = argv[optind];
  return options.jobs ? run_jobs(options) : run(options);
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
