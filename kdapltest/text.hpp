// Building the strings that kdapltest prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace kdapltest {

/// Joins strings and integers.
template <typename... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  const auto append = [&result]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      result += std::to_string(part);
    } else {
      result += part;
    }
  };
  (append(parts), ...);
  return result;
}

std::string fixed(double value, int decimals = 2);
std::string right_aligned(std::string_view content, size_t width);

/// "512 B", "64 KiB": the largest unit that keeps the number exact.
std::string size_text(uint64_t bytes);

/// Replaces each byte outside printable ASCII with `prefix` and two hexadecimal digits, and puts a
/// backslash before each of `special`.
std::string escaped(std::string_view content, std::string_view prefix, std::string_view special);

/// Makes a peer's or a file's text safe for a terminal: all but printable ASCII becomes \xNN.
std::string printable(std::string_view untrusted);

/// The start of `word`, printable and in quotes.
std::string quoted(std::string_view word);

}  // namespace kdapltest
