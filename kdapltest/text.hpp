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

/// Makes a peer's or a file's text safe for a terminal: all but printable ASCII becomes \xNN.
std::string printable(std::string_view untrusted);

/// A JSON object, written field by field.
class Json {
 public:
  Json& string(std::string_view name, std::string_view value);
  Json& integer(std::string_view name, uint64_t value);
  Json& number(std::string_view name, double value);
  Json& boolean(std::string_view name, bool value);
  Json& object(std::string_view name, const Json& value);
  /// Adds `value` to the array `name`. Calls for one array must be consecutive.
  Json& element(std::string_view name, const Json& value);

  [[nodiscard]] std::string str() const { return text("{", fields_, "}"); }

 private:
  Json& field(std::string_view name, std::string_view encoded);

  std::string fields_;
  std::string last_name_;
};

}  // namespace kdapltest
