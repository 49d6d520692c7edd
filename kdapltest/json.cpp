#include "kdapltest/json.hpp"

#include <cmath>

namespace kdapltest {
namespace {

std::string json_string(std::string_view content) {
  return text("\"", escaped(content, "\\u00", "\"\\"), "\"");
}

}  // namespace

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
