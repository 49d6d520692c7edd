#include "kdapltest/text.hpp"

#include <array>
#include <cstdio>

namespace kdapltest {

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

std::string quoted(std::string_view word) {
  constexpr size_t shown = 60;
  return text("\"", printable(word.substr(0, shown)), word.size() > shown ? "...\"" : "\"");
}

}  // namespace kdapltest
