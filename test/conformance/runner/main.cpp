// dat-conformance: does an adapter behave as DAT 2.0 and Dapple's promises say?
#include <dat2/dapple.h>
#include <dlfcn.h>
#include <getopt.h>
#include <gtest/gtest.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "test/conformance/features.hpp"
#include "test/conformance/fixture.hpp"
#include "test/conformance/peer/roles.hpp"
#include "test/conformance/runner/report.hpp"
#include "test/conformance/runner/supervisor.hpp"
#include "test/support/child.hpp"

namespace conformance {
namespace {

enum ExitStatus { conforms = 0, has_faults = 1, cannot_test = 2 };

constexpr const char* usage = R"(Usage: dat-conformance [OPTION...] ADAPTER
Tests a DAT 2.0 adapter against itself, or against another host, and reports by
feature.

  -o, --only PATTERNS     run only these tests, as in 'Rdma.*:Sends.Cross*'
  -x, --except PATTERNS   leave these tests out
  -p, --patience SECONDS  how long to wait for an event that ought to come (30)
  -H, --far-host PATH     open the second IA in this network namespace
  -s, --serve             be the other host for any --peer, until interrupted
  -P, --peer HOST         run the tests between two hosts, against that server
  -q, --qualifier NUMBER  where the server listens (27027)
  -v, --verbose           print every test, with its time
  -f, --features          print what ADAPTER advertises, and run no test
  -l, --list              print the names of the tests
  -d, --debug             run the tests in this process, for a debugger
  -h, --help              print this

Exits with 0 if no test failed, 1 if one did, and 2 if nothing could be tested.
)";

enum class Action { test, debug, serve, features, list, help };

struct Options {
  Action action = Action::test;
  Selection selection;
  Duration patience = support::patience();
  bool verbose = false;
  /// Empty unless the tests are against a server.
  std::string peer;
  DAT_CONN_QUAL qualifier = 27027;
};

std::optional<int> parse_number(const char* option, std::string_view text, int most) {
  int number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem == std::errc() && end == text.end() && number >= 1 && number <= most) return number;
  std::fprintf(stderr, "dat-conformance: %s takes a number from 1 to %d\n", option, most);
  return std::nullopt;
}

bool choose_far_host(const char* path) try {
  const NetworkNamespace::Visit trial(far_host().emplace(path));
  return true;
} catch (const Failure& failure) {
  std::fprintf(stderr, "dat-conformance: --far-host: %s\n", failure.reason());
  return false;
}

std::optional<Options> parse(int argc, char** argv) {
  static constexpr std::array<option, 13> names{{{"serve", no_argument, nullptr, 's'},
                                                 {"peer", required_argument, nullptr, 'P'},
                                                 {"qualifier", required_argument, nullptr, 'q'},
                                                 {"far-host", required_argument, nullptr, 'H'},
                                                 {"only", required_argument, nullptr, 'o'},
                                                 {"except", required_argument, nullptr, 'x'},
                                                 {"patience", required_argument, nullptr, 'p'},
                                                 {"verbose", no_argument, nullptr, 'v'},
                                                 {"features", no_argument, nullptr, 'f'},
                                                 {"list", no_argument, nullptr, 'l'},
                                                 {"debug", no_argument, nullptr, 'd'},
                                                 {"help", no_argument, nullptr, 'h'},
                                                 {}}};
  Options options;
  int letter = 0;
  while ((letter = getopt_long(argc, argv, "o:x:p:H:sP:q:vfldh", names.data(), nullptr)) != -1) {
    switch (letter) {
      case 'o': options.selection.only = optarg; break;
      case 'x': options.selection.leave_out(optarg); break;
      case 'v': options.verbose = true; break;
      case 'f': options.action = Action::features; break;
      case 'l': options.action = Action::list; break;
      case 'd': options.action = Action::debug; break;
      case 'h': options.action = Action::help; break;
      case 'H':
        if (!choose_far_host(optarg)) return std::nullopt;
        break;
      case 's': options.action = Action::serve; break;
      case 'P': options.peer = optarg; break;
      case 'q': {
        const auto qualifier = parse_number("--qualifier", optarg, UINT16_MAX);
        if (!qualifier) return std::nullopt;
        options.qualifier = static_cast<DAT_CONN_QUAL>(*qualifier);
        break;
      }
      case 'p': {
        const auto seconds =
            parse_number("--patience", optarg, 3600);  // A DAT_TIMEOUT holds little more.
        if (!seconds) return std::nullopt;
        options.patience = std::chrono::seconds(*seconds);
        break;
      }
      default: return std::nullopt;
    }
  }
  const int hosts_given = int{options.action == Action::serve} + int{!options.peer.empty()} +
                          int{far_host().has_value()};
  if (hosts_given > 1) {
    std::fputs("dat-conformance: give only one of --serve, --peer and --far-host\n", stderr);
    return std::nullopt;
  }
  if (options.action == Action::list || options.action == Action::help) return options;
  if (optind != argc - 1) {
    std::fputs("dat-conformance: name one adapter; datinfo lists them\n", stderr);
    return std::nullopt;
  }
  set_adapter_name(argv[optind]);
  return options;
}

