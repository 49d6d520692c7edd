#include "dat/registry/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>

#include "dat/registry/exhaustion.hpp"

namespace dat {

namespace {

constexpr unsigned no_route = std::numeric_limits<unsigned>::max();

/// The lowest metric of a default route through each interface that has one.
using DefaultRoutes = std::map<std::string, unsigned>;

DefaultRoutes default_routes() {
  DefaultRoutes routes;
  const auto read_table = [&](const char* path, auto is_default_route) {
    const std::unique_ptr<FILE, int (*)(FILE*)> table(std::fopen(path, "re"), std::fclose);
    if (table == nullptr) return throw_if_exhausted("cannot read the routing table");
    std::array<char, 256> line{};
    while (std::fgets(line.data(), line.size(), table.get()) != nullptr) {
      std::array<char, IFNAMSIZ> name{};
      unsigned metric = 0;
      if (!is_default_route(line.data(), name.data(), &metric)) continue;
      unsigned& lowest = routes.try_emplace(name.data(), metric).first->second;
      lowest = std::min(lowest, metric);
    }
  };
  // Not /proc/net, which shows the network namespace of the main thread.
  read_table("/proc/thread-self/net/route", [](const char* line, char* name, unsigned* metric) {
    unsigned mask = 0;
    return std::sscanf(line, "%15s %*x %*x %*x %*u %*u %u %x", name, metric, &mask) == 3 &&
           mask == 0;
  });
  if (!routes.empty()) return routes;
  read_table(
      "/proc/thread-self/net/ipv6_route", [](const char* line, char* name, unsigned* metric) {
        unsigned prefix = 0;
        return std::sscanf(line, "%*s %x %*s %*x %*s %x %*x %*x %*x %15s", &prefix, metric, name) ==
                   3 &&
               prefix == 0;
      });
  return routes;
}

/// Whether the interface is a bridge, a tunnel or a dummy. It may lead to other hosts, but is less
/// likely to than a network card.
bool is_virtual(const std::string& name) {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&driver);
  const int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (control < 0) return false;
  ioctl(control, SIOCETHTOOL, &request);
  close(control);
  static constexpr std::array<std::string_view, 4> drivers{"bridge", "dummy", "tun", "vxlan"};
  return std::ranges::count(drivers, driver.driver) != 0;
}

/// Lower is more likely to reach other hosts. The fields are in the order of their weight.
struct InterfaceRank {
  bool host_only = true;
  AddressRank address = AddressRank::loopback;
  unsigned default_route_metric = no_route;
  bool is_virtual = false;

  bool operator<(const InterfaceRank& other) const {
    return std::tie(host_only, address, default_route_metric, is_virtual) <
           std::tie(other.host_only, other.address, other.default_route_metric, other.is_virtual);
  }
};

InterfaceRank rank_of(const Interface& interface, const DefaultRoutes& routes) {
  if (interface.loopback || !interface.is_usable()) return {};
  const auto route = routes.find(interface.name);
  const bool is_default = route != routes.end();
  return {.host_only = !is_default && is_for_guests(interface.name),
          .address = dat::rank_of(interface.addresses.front().any),
          .default_route_metric = is_default ? route->second : no_route,
          .is_virtual = is_virtual(interface.name)};
}

std::multimap<InterfaceRank, Interface> interfaces_by_rank() {
  const DefaultRoutes routes = default_routes();
  std::multimap<InterfaceRank, Interface> ranked;
  for (const Interface& each : network_interfaces()) ranked.emplace(rank_of(each, routes), each);
  return ranked;
}

void add_address(Interface& interface, const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return;
  }
  const auto place =
      std::ranges::upper_bound(interface.addresses, dat::rank_of(*address), {},
                               [](const SocketAddress& each) { return dat::rank_of(each.any); });
  std::memcpy(&*interface.addresses.emplace(place), address,
              address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

}  // namespace

AddressRank rank_of(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    const std::uint32_t host = ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr);
    if (host >> 24 == IN_LOOPBACKNET) return AddressRank::loopback;
    return host >> 16 == (169 << 8 | 254) ? AddressRank::link_local_ipv4 : AddressRank::ipv4;
  }
  const in6_addr& host = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  if (IN6_IS_ADDR_LOOPBACK(&host)) return AddressRank::loopback;
  return IN6_IS_ADDR_LINKLOCAL(&host) ? AddressRank::link_local_ipv6 : AddressRank::ipv6;
}

bool is_for_guests(std::string_view name) {
  static constexpr std::array prefixes{"docker", "podman",  "cni",   "virbr",   "lxcbr",
                                       "lxdbr",  "incusbr", "vmnet", "vboxnet", "kube-"};
  // Docker calls a user's network "br-" and 12 hexadecimal digits.
  return (name.starts_with("br-") && name.size() == 15) ||
         std::ranges::any_of(prefixes, [&](const char* each) { return name.starts_with(each); });
}

std::vector<Interface> network_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw_if_exhausted("cannot list the network interfaces");
    return {};
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* record = first; record != nullptr; record = record->ifa_next) {
    auto interface = std::ranges::find(interfaces, record->ifa_name, &Interface::name);
    if (interface == interfaces.end()) {
      const auto has = [&](unsigned flag) { return (record->ifa_flags & flag) != 0; };
      interface = interfaces.insert(
          interface, {record->ifa_name, has(IFF_LOOPBACK), has(IFF_UP), has(IFF_RUNNING)});
    }
    add_address(*interface, record->ifa_addr);
  }
  return interfaces;
}

std::vector<Interface> ranked_interfaces() {
  std::vector<Interface> interfaces;
  for (auto& [rank, interface] : interfaces_by_rank()) interfaces.push_back(std::move(interface));
  return interfaces;
}

std::optional<Interface> external_interface() {
  const auto ranked = interfaces_by_rank();
  if (ranked.empty() || ranked.begin()->first.host_only) return std::nullopt;
  return ranked.begin()->second;
}

}  // namespace dat
