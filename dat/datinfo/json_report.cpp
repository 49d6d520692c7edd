#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "dat/datinfo/jobs.hpp"
#include "dat/datinfo/report.hpp"
#include "dat/datinfo/session.hpp"

namespace datinfo {

namespace {

using Json = nlohmann::ordered_json;

/// On one line, in ASCII. Bytes that are not UTF-8 become U+FFFD.
void print(const Json& document) {
  std::puts(document.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json or_null(std::optional<std::uint64_t> number) { return number ? Json(*number) : Json(); }

Json json_of(const Adapter& adapter, const dat::ConfigFile& config) {
  Json limits = Json::object();
  for (const auto& [name, value] : adapter.limits) limits[name] = value;
  Json usage = Json::object();
  for (const auto& [resource, in_use, limit] : adapter.usage) {
    usage[resource] = {{"in_use", or_null(in_use)}, {"limit", or_null(limit)}};
  }
  Json attributes = Json::object();
  for (const auto& [name, value] : adapter.attributes) attributes[name] = value;

  const dat::Entry& entry = adapter.entry;
  const std::string source =
      entry.line == 0 ? adapter.source : config.raw_path + ':' + std::to_string(entry.line);
  return {
      {"name", entry.name},
      {"source", or_null(source)},
      {"api", or_null(adapter.api)},
      {"provider", or_null(adapter.provider)},
      {"instance_data", entry.instance_data},
      {"address", or_null(adapter.address)},
      {"link",
       {{"interface", or_null(adapter.link.interface)},
        {"megabits_per_second", or_null(adapter.link.megabits_per_second)},
        {"mtu", or_null(adapter.link.mtu)}}},
      {"state", name_of(adapter.state)},
      {"cause", or_null(adapter.cause)},
      {"code", or_null(adapter.code == DAT_SUCCESS ? "" : code_name(adapter.code))},
      {"limits", limits},
      {"usage", usage},
      {"attributes", attributes},
  };
}

Json json_of(const JobEndpoint::Traffic& traffic, const JobEndpoint::Queue& queue) {
  return {
      {"posted", queue.posted},
      {"depth", queue.depth},
      {"completed", traffic.operations},
      {"bytes", traffic.bytes},
      {"bytes_per_second", traffic.bytes_per_second ? Json(*traffic.bytes_per_second) : Json()}};
}

Json json_of(const JobAdapter& adapter) {
  Json objects = Json::object();
  for (const auto& [type, count] : adapter.objects) objects[type] = count;
  Json endpoints = Json::array();
  for (const JobEndpoint& endpoint : adapter.endpoints) {
    endpoints.push_back({{"handle", endpoint.handle},
                         {"state", endpoint.state},
                         {"transport", or_null(endpoint.transport)},
                         {"peer", or_null(endpoint.peer)},
                         {"qualifier", endpoint.qualifier},
                         {"waits_for", endpoint.waits_for},
                         {"requests", json_of(endpoint.requested, endpoint.requests)},
                         {"receives", json_of(endpoint.received, endpoint.receives)}});
  }
  return {{"name", adapter.name},
          {"provider", adapter.provider},
          {"address", adapter.address},
          {"workers", adapter.workers},
          {"registered_bytes", adapter.registered_bytes},
          {"objects", objects},
          {"listeners", adapter.listeners},
          {"endpoints", endpoints}};
}

}  // namespace

void print_json(const std::vector<Job>& jobs) {
  Json processes = Json::array();
  for (const Job& job : jobs) {
    Json adapters = Json::array();
    for (const JobAdapter& adapter : job.adapters) adapters.push_back(json_of(adapter));
    processes.push_back({{"pid", job.pid},
                         {"command", job.command},
                         {"state", name_of(job.state)},
                         {"adapters", adapters}});
  }
  print({{"processes", processes}});
}

void print_json(const dat::ConfigFile& config, const Offer& offer,
                const std::vector<Adapter>& adapters) {
  Json skipped = Json::array();
  for (const dat::SkippedLine& line : config.skipped) {
    skipped.push_back({{"line", line.line}, {"cause", line.cause}});
  }
  Json list = Json::array();
  for (const Adapter& adapter : adapters) list.push_back(json_of(adapter, config));
  const Json file{
      {"path", config.raw_path}, {"error", or_null(config.refusal)}, {"skipped", skipped}};
  print({{"config", file},
         {"adapters", list},
         {"listed", offer.listed},
         {"variables_without_effect", variables_without_effect(adapters)}});
}

void print_json(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"verdict", name_of(finding.verdict)},
                    {"subject", finding.subject},
                    {"message", finding.message},
                    {"fix", or_null(finding.fix)}});
  }
  print({{"faults", std::ranges::count(findings, Verdict::fault, &Finding::verdict)},
         {"findings", list}});
}

}  // namespace datinfo
