#include "dat/datinfo/link.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "dat/base/diagnostics.hpp"

namespace datinfo {

namespace {

bool same_host(const dat::SocketAddress& own, const sockaddr& address) {
  if (own.any.sa_family != address.sa_family) return false;
  if (address.sa_family == AF_INET) {
    return own.v4.sin_addr.s_addr == reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr;
  }
  return IN6_ARE_ADDR_EQUAL(&own.v6.sin6_addr,
                            &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

}  // namespace

std::optional<dat::Interface> interface_with(const sockaddr& address) {
  for (const dat::Interface& interface : dat::ranked_interfaces()) {
    for (const dat::SocketAddress& own : interface.addresses) {
      if (same_host(own, address)) return interface;
    }
  }
  return std::nullopt;
}

// By ioctl, since /sys/class/net shows the network namespace of whoever mounted it.
Link link_of(const dat::Interface& interface) {
  Link link{interface.name};
  const int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (control < 0) return link;
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(control, SIOCGIFMTU, &request) == 0) link.mtu = request.ifr_mtu;

  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  request.ifr_data = reinterpret_cast<char*>(&settings);
  if (ioctl(control, SIOCETHTOOL, &request) == 0) {
    const std::uint32_t speed = ethtool_cmd_speed(&settings);
    if (speed != 0 && speed != static_cast<std::uint32_t>(SPEED_UNKNOWN))
      link.megabits_per_second = speed;
  }
  close(control);
  return link;
}

std::optional<std::uint64_t> port_speed(const std::string& device, const std::string& port) {
  // The file reads like "100 Gb/sec (4X EDR)".
  double gigabits = 0;
  std::ifstream("/sys/class/infiniband/" + device + "/ports/" + port + "/rate") >> gigabits;
  if (gigabits <= 0) return std::nullopt;
  return std::llround(gigabits * 1000);
}

std::string link_fault(const dat::Interface& interface) {
  if (interface.has_carrier) return {};
  return "interface " + dat::escaped(interface.name) +
         (interface.up ? " has lost its link (no carrier)" : " is down");
}

}  // namespace datinfo
