#include "providers/verbs/settings.hpp"

#include <array>
#include <bit>
#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "dapl/provider/error.hpp"

namespace dapl::verbs {
namespace {

enum class Scope : std::uint8_t { all, not_iwarp, scm, rdma_cm };

struct Variable {
  const char* name;
  std::uint32_t Settings::*member;
  std::uint32_t least, most;
  Scope scope;
};

constexpr auto variables = std::to_array<Variable>({
    {"DAPL_MAX_INLINE", &Settings::inline_size, 0, 65535, Scope::all},
    {"DAPL_WR_MAX", &Settings::max_queue_depth, 1, INT32_MAX, Scope::all},
    {"DAPL_ACK_TIMER", &Settings::ack_timer, 0, 31, Scope::not_iwarp},
    {"DAPL_ACK_RETRY", &Settings::ack_retries, 0, 7, Scope::not_iwarp},
    {"DAPL_RNR_TIMER", &Settings::rnr_timer, 0, 31, Scope::not_iwarp},
    {"DAPL_RNR_RETRY", &Settings::rnr_retries, 0, 7, Scope::not_iwarp},
    {"DAPL_IB_PKEY", &Settings::partition_key, 0, 0xffff, Scope::scm},
    {"DAPL_IB_SL", &Settings::service_level, 0, 15, Scope::scm},
    {"DAPL_IB_MTU", &Settings::mtu, 256, 4096, Scope::scm},
    {"DAPL_GLOBAL_ROUTING", &Settings::global_routing, 0, 1, Scope::scm},
    {"DAPL_HOP_LIMIT", &Settings::hop_limit, 0, 255, Scope::scm},
    {"DAPL_TCLASS", &Settings::traffic_class, 0, 255, Scope::scm},
    {"DAPL_SCM_HANDSHAKE_MS", &Settings::handshake_ms, 10, 3'600'000, Scope::scm},
    {"DAPL_CM_TOS", &Settings::type_of_service, 0, 255, Scope::rdma_cm},
    {"DAPL_CM_ARP_TIMEOUT_MS", &Settings::address_timeout_ms, 1, INT32_MAX, Scope::rdma_cm},
    {"DAPL_CM_ARP_RETRY_COUNT", &Settings::address_tries, 1, INT32_MAX, Scope::rdma_cm},
    {"DAPL_CM_ROUTE_TIMEOUT_MS", &Settings::route_timeout_ms, 1, INT32_MAX, Scope::rdma_cm},
    {"DAPL_CM_ROUTE_RETRY_COUNT", &Settings::route_tries, 1, INT32_MAX, Scope::rdma_cm},
});

bool applies(const Variable& variable, const Settings& settings) {
  switch (variable.scope) {
    case Scope::not_iwarp: return settings.fabric != Fabric::iwarp;
    case Scope::scm: return settings.setup == Setup::scm;
    case Scope::rdma_cm: return settings.setup == Setup::rdma_cm;
    case Scope::all: break;
  }
  return true;
}

std::uint32_t parse(const Variable& variable, const char* text) {
  char* end = nullptr;
  // Base 0, as OpenFabrics has it: 0x begins a hexadecimal number and 0 an octal one.
  const unsigned long long value = std::strtoull(text, &end, 0);
  const bool is_mtu = variable.member == &Settings::mtu;
  if (std::isdigit(static_cast<unsigned char>(*text)) == 0 || *end != '\0' ||
      value < variable.least || value > variable.most || (is_mtu && !std::has_single_bit(value))) {
    throw Error(dat::error(DAT_INVALID_PARAMETER), "%s is \"%s\"; give a %s from %u to %u",
                variable.name, dat::escaped(text).c_str(), is_mtu ? "power of two" : "number",
                variable.least, variable.most);
  }
  return static_cast<std::uint32_t>(value);
}

}  // namespace

Settings Settings::from_environment(Setup setup, Fabric fabric) {
  Settings settings{setup, fabric};
  if (setup == Setup::scm) {
    settings.inline_size = 200;
  } else {
    // RoCE has no subnet manager, and the kernel's guess changed from 19 in Linux 6.1 to 17, with
    // which an outage of 4 s breaks a connection.
    settings.ack_timer = fabric == Fabric::roce ? 19 : from_path_record;
  }
  for (const Variable& variable : variables) {
    const char* text = applies(variable, settings) ? secure_getenv(variable.name) : nullptr;
    if (text != nullptr && *text != '\0') settings.*variable.member = parse(variable, text);
  }
  // Ethernet has no LIDs, so every RoCE packet needs a routing header.
  if (fabric == Fabric::roce) settings.global_routing = 1;
  return settings;
}

std::vector<std::pair<std::string, std::string>> Settings::in_force() const {
  std::vector<std::pair<std::string, std::string>> values;
  for (const Variable& variable : variables) {
    if (!applies(variable, *this)) continue;
    const std::uint32_t value = this->*variable.member;
    std::array<char, 16> text{};
    std::snprintf(text.data(), text.size(),
                  variable.member == &Settings::partition_key ? "%#x" : "%u", value);
    const bool is_left_open = variable.member == &Settings::ack_timer && value == from_path_record;
    values.emplace_back(variable.name, is_left_open ? "from the path record" : text.data());
  }
  return values;
}

}  // namespace dapl::verbs
