#include "kdapltest/console.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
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

}  // namespace

void print(std::string_view line) { write_to(stdout, fmt::format("{}\n", line)); }

void print_error(std::string_view line) { write_to(stderr, fmt::format("kdapltest: {}\n", line)); }

Ticker::Ticker(std::function<void()> tick)
    : thread_([tick = std::move(tick)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        for (Clock::time_point next = Clock::now();; tick()) {
          next = std::max(next + std::chrono::seconds(1),
                          Clock::now() + std::chrono::milliseconds(100));
          if (stopped.wait_until(lock, stop, next, [&] { return stop.stop_requested(); })) return;
        }
      }) {}

ProgressLine::ProgressLine(uint64_t total, const char* unit, std::function<uint64_t()> done) {
  if (isatty(STDERR_FILENO) == 0) return;
  ticker_.emplace([this, total, unit, done = std::move(done), start = Clock::now()] {
    const uint64_t count = done();
    const double elapsed = Seconds(Clock::now() - start).count();
    const double share = static_cast<double>(count) / static_cast<double>(total);
    const std::string left =
        count == 0 ? "" : fmt::format(", about {:.0f} s left", elapsed / share - elapsed);
    write_to(stderr, fmt::format("{}{:.0f}% ({} of {} {}){}", erase_line, 100 * share, count, total,
                                 unit, left));
    shown_ = true;
  });
}

ProgressLine::~ProgressLine() {
  ticker_.reset();
  if (shown_) write_to(stderr, erase_line);
}

}  // namespace kdapltest
