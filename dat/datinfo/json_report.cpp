#include <algorithm>
#include <array>
#include <cstdio>

#include "dat/base/diagnostics.hpp"
#include "dat/datinfo/report.hpp"
#include "dat/datinfo/session.hpp"

namespace datinfo {

namespace {

// Each function returns a finished JSON value.
using Members = std::vector<std::pair<std::string, std::string>>;

std::string string(std::string_view text) {
  std::string json = "\"";
  for (const char character : text) {
    if (character < ' ' || character > '~') {
      std::array<char, sizeof "\\u00ff"> escape{};
      std::snprintf(escape.data(), escape.size(), "\\u%04x", static_cast<unsigned char>(character));
      json += escape.data();
      continue;
    }
    if (character == '"' || character == '\\') json += '\\';
    json += character;
  }
  return json + '"';
}

std::string string_or_null(std::string_view text) { return text.empty() ? "null" : string(text); }

std::string number(std::optional<std::uint64_t> value) {
  return value ? std::to_string(*value) : "null";
}

template <class Items, class Convert>
std::string joined(const Items& items, Convert convert) {
  std::string json;
  for (const auto& item : items) json += (json.empty() ? "" : ", ") + convert(item);
  return json;
}

template <class Items, class Convert>
std::string array(const Items& items, Convert convert) {
  return '[' + joined(items, convert) + ']';
}

std::string object(const Members& members) {
  const auto member = [](const auto& pair) { return string(pair.first) + ": " + pair.second; };
  return '{' + joined(members, member) + '}';
}

std::string adapter_object(const Adapter& adapter) {
  Members limits;
  for (const auto& [name, value] : adapter.limits) limits.emplace_back(name, number(value));
  Members usage;
  for (const auto& [resource, in_use, limit] : adapter.usage) {
    usage.emplace_back(resource, object({{"in_use", number(in_use)}, {"limit", number(limit)}}));
  }
  Members attributes;
  for (const auto& [name, value] : adapter.attributes) attributes.emplace_back(name, string(value));
  return object({
      {"name", string(adapter.name)},
      {"source", string_or_null(adapter.source)},
      {"api", string_or_null(adapter.api)},
      {"provider", string_or_null(adapter.provider)},
      {"instance_data", string(dat::escaped(adapter.entry.instance_data))},
      {"address", string_or_null(adapter.address)},
      {"state", string(name_of(adapter.state))},
      {"cause", string_or_null(adapter.cause)},
      {"code", adapter.code == DAT_SUCCESS ? "null" : string(code_name(adapter.code))},
      {"limits", object(limits)},
      {"usage", object(usage)},
      {"attributes", object(attributes)},
  });
}

std::string skipped_object(const dat::SkippedLine& line) {
  return object({{"line", number(line.line)}, {"cause", string(line.cause)}});
}

std::string finding_object(const Finding& finding) {
  return object({{"verdict", string(name_of(finding.verdict))},
                 {"subject", string(finding.subject)},
                 {"message", string(finding.message)},
                 {"fix", string_or_null(finding.fix)}});
}

}  // namespace

void print_json(const dat::ConfigFile& config, const std::vector<Adapter>& adapters) {
  const std::string file = object({{"path", string(config.path)},
                                   {"error", string_or_null(config.refusal)},
                                   {"skipped", array(config.skipped, skipped_object)}});
  std::puts(object({{"config", file}, {"adapters", array(adapters, adapter_object)}}).c_str());
}

void print_json(const std::vector<Finding>& findings) {
  const auto faults = std::ranges::count(findings, Verdict::fault, &Finding::verdict);
  std::puts(
      object({{"faults", number(faults)}, {"findings", array(findings, finding_object)}}).c_str());
}

}  // namespace datinfo
