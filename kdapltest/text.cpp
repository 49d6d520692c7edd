#include "kdapltest/text.hpp"

#include <array>
#include <cmath>
#include <cstdio>

namespace kdapltest {
namespace {

/// Replaces each byte outside printable ASCII with `prefix` and two hexadecimal digits, and puts a
/// backslash before each of `special`.
std::string escaped(std::string_view content, std::string_view prefix, std::string_view special) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (const char character : content) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte > '~') {
      result += prefix;
      result += {digits[byte / 16], digits[byte % 16]};
      continue;
    }
    if (special.find(character) != std::string_view::npos) result += '\\';
    result += character;
  }
  return result;
}

std::string json_string(std::string_view content) {
  return text("\"", escaped(content, "\\u00", "\"\\"), "\"");
}

}  // namespace

std::string fixed(double value, int decimals) {
  std::array<char, 64> digits{};
  (void)std::snprintf(digits.data(), digits.size(), "%.*f", decimals, value);
  return digits.data();
}

std::string right_aligned(std::string_view content, size_t width) {
  return text(std::string(width > content.size() ? width - content.size() : 0, ' '), content);
}

std::string size_text(uint64_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB"};
  size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return text(bytes, units[unit]);
}

std::string printable(std::string_view untrusted) { return escaped(untrusted, "\\x", ""); }

Json& Json::string(std::string_view name, std::string_view value) {
  return field(name, json_string(value));
}

Json& Json::integer(std::string_view name, uint64_t value) { return field(name, text(value)); }

Json& Json::number(std::string_view name, double value) {
  return field(name, std::isfinite(value) ? fixed(value, 6) : "null");
}

Json& Json::boolean(std::string_view name, bool value) {
  return field(name, value ? "true" : "false");
}

Json& Json::object(std::string_view name, const Json& value) { return field(name, value.str()); }

Json& Json::element(std::string_view name, const Json& value) {
  if (name != last_name_) return field(name, text("[", value.str(), "]"));
  fields_.insert(fields_.size() - 1, text(", ", value.str()));
  return *this;
}

Json& Json::field(std::string_view name, std::string_view encoded) {
  fields_ += text(fields_.empty() ? "" : ", ", json_string(name), ": ", encoded);
  last_name_ = name;
  return *this;
}

}  // namespace kdapltest
