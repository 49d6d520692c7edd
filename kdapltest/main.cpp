// kdapltest: tests and times a DAT adapter through kDAPL. See doc/man/kdapltest.1.
#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "kdapltest/client.hpp"
#include "kdapltest/console.hpp"
#include "kdapltest/fabric.hpp"
#include "kdapltest/interruption.hpp"
#include "kdapltest/limits.hpp"
#include "kdapltest/report.hpp"
#include "kdapltest/server.hpp"
#include "kdapltest/usage.hpp"

// After the others, since it must follow <dat2/kdat.h>.
#include <dat2/dapple.h>

namespace kdapltest {
namespace {

constexpr int exit_bad_usage = 2;

std::string read_script(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  // One byte more than is allowed, for the parser to refuse.
  std::string script(max_script_size + 1, '\0');
  if (file) script.resize(std::fread(script.data(), 1, script.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw BadInput(fmt::format("cannot read the script {:?}: {}", path, std::strerror(errno)));
  }
  return script;
}

/// Each connection takes a descriptor, and the usual soft limit is far below what -t and -w allow.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

template <typename Test>
void run_each_size(Client& client, const Test& test, std::span<const uint32_t> sizes,
                   Report& report) {
  const auto run = [&](const Test& sized) {
    if constexpr (std::is_same_v<Test, Stream>) {
      return client.run(sized, [&](const StreamResult& so_far) { report.add_interval(so_far); });
    } else {
      return client.run(sized);
    }
  };
  for (size_t index = 0; index < std::max<size_t>(sizes.size(), 1); ++index) {
    const auto result = run(sizes.empty() ? test : resized(test, sizes[index]));
    report.add(result);
    if (result.interrupted) throw Stopped();
  }
}

void check_fabric(const Command& command, const std::stop_token& stop, Report& report) {
  const Matrix matrix = measure_fabric(command, stop);
  report.add(matrix);
  if (stop.stop_requested()) throw Stopped();
  if (matrix.count(Matrix::Verdict::ok) == matrix.pair_count()) return;
  throw Failure(
      "the fabric", "",
      fmt::format("of {} pairs, {} slow and {} failed", matrix.pair_count(),
                  matrix.count(Matrix::Verdict::slow), matrix.count(Matrix::Verdict::failed)));
}

void run_client(const Command& command, const std::stop_token& stop, Report& report) {
  Client client(command, stop);
  if (command.mode == Mode::transaction) {
    run_each_size(client, command.transaction, command.sizes, report);
  } else if (command.mode == Mode::performance && command.streaming) {
    run_each_size(client, command.stream, command.sizes, report);
  } else if (command.mode == Mode::performance) {
    run_each_size(client, command.performance, command.sizes, report);
  } else if (command.mode == Mode::benchmark) {
    for (const uint32_t size : command.sizes) report.add(client.benchmark(size));
  } else {
    client.ask_to_quit();
    report.add(Quit{});
  }
}

void run_test(const Command& command, const std::stop_token& stop, Report& report) {
  if (command.mode == Mode::server) return serve(command, stop);
  if (command.mode == Mode::limits) {
    for (const Resource resource : command.limits.resources)
      report.add(find_limit(command, resource, stop));
  } else if (command.mode == Mode::matrix) {
    check_fabric(command, stop, report);
  } else {
    run_client(command, stop, report);
  }
  report.succeed();
}

int run(const Command& command) {
  if (command.mode == Mode::help || command.mode == Mode::version) {
    print(command.mode == Mode::help ? usage : "kdapltest (Dapple) " DAPPLE_VERSION);
    return EXIT_SUCCESS;
  }
  const Interruption interruption;
  raise_descriptor_limit();
  if (command.debug > 1) {
    dapple_set_log(~DAT_UINT32{0}, nullptr, nullptr);
  } else if (std::getenv("DAT_DBG_TYPE") == nullptr && std::getenv("DAPL_DBG_TYPE") == nullptr) {
    dapple_set_log(0, nullptr,
                   nullptr);  // Each failed connection is reported here, with more advice.
  }

  Report report(command);
  try {
    run_test(command, interruption.token(), report);
    return EXIT_SUCCESS;
  } catch (const Stopped& stopped) {
    report.fail(stopped);
    interruption.end_process();
  } catch (const std::bad_alloc&) {
    report.fail(Failure("allocating buffers", "", "out of memory"));
  } catch (const std::exception& failure) {
    report.fail(failure);
  }
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace kdapltest

int main(int argc, char** argv) {
  using namespace kdapltest;
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    const int status = run(parse_command(words, read_script));
    if (status != EXIT_SUCCESS || std::ferror(stdout) == 0) return status;
    print_error("cannot write to standard output");
  } catch (const BadInput& mistake) {
    print_error(fmt::format("{} (see kdapltest --help)", mistake.what()));
    return exit_bad_usage;
  } catch (const std::exception& failure) {
    print_error(failure.what());
  }
  return EXIT_FAILURE;
}
