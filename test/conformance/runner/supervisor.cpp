#include "test/conformance/runner/supervisor.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "test/support/child.hpp"

namespace conformance {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::duration_cast;
using std::chrono::milliseconds;
using support::Channel;
using support::Child;

/// What a worker tells the supervisor.
struct Message {
  enum class Kind { started, failure, skip, ended } kind{};
  std::array<char, 2048> text{};
};

/// A failure's text without GoogleTest's boilerplate.
std::string plain(std::string text) {
  for (const std::string_view noise :
       {"C++ exception with description \"", "\" thrown in the test body.", "Google Test trace:\n",
        "../test/conformance/"}) {
    for (auto at = text.find(noise); at != std::string::npos; at = text.find(noise, at))
      text.erase(at, noise.size());
  }
  return text;
}

class Forwarder : public testing::EmptyTestEventListener {
 public:
  explicit Forwarder(const Channel& channel) : channel_(channel) {}

  void OnTestStart(const testing::TestInfo& test) override {
    tell(Message::Kind::started, std::string(test.test_suite_name()) + "." + test.name());
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (part.skipped()) tell(Message::Kind::skip, part.message());
    if (part.failed()) tell(Message::Kind::failure, plain(place_of(part) + part.message()));
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override { tell(Message::Kind::ended, ""); }

 private:
  static std::string place_of(const testing::TestPartResult& part) {
    if (part.file_name() == nullptr) return "";
    return std::string(part.file_name()) + ":" + std::to_string(part.line_number()) + ": ";
  }

  void tell(Message::Kind kind, const std::string& text) {
    Message message{.kind = kind};
    text.copy(message.text.data(), message.text.size() - 1);
    channel_.send(message);
  }

  const Channel& channel_;
};

void work(const Selection& selection, const Channel& channel) {
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Forwarder(channel));
  run_here(selection);
}

/// One worker process, from its start to its end.
class Shift {
 public:
  Shift(Selection& selection, Report& report)
      : selection_(selection),
        report_(report),
        worker_([&selection](const Channel& channel) { work(selection, channel); }) {}

  /// True if the worker ended in a test, so that others may be left.
  bool follow() {
    while (const auto message = next_message()) take(*message);
    const std::string fate = worker_fate();
    if (current_) {
      fail(fate.empty() ? "the process exited in the middle of the test" : fate);
      finish();
      return true;
    }
    // Exit handlers, and a sanitizer's findings, come after the last test.
    if (!fate.empty()) report_.add({"Process.Exits", Verdict::failed, fate});
    return false;
  }

 private:
  /// A test's own waits give up first, and say more.
  static milliseconds hang_limit() { return duration_cast<milliseconds>(4 * support::patience()); }

  std::optional<Message> next_message() {
    pollfd readable{.fd = worker_.channel().fd(), .events = POLLIN};
    hung_ = TEMP_FAILURE_RETRY(poll(&readable, 1, static_cast<int>(hang_limit().count()))) == 0;
    if (hung_) return std::nullopt;
    try {
      return worker_.channel().receive<Message>();
    } catch (const support::Failure&) {
      return std::nullopt;
    }
  }

  void take(const Message& message) {
    const std::string text = message.text.data();
    if (message.kind == Message::Kind::started) {
      current_ = Result{.test = text};
      start_ = Clock::now();
    }
    if (!current_) return;
    if (message.kind == Message::Kind::failure) fail(text);
    if (message.kind == Message::Kind::ended) finish();
    if (message.kind == Message::Kind::skip && current_->verdict == Verdict::passed) {
      current_->verdict = Verdict::skipped;
      current_->explanation = text + "\n";
    }
  }

  void fail(const std::string& explanation) {
    constexpr std::size_t enough = 4096;
    current_->verdict = Verdict::failed;
    if (current_->explanation.size() < enough) current_->explanation += explanation + "\n";
  }

  void finish() {
    current_->time = duration_cast<milliseconds>(Clock::now() - start_);
    selection_.leave_out(current_->test);
    report_.add(*current_);
    current_.reset();
  }

  /// Empty if it exited with success.
  std::string worker_fate() {
    if (hung_) return "the process hung for " + std::to_string(hang_limit().count() / 1000) + " s";
    try {
      const int status = worker_.wait();
      if (WIFSIGNALED(status))
        return std::string("the process died: ") + strsignal(WTERMSIG(status));
      if (status == 0) return "";
      return "the process exited with status " + std::to_string(WEXITSTATUS(status));
    } catch (const support::Failure&) {
      return "the process hung while exiting";
    }
  }

  Selection& selection_;
  Report& report_;
  Child worker_;
  std::optional<Result> current_;
  Clock::time_point start_;
  bool hung_ = false;
};

}  // namespace

void supervise(Selection selection, Report& report) {
  while (Shift(selection, report).follow()) {
  }
}

bool run_here(const Selection& selection) {
  GTEST_FLAG_SET(filter, selection.only + "-" + selection.except);
  return RUN_ALL_TESTS() == 0;
}

}  // namespace conformance
