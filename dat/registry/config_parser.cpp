#include "dat/registry/config_parser.hpp"

#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/config_tokenizer.hpp"
#include "dat/registry/library.hpp"

namespace dat {

namespace {

/// The encoding of a file that is plainly not UTF-8, as iconv names it, or else null. UTF-16 and
/// UTF-32 start with a byte order mark, or with an ASCII character that zero bytes fill out.
const char* wide_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.size() < 4) return nullptr;
  if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return "UTF-16";
  if (bytes[1] == 0 && bytes[2] == 0) return bytes[0] == 0 ? "UTF-32BE" : "UTF-32LE";
  if (bytes[1] == 0 && bytes[3] == 0) return "UTF-16LE";
  return bytes[0] == 0 && bytes[2] == 0 ? "UTF-16BE" : nullptr;
}

bool is_utf8(std::string text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return true;
  std::wstring wide(text.size(), L'\0');
  char* in = text.data();
  char* out = reinterpret_cast<char*>(wide.data());
  std::size_t in_left = text.size();
  std::size_t out_left = wide.size() * sizeof(wchar_t);
  iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw std::bad_alloc();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  return in_left == 0;
}

std::string conversion_advice(const std::string& encoding) {
  return "convert the file with \"iconv -f " + encoding + " -t UTF-8\"";
}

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

/// A quoted field may hold any bytes, as a path may.
bool is_misencoded(const Line& line) {
  return std::ranges::any_of(
      line.fields, [](const Field& field) { return !field.quoted && !is_utf8(field.text); });
}

/// Fills `entry`, or returns why the line is not one.
std::optional<std::string> read_entry(const Line& line, Entry& entry) {
  const std::vector<Field>& fields = line.fields;
  if (is_misencoded(line)) return "it is not UTF-8; " + conversion_advice("WINDOWS-1252");
  if (line.fault != nullptr) return line.fault;
  const auto text = [&](Column column) {
    return column < fields.size() ? fields[column].text : std::string();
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
  if (entry.library.ends_with(verbs_library) && text(platform_data) == "scm") entry.select_scm();
  return std::nullopt;
}

bool is_prose(const Line& line) {
  return std::ranges::none_of(line.fields, [](const Field& field) {
    return parse_api(field.text) || parse_choice(field.text, "threadsafe") ||
           field.text.find(".so") != std::string::npos;
  });
}

SkippedLine::Kind kind_of_skipped(const Line& line) {
  using enum SkippedLine::Kind;
  if (is_prose(line)) return prose;
  return is_misencoded(line) ? misencoded : malformed;
}

}  // namespace

ParsedConfig parse_config(std::string_view bytes) {
  ParsedConfig config;
  if (const char* encoding = wide_encoding(bytes)) {
    config.refusal =
        "it is " + std::string(encoding) + ", not UTF-8; " + conversion_advice(encoding);
    config.misencoded = true;
    return config;
  }
  for (Tokenizer tokenizer(bytes); !tokenizer.done();) {
    const Line line = tokenizer.next_line();
    if (line.fields.empty()) continue;
    Entry entry;
    if (auto cause = read_entry(line, entry)) {
      config.skipped.push_back(
          {line.number, line.fields[name].text, *std::move(cause), kind_of_skipped(line)});
    } else {
      config.entries.push_back(std::move(entry));
    }
  }
  return config;
}

}  // namespace dat
