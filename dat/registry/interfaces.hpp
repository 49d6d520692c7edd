// This host's network interfaces at this moment, and the one ranking of them and their addresses.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"

namespace dat {

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

/// How much use an address is to a peer on another host, best first. IPv4 comes before IPv6 because
/// consumers pass on only the first 16 bytes of an address.
enum class AddressRank { ipv4, ipv6, link_local_ipv4, link_local_ipv6, loopback };
DAPPLE_EXPORT AddressRank rank_of(const sockaddr& address);

struct Interface {
  /// Whether the link works, and has an address that a peer can use without naming a scope.
  [[nodiscard]] bool is_usable() const {
    return has_carrier && !addresses.empty() &&
           rank_of(addresses.front().any) < AddressRank::link_local_ipv6;
  }

  std::string name;
  bool loopback = false;
  bool up = false;  // as "ip link set NAME up" makes it
  bool has_carrier = false;
  std::vector<SocketAddress> addresses;  // best first
};

/// Whether a container runtime or a hypervisor made the interface for its guests. Such an interface
/// often has the same address on every host, and has no carrier while no guest runs.
DAPPLE_EXPORT bool is_for_guests(std::string_view name);

/// In the kernel's order. Empty where a sandbox forbids netlink sockets.
DAPPLE_EXPORT std::vector<Interface> network_interfaces();

/// The same, with those that are most likely to reach other hosts first.
DAPPLE_EXPORT std::vector<Interface> ranked_interfaces();

/// The first of those, unless it leads nowhere but to this host and its containers.
DAPPLE_EXPORT std::optional<Interface> external_interface();

}  // namespace dat
