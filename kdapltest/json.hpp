// What --json prints with.
#pragma once

#include <exception>
#include <nlohmann/json.hpp>

#include "kdapltest/console.hpp"
#include "kdapltest/failure.hpp"

namespace kdapltest {

using Json = nlohmann::ordered_json;

/// On one line, in ASCII. Bytes that are not UTF-8 become U+FFFD.
inline void print_json(const Json& value) {
  print(value.dump(-1, ' ', true, Json::error_handler_t::replace));
}

/// The call, the code and the cause, as far as `error` has them.
inline Json json_of(const std::exception& error) {
  const auto* failure = dynamic_cast<const Failure*>(&error);
  if (failure == nullptr) return {{"cause", error.what()}};
  Json json{{"call", failure->call()}};
  if (!failure->code().empty()) json["code"] = failure->code();
  json["cause"] = failure->cause();
  return json;
}

}  // namespace kdapltest
