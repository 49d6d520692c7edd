// What --json prints with.
#pragma once

#include "kdapltest/text.hpp"

namespace kdapltest {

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
