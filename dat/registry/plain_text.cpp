#include "dat/registry/plain_text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace dat {

namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  std::size_t unit_size;
  std::endian order;
};

char32_t unit_at(std::string_view bytes, std::size_t offset, WideEncoding encoding) {
  char32_t unit = 0;
  for (std::size_t i = 0; i < encoding.unit_size; ++i) {
    const std::size_t index = encoding.order == std::endian::big ? i : encoding.unit_size - 1 - i;
    unit = unit << 8 | static_cast<unsigned char>(bytes[offset + index]);
  }
  return unit;
}

/// A wide file starts with a byte order mark, or else with two ASCII characters.
std::optional<WideEncoding> wide_encoding(std::string_view bytes) {
  for (const std::size_t unit_size : {4, 2}) {
    for (const std::endian order : {std::endian::little, std::endian::big}) {
      const WideEncoding encoding{unit_size, order};
      const auto ascii_at = [&](std::size_t offset) {
        if (bytes.size() < offset + unit_size) return false;
        const char32_t unit = unit_at(bytes, offset, encoding);
        return unit != 0 && unit < 0x80;
      };
      const bool marked = bytes.size() >= unit_size && unit_at(bytes, 0, encoding) == 0xfeff;
      if (marked || (ascii_at(0) && ascii_at(unit_size))) return encoding;
    }
  }
  return std::nullopt;
}

void append_utf8(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  if (character > 0x10ffff) character = 0xfffd;
  int trailing = 1;
  if (character >= 0x800) ++trailing;
  if (character >= 0x10000) ++trailing;
  text += static_cast<char>(0xff80 >> trailing | character >> 6 * trailing);
  while (trailing-- > 0) text += static_cast<char>(0x80 | (character >> 6 * trailing & 0x3f));
}

std::string to_utf8(std::string_view bytes, WideEncoding encoding) {
  std::string text;
  const std::size_t step = encoding.unit_size;
  for (std::size_t offset = 0; offset + step <= bytes.size(); offset += step) {
    char32_t character = unit_at(bytes, offset, encoding);
    if (character >> 10 == 0xd800 >> 10 && offset + 2 * step <= bytes.size()) {
      const char32_t low = unit_at(bytes, offset + step, encoding);
      if (low >> 10 == 0xdc00 >> 10) {
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
        offset += step;
      }
    }
    append_utf8(text, character);
  }
  return text;
}

/// The bytes of the first character: a whole UTF-8 sequence, CR LF, or else one byte.
std::string_view first_character(std::string_view text) {
  if (text.starts_with("\r\n")) return text.substr(0, 2);
  const auto length =
      static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(text.front())));
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  const bool whole = length >= 2 && length <= 4 && length <= text.size() &&
                     std::ranges::all_of(text.substr(1, length - 1), continues);
  return text.substr(0, whole ? length : 1);
}

std::string_view plain_character(std::string_view character) {
  // The single bytes above 0x7f are Windows-1252.
  static constexpr std::array line_ends{"\r\n"sv, "\r"sv, "\u0085"sv, "\u2028"sv, "\u2029"sv};
  static constexpr std::array blanks{"\t"sv,     "\v"sv,     "\f"sv,     "\x1a"sv,   "\xa0"sv,
                                     "\u00a0"sv, "\u2002"sv, "\u2003"sv, "\u2007"sv, "\u2009"sv,
                                     "\u200a"sv, "\u202f"sv, "\u3000"sv};
  static constexpr std::array invisible{"\ufeff"sv, "\u00ad"sv, "\u200b"sv,
                                        "\u200e"sv, "\u200f"sv, "\u2060"sv};
  static constexpr std::array double_quotes{"\x84"sv,   "\x93"sv,   "\x94"sv,   "\u201c"sv,
                                            "\u201d"sv, "\u201e"sv, "\u00ab"sv, "\u00bb"sv};
  static constexpr std::array single_quotes{"\x91"sv, "\x92"sv, "\u2018"sv, "\u2019"sv};
  static constexpr std::array hyphens{"\x96"sv, "\u2010"sv, "\u2011"sv, "\u2013"sv, "\u2212"sv};

  if (character.size() == 1 && character[0] >= ' ' && character[0] <= '~') return character;
  const auto among = [&](const auto& set) { return std::ranges::count(set, character) != 0; };
  if (among(line_ends)) return "\n";
  if (among(blanks)) return " ";
  if (among(invisible)) return "";
  if (among(double_quotes)) return "\"";
  if (among(single_quotes)) return "'";
  if (among(hyphens)) return "-";
  return character;
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  std::string transcoded;
  if (const auto encoding = wide_encoding(bytes)) {
    transcoded = to_utf8(bytes, *encoding);
    bytes = transcoded;
  }
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::string_view character = first_character(bytes);
    text += plain_character(character);
    bytes.remove_prefix(character.size());
  }
  return text;
}

}  // namespace dat
