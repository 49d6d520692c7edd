#include "kdapltest/console.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>

#include "kdapltest/clock.hpp"

namespace kdapltest {
namespace {

constexpr std::string_view erase_line = "\r\033[K";

/// A failed write leaves the stream's error flag set, and main looks at that.
void write_to(std::FILE* stream, std::string_view content) {
  (void)std::fwrite(content.data(), 1, content.size(), stream);
  (void)std::fflush(stream);
}

void show_progress(const std::stop_token& stop, uint64_t total,
                   const std::function<uint64_t()>& done) {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  bool shown = false;
  const auto stopped = [&stop] { return stop.stop_requested(); };
  while (!never.wait_for(lock, stop, shown ? 250ms : 1000ms, stopped)) {
    const uint64_t count = done();
    const double elapsed = Seconds(Clock::now() - start).count();
    const double share = static_cast<double>(count) / static_cast<double>(total);
    const std::string left =
        count == 0 ? "" : fmt::format(", about {:.0f} s left", elapsed / share - elapsed);
    write_to(stderr, fmt::format("{}{:.0f}% ({} of {} iterations){}", erase_line, 100 * share,
                                 count, total, left));
    shown = true;
  }
  if (shown) write_to(stderr, erase_line);
}

}  // namespace

void print(std::string_view line) { write_to(stdout, fmt::format("{}\n", line)); }

void print_error(std::string_view line) { write_to(stderr, fmt::format("kdapltest: {}\n", line)); }

ProgressLine::ProgressLine(uint64_t total, std::function<uint64_t()> done) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::jthread(show_progress, total, std::move(done));
}

}  // namespace kdapltest
