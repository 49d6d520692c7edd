// A site's fabric policy: the DAPL_* variables of OpenFabrics uDAPL, which are read as an IA opens.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace dapl::verbs {

/// How the two ends of a connection learn of each other's queue pair.
enum class Setup : std::uint8_t { rdma_cm, scm };
enum class Fabric : std::uint8_t { infiniband, roce, iwarp };

/// The interface whose address an IA with the scm set-up takes.
inline constexpr const char* scm_interface_variable = "DAPL_SCM_NETDEV";

/// The timers and retry counts have the encodings of ibv_modify_qp.
struct Settings {
  /// An `ack_timer` that leaves the choice to the subnet manager's path record.
  static constexpr std::uint32_t from_path_record = 32;

  /// Reads only the variables that apply to the set-up and the fabric. Throws an Error that names
  /// the first bad one.
  static Settings from_environment(Setup setup, Fabric fabric);
  /// Those variables, each with the value that its member has now.
  std::vector<std::pair<std::string, std::string>> in_force() const;

  Setup setup = Setup::rdma_cm;
  Fabric fabric = Fabric::infiniband;

  std::uint32_t inline_size = 64;
  std::uint32_t max_queue_depth = INT32_MAX;

  std::uint32_t ack_timer = 20, ack_retries = 7;
  std::uint32_t rnr_timer = 12, rnr_retries = 7;

  // The path of an scm connection. With rdma_cm, the kernel works it out.
  std::uint32_t partition_key = 0;  // 0 for the first in the port's table
  std::uint32_t service_level = 0;
  std::uint32_t mtu = 0;  // in bytes; 0 for the port's
  std::uint32_t global_routing = 0, hop_limit = 255, traffic_class = 0;
  /// How long a peer may take over its request, and again over its ready-to-use message.
  std::uint32_t handshake_ms = 30'000;

  // rdma_cm alone.
  std::uint32_t type_of_service = 0;  // 0 for the kernel's default
  std::uint32_t address_timeout_ms = 4000, address_tries = 15;
  std::uint32_t route_timeout_ms = 4000, route_tries = 15;
};

}  // namespace dapl::verbs
