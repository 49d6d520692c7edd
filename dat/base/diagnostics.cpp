#include "dat/base/diagnostics.hpp"

#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>

#include "dat/base/cancel_state.hpp"
#include "dat/base/log_sink.hpp"

namespace dat {

std::atomic<std::uint32_t> logged_topics;

namespace {

constexpr std::string_view line_prefix = "dapl: ";
using Sentence = std::array<char, 1024>;

constinit thread_local Sentence last_sentence{};

/// When a host dies, each process loses many connections at once, and a few lines tell the story.
class RateLimit {
 public:
  /// Empty if this line is one too many. Otherwise, how many were since the last that was not.
  std::optional<unsigned> admit() noexcept {
    const auto now = std::chrono::steady_clock::now();
    if (now >= period_end_) {
      period_end_ = now + period;
      lines_ = 0;
    }
    if (lines_++ < lines_per_period) return std::exchange(left_out_, 0);
    ++left_out_;
    return std::nullopt;
  }

 private:
  static constexpr unsigned lines_per_period = 5;
  static constexpr std::chrono::seconds period{10};

  std::chrono::steady_clock::time_point period_end_;
  unsigned lines_ = 0, left_out_ = 0;
};

/// The lock is held while a line is written, so a callback that has been replaced is not running.
struct Sink {
  std::mutex mutex;
  DAPPLE_LOG_FUNC callback = nullptr;
  void* context = nullptr;
  /// The user or the program has asked for no topic at all.
  bool silenced = false;
  RateLimit failures;
};
constinit Sink sink;

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;
  ~KeptErrno() { errno = value_; }

