#include "dat/registry/config_parser.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/plain_text.hpp"

namespace dat {

namespace {

struct Field {
  std::string text;
  bool quoted = false;
};

struct Line {
  unsigned number = 0;
  std::vector<Field> fields;
  const char* fault = nullptr;  // why the fields cannot be trusted
};

/// Splits plain text into lines of fields, dropping comments and joining continued lines.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  Line next_line() {
    Line line{.number = line_number_};
    for (skip_blanks(); !at_line_end(); skip_blanks()) {
      if (rest_.front() == '#') {
        skip(rest_.find('\n'));
      } else if (rest_.front() == '"' || rest_.front() == '\'') {
        line.fields.push_back(quoted_field(line));
      } else {
        line.fields.push_back(bare_field(line));
      }
    }
    skip_line_end();
    return line;
  }

 private:
  [[nodiscard]] bool at_line_end() const { return rest_.empty() || rest_.front() == '\n'; }

  /// A backslash with nothing visible after it.
  [[nodiscard]] bool at_continuation() const {
    if (!rest_.starts_with('\\')) return false;
    const std::size_t next = rest_.find_first_not_of(' ', 1);
    return next == std::string_view::npos || rest_[next] == '\n';
  }

  void skip(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  void skip_line_end() {
    skip(rest_.find('\n'));
    skip(1);
    ++line_number_;
  }

  void skip_blanks() {
    for (skip(rest_.find_first_not_of(' ')); at_continuation();
         skip(rest_.find_first_not_of(' '))) {
      skip_line_end();
    }
  }

  char take(Line& line) {
    const char character = rest_.front();
    skip(1);
    if (static_cast<unsigned char>(character) < ' ') line.fault = "it holds a control character";
    return character;
  }

  Field bare_field(Line& line) {
    Field field;
    while (!at_line_end() && rest_.front() != ' ' && !at_continuation()) field.text += take(line);
    if (field.text.find('"') != std::string::npos) line.fault = "a quote stands inside a field";
    return field;
  }

  Field quoted_field(Line& line) {
    const char quote = take(line);
    Field field{.quoted = true};
    while (!at_line_end()) {
      const char character = take(line);
      if (character == quote) return field;
      field.text += character == '\\' && !at_line_end() ? take(line) : character;
    }
    line.fault = "a quote is not closed";
    return field;
  }

  std::string_view rest_;
  unsigned line_number_ = 1;
};

/// Lower case, without hyphens and underscores: "Non-ThreadSafe" is "nonthreadsafe".
std::string folded(std::string_view word) {
  std::string result;
  for (const char character : word) {
    if (character == '-' || character == '_') continue;
    const bool upper = character >= 'A' && character <= 'Z';
    result += upper ? static_cast<char>(character - 'A' + 'a') : character;
  }
  return result;
}

std::optional<std::uint32_t> parse_number(std::string_view text) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::optional<Api> parse_api(std::string_view text) {
  const std::size_t dot = text.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const std::string family = folded(text.substr(0, 1));
  if (family != "u" && family != "k") return std::nullopt;
  const auto major = parse_number(text.substr(1, dot - 1));
  const auto minor = parse_number(text.substr(dot + 1));
  if (!major || !minor) return std::nullopt;
  return Api{static_cast<Api::Family>(family[0]), *major, *minor};
}

/// True for `keyword`, false for it with "non" in front.
std::optional<bool> parse_choice(std::string_view text, const std::string& keyword) {
  const std::string word = folded(text);
  if (word == keyword) return true;
  if (word == "non" + keyword) return false;
  return std::nullopt;
}

/// ID.MAJOR.MINOR. Nothing uses it, but its absence shows that the fields have shifted.
bool is_provider_version(std::string_view text) {
  for (int numbers = 0; numbers < 2; ++numbers) {
    const std::size_t dot = text.rfind('.');
    if (dot == std::string_view::npos || !parse_number(text.substr(dot + 1))) return false;
    text = text.substr(0, dot);
  }
  return true;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  return escaped(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

std::string trimmed(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return {};
  return text.substr(first, text.find_last_not_of(' ') - first + 1);
}

enum Column : std::size_t {
  name,
  api,
  thread_safety,
  default_choice,
  library,
  provider_version,
  instance_data,
  platform_data,  // optional
  column_count,
};

/// Fills `entry`, or returns why the line is not one.
std::optional<std::string> read_entry(const Line& line, Entry& entry) {
  if (line.fault != nullptr) return line.fault;
  const std::vector<Field>& fields = line.fields;
  const auto text = [&](Column column) {
    return column < fields.size() ? trimmed(fields[column].text) : std::string();
  };
  const auto expected = [&](Column column, const char* what) {
    const std::string found =
        column < fields.size() ? '"' + excerpt(text(column)) + '"' : "missing";
    return "field " + std::to_string(column + 1) + " is " + found + "; expected " + what;
  };

  const auto version = parse_api(text(api));
  const auto thread_safe = parse_choice(text(thread_safety), "threadsafe");
  const auto is_default = parse_choice(text(default_choice), "default");
  if (text(name).empty() || text(name).size() >= DAT_NAME_MAX_LENGTH) {
    return expected(name, "a name of 1 to 255 bytes");
  }
  if (!version) return expected(api, "an API version such as u2.0, u1.2 or k2.0");
  if (!thread_safe) return expected(thread_safety, "threadsafe or nonthreadsafe");
  if (!is_default) return expected(default_choice, "default or nondefault");
  if (text(library).empty()) return expected(library, "a library such as libdapl-tcp.so.2");
  if (!is_provider_version(text(provider_version))) {
    return expected(provider_version, "a provider version such as dapl.2.0");
  }
  if (fields.size() <= instance_data) {
    return expected(instance_data, R"(instance data such as "eth0 0", or "")");
  }
  // A port outside the quotes would pass for platform data, and the wrong port would open.
  if (fields.size() > platform_data && !fields[platform_data].quoted &&
      parse_number(text(platform_data))) {
    return "the instance data needs quotes: write \"" + excerpt(text(instance_data)) + ' ' +
           excerpt(text(platform_data)) + '"';
  }
  if (fields.size() > column_count) {
    return "it has " + std::to_string(fields.size()) +
           " fields, not 8; quote a field that holds blanks, and start a comment with #";
  }
  entry = {text(name),          *version,   *thread_safe, *is_default, text(library),
           text(instance_data), line.number};
  return std::nullopt;
}

bool is_prose(const Line& line) {
  return std::ranges::none_of(line.fields, [](const Field& field) {
    return parse_api(field.text) || parse_choice(field.text, "threadsafe") ||
           field.text.find(".so") != std::string::npos;
  });
}

}  // namespace

ParsedConfig parse_config(std::string_view bytes) {
  const std::string text = plain_text(bytes);
  ParsedConfig config;
  for (Scanner scanner(text); !scanner.done();) {
    const Line line = scanner.next_line();
    if (line.fields.empty()) continue;
    Entry entry;
    if (auto cause = read_entry(line, entry)) {
      config.skipped.push_back(
          {line.number, line.fields[name].text, *std::move(cause), is_prose(line)});
    } else {
      config.entries.push_back(std::move(entry));
    }
  }
  return config;
}

}  // namespace dat