/// Even opening the adapter happens in another process, since it may crash or hang.
bool try_adapter(void (*use)(Adapter&)) {
  try {
    Child trial([use](const Channel&) {
      std::optional<Adapter> adapter;
      try {
        adapter.emplace(adapter_name());
      } catch (const Failure& failure) {
        std::fprintf(stderr, "dat-conformance: %s\n", failure.reason());
        _exit(cannot_test);
      }
      use(*adapter);
    });
    trial.join();
    return true;
  } catch (const Failure&) {
    std::fprintf(stderr, "dat-conformance: cannot open and close %s\n", adapter_name().c_str());
    return false;
  }
}

void print_features(Adapter& adapter) {
  for (const Feature* feature : all_features()) {
    std::printf("%-38s%s\n", feature->name, feature->advertised_by(adapter) ? "yes" : "no");
  }
}

bool server_answers(const Options& options) {
  Child trial([&options](const Channel&) {
    set_patience(patience() / 2);  // So that it gives up before its parent does.
    try {
      Adapter adapter(adapter_name());
      greet_server(adapter);
    } catch (const Failure& failure) {
      std::fprintf(
          stderr,
          "dat-conformance: %s\nNo server answers at %s on qualifier %ju. Is 'dat-conformance "
          "--serve' running\nthere, and do both adapters reach other hosts, as auto does?\n",
          failure.reason(), options.peer.c_str(), std::uintmax_t{options.qualifier});
      _exit(cannot_test);
    }
  });
  return trial.wait() == 0;
}

void print_tests(const Selection& selection) {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    if ((':' + selection.except).find(':' + std::string(suite.name()) + ".*:") != std::string::npos)
      continue;
    for (int j = 0; j < suite.total_test_count(); ++j) {
      std::printf("%s.%s\n", suite.name(), suite.GetTestInfo(j)->name());
    }
  }
}

ExitStatus test_adapter(const Options& options) {
  if (!try_adapter([](Adapter&) {})) return cannot_test;
  if (!options.peer.empty() && !server_answers(options)) return cannot_test;
  // Only now: the first open reads libraries from disk, which a short patience may not allow.
  set_patience(options.patience);
  Report report(options.verbose);
  supervise(options.selection, report);
  if (report.empty()) {
    std::fputs("dat-conformance: no test has such a name; see --list. Those of Peer need --peer\n",
               stderr);
    return cannot_test;
  }
  report.print_summary();
  return report.has_failures() ? has_faults : conforms;
}

/// The tests break connections on purpose, and Dapple would report each on standard error.
void silence_library() {
  if (std::getenv("DAT_DBG_TYPE") != nullptr || std::getenv("DAPL_DBG_TYPE") != nullptr) return;
  if (auto* set_log =
          reinterpret_cast<decltype(&dapple_set_log)>(dlsym(RTLD_DEFAULT, "dapple_set_log"))) {
    set_log(0, nullptr, nullptr);
  }
}

/// Leaves out every test that holds both ends itself.
void select_peer_tests(Options& options) {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    options.selection.leave_out(all.GetTestSuite(i)->name() + std::string(".*"));
  }
  add_peer_tests(options.peer, options.qualifier);
}

ExitStatus run(Options options) try {
  silence_library();
  if (!options.peer.empty()) select_peer_tests(options);
  switch (options.action) {
    case Action::test: return test_adapter(options);
    case Action::debug:
      set_patience(options.patience);
      return run_here(options.selection) ? conforms : has_faults;
    case Action::serve: set_patience(options.patience); serve(options.qualifier);
    case Action::features: return try_adapter(print_features) ? conforms : cannot_test;
    case Action::list: print_tests(options.selection); break;
    case Action::help: std::fputs(usage, stdout); break;
  }
  return conforms;
} catch (const Failure& failure) {
  std::fprintf(stderr, "dat-conformance: %s\n", failure.reason());
  return cannot_test;
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) {
  const auto options = conformance::parse(argc, argv);
  if (!options) {
    std::fputs("Try 'dat-conformance --help'.\n", stderr);
    return conformance::cannot_test;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  testing::InitGoogleTest();
  return conformance::run(*options);
}