 private:
  int value_ = errno;
};

[[gnu::format(printf, 1, 0)]] Sentence format_sentence(const char* format, va_list arguments) {
  Sentence sentence;
  const int length = std::vsnprintf(sentence.data(), sentence.size(), format, arguments);
  if (length < 0) {
    sentence[0] = '\0';
  } else if (static_cast<std::size_t>(length) >= sentence.size()) {
    std::fill_n(sentence.end() - 4, 3, '.');
  }
  return sentence;
}

[[gnu::format(printf, 1, 2)]] Sentence sentence_of(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const Sentence sentence = format_sentence(format, arguments);
  va_end(arguments);
  return sentence;
}

void emit(Topic topic, std::string_view sentence) {
  std::array<char, line_prefix.size() + sizeof(Sentence)> line;
  char* end = std::copy(line_prefix.begin(), line_prefix.end(), line.data());
  end = std::copy(sentence.begin(), sentence.end(), end);

  const CancelState no_cancel;
  const std::lock_guard lock(sink.mutex);
  if (sink.callback != nullptr) {
    *end = '\0';
    sink.callback(sink.context, static_cast<DAT_UINT32>(topic), line.data());
    return;
  }
  // One write keeps the lines of several processes whole, and needs no stdio lock.
  *end++ = '\n';
  while (write(STDERR_FILENO, line.data(), end - line.data()) < 0 && errno == EINTR) {
  }
}

[[gnu::constructor]] void read_log_settings() {
  std::uint32_t topics = 0;
  for (const char* variable : {"DAT_DBG_TYPE", "DAPL_DBG_TYPE"}) {
    const char* setting = secure_getenv(variable);
    if (setting == nullptr) continue;
    if (const auto parsed = parse_topics(setting)) {
      topics |= *parsed;
      sink.silenced |= *parsed == 0 && *setting != '\0';
    } else {
      // Whoever set the variable asked for output, so this is not gated on a topic.
      Sentence sentence;
      std::snprintf(sentence.data(), sentence.size(),
                    "%s is ignored: give a mask such as 0x3b, or a list of error, warning, "
                    "connection, endpoint, setup and all",
                    variable);
      emit(Topic::warning, sentence.data());
    }
  }
  logged_topics.store(topics, std::memory_order_relaxed);
  // Other threads log while they hold locks that fork handlers take, so taking this one before the
  // fork could invert their order. The child starts with a fresh one instead.
  pthread_atfork(nullptr, nullptr, [] {
    new (&sink.mutex) std::mutex;
    sink.failures = {};
  });
}

std::optional<std::uint32_t> parse_topic(std::string_view word) {
  constexpr std::array<std::pair<std::string_view, std::uint32_t>, 6> topics{{
      {"error", DAPPLE_LOG_ERROR},
      {"warning", DAPPLE_LOG_WARNING},
      {"connection", DAPPLE_LOG_CONNECTION},
      {"endpoint", DAPPLE_LOG_ENDPOINT},
      {"setup", DAPPLE_LOG_SETUP},
      {"all", ~std::uint32_t{0}},
  }};
  for (const auto& [name, bits] : topics) {
    if (word.size() == name.size() && strncasecmp(word.data(), name.data(), name.size()) == 0) {
      return bits;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::uint32_t> parse_topics(const char* setting) noexcept {
  const KeptErrno kept;
  char* end = nullptr;
  const auto mask = static_cast<std::uint32_t>(std::strtoull(setting, &end, 0));
  if (*end == '\0') return mask;

  std::uint32_t topics = 0;
  for (std::string_view rest = setting; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(", "));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (word.empty()) continue;
    const auto topic = parse_topic(word);
    if (!topic) return std::nullopt;
    topics |= *topic;
  }
  return topics;
}

void set_log(std::uint32_t topics, DAPPLE_LOG_FUNC callback, void* context) noexcept {
  const std::lock_guard lock(sink.mutex);
  sink.callback = callback;
  sink.context = context;
  sink.silenced = topics == 0;
  logged_topics.store(topics, std::memory_order_relaxed);
}

void log(Topic topic, const char* format, ...) noexcept {
  if (!logging(topic)) return;
  const KeptErrno kept;
  va_list arguments;
  va_start(arguments, format);
  const Sentence sentence = format_sentence(format, arguments);
  va_end(arguments);
  emit(topic, sentence.data());
}

void announce_failure(const char* format, ...) noexcept {
  const KeptErrno kept;
  std::optional<unsigned> left_out = 0;
  if (!logging(Topic::error)) {
    const std::lock_guard lock(sink.mutex);
    left_out = sink.silenced || sink.callback != nullptr ? std::nullopt : sink.failures.admit();
  }
  if (!left_out) return;
  va_list arguments;
  va_start(arguments, format);
  const Sentence cause = format_sentence(format, arguments);
  va_end(arguments);
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  const Sentence line = *left_out == 0
                            ? sentence_of("%s[%d]: %s", host.data(), getpid(), cause.data())
                            : sentence_of("%s[%d]: %s; %u earlier failures were not shown",
                                          host.data(), getpid(), cause.data(), *left_out);
  emit(Topic::error, line.data());
}

DAT_RETURN fail(DAT_RETURN code, const char* format, ...) noexcept {
  const KeptErrno kept;
  va_list arguments;
  va_start(arguments, format);
  // Formatted aside, since an argument may be last_failure() itself.
  const Sentence sentence = format_sentence(format, arguments);
  va_end(arguments);
  set_last_failure(sentence.data());
  if (logging(Topic::error)) emit(Topic::error, sentence.data());
  return code;
}

void set_last_failure(std::string_view sentence) noexcept {
  const std::size_t length = std::min(sentence.size(), last_sentence.size() - 1);
  if (length != 0) std::memmove(last_sentence.data(), sentence.data(), length);
  last_sentence[length] = '\0';
}

const char* last_failure() noexcept { return last_sentence.data(); }

std::string escaped(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  result.reserve(text.size());
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte == '\\') {
      result += "\\\\";
    } else if (byte >= ' ' && byte <= '~') {
      result += character;
    } else {
      result += {'\\', 'x', digits[byte >> 4], digits[byte & 0xf]};
    }
  }
  return result;
}

}  // namespace dat
