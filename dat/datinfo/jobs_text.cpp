#include <fmt/format.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>
#include <cstdio>
#include <map>
#include <set>

#include "dat/datinfo/jobs.hpp"
#include "dat/datinfo/table.hpp"

namespace datinfo {

namespace {

std::string size_text(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit != 0 && bytes < 9.95 ? 1 : 0, units.at(unit));
}

std::string traffic_text(const JobEndpoint::Traffic& traffic) {
  if (traffic.bytes_per_second) return size_text(*traffic.bytes_per_second) + "/s";
  return size_text(static_cast<double>(traffic.bytes));
}

/// Such as "connected", or "active" for DAT_EP_STATE_ACTIVE_CONNECTION_PENDING.
std::string short_state(const std::string& state) {
  const std::string name = boost::erase_first_copy(state, "DAT_EP_STATE_");
  if (name == "DISCONNECT_PENDING") return "closing";
  return boost::to_lower_copy(name.substr(0, name.find('_')));
}

Row row_of(const JobEndpoint& endpoint) {
  const bool has_peer = !endpoint.transport.empty();
  const bool is_ipv6 = endpoint.peer.find(':') != std::string::npos;
  std::string peer = is_ipv6 ? '[' + endpoint.peer + ']' : endpoint.peer;
  if (endpoint.qualifier != 0) peer += ':' + std::to_string(endpoint.qualifier);
  return {has_peer ? peer : "-",
          has_peer ? endpoint.transport : "-",
          short_state(endpoint.state),
          traffic_text(endpoint.requested),
          traffic_text(endpoint.received),
          fmt::format("{}/{}", endpoint.requests.posted, endpoint.receives.posted),
          endpoint.waits_for == "nothing" ? "-" : endpoint.waits_for};
}

void print_adapter(const JobAdapter& adapter) {
  std::vector<std::string> holdings;
  for (const auto& [type, count] : adapter.objects) {
    if (count != 0) holdings.push_back(fmt::format("{} {}", count, type));
  }
  holdings.push_back(size_text(static_cast<double>(adapter.registered_bytes)) + " registered");
  print_line(
      fmt::format("  IA {} at {}: {}", adapter.name, adapter.address, fmt::join(holdings, ", ")),
      4);
  if (!adapter.listeners.empty()) {
    print_line(fmt::format("  listens on {}", fmt::join(adapter.listeners, ", ")), 4);
  }
  if (adapter.endpoints.empty()) return;
  std::vector<Row> rows{{"PEER", "VIA", "STATE", "OUT", "IN", "POSTED", "WAITS"}};
  for (const JobEndpoint& endpoint : adapter.endpoints) rows.push_back(row_of(endpoint));
  print_table(rows, "  ");
}

void explain(const std::set<std::string>& waits) {
  const std::map<std::string, const char*> meanings{
      {"receive", "a message has arrived, and this process has posted no receive for it"},
      {"credit", "the peer must take more first; if OUT stands still, look at the peer"},
      {"peer", "the peer has yet to carry out a request; see what it waits for"},
      {"peer-host", "the peer's host does not acknowledge data; check the network"},
      {"handshake", "the peer has yet to accept or confirm the connection"}};
  std::puts("\nOUT is this end's sends, writes and reads. IN is messages, not the peer's RDMA.");
  std::puts("POSTED is requests/receives.");
  for (const auto& [wait, meaning] : meanings) {
    if (waits.contains(wait)) print_line(fmt::format("{}: {}.", wait, meaning), 2);
  }
}

}  // namespace

void print_jobs(const std::vector<Job>& jobs) {
  if (jobs.empty())
    std::puts("No process that this user can see in this network namespace has an IA open.");
  std::set<std::string> waits;
  for (const Job& job : jobs) {
    if (&job != &jobs.front()) std::puts("");
    const char* const remark = job.state == Job::State::stopped  ? ": stopped"
                               : job.state == Job::State::silent ? ": does not answer"
                                                                 : "";
    fmt::print("Process {} ({}){}\n", job.pid, job.command, remark);
    for (const JobAdapter& adapter : job.adapters) {
      print_adapter(adapter);
      for (const JobEndpoint& endpoint : adapter.endpoints) waits.insert(endpoint.waits_for);
    }
  }
  if (!waits.empty()) explain(waits);
}

}  // namespace datinfo
