#include "dat/registry/host.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "dat/registry/exhaustion.hpp"

namespace dat {

namespace {

std::vector<std::string> names_in(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (directory == nullptr) {
    throw_if_exhausted("cannot list the RDMA devices");
    return {};
  }
  std::vector<std::string> names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names, [](const std::string& left, const std::string& right) {
    return strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return names;
}

/// The file reads "4: ACTIVE" for a port that can carry traffic.
bool is_active(const std::string& state_path) {
  const int descriptor = open(state_path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  char state = '\0';
  const bool active = read(descriptor, &state, 1) == 1 && state == '4';
  close(descriptor);
  return active;
}

void note_address(Interface& interface, const sockaddr* address) {
  if (address == nullptr) return;
  if (address->sa_family == AF_INET) interface.has_ipv4 = true;
  if (address->sa_family == AF_INET6 &&
      !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr)) {
    interface.has_ipv6 = true;
  }
}

}  // namespace

std::vector<RdmaDevice> rdma_devices() {
  const std::string root = "/sys/class/infiniband/";
  std::vector<RdmaDevice> devices;
  for (const std::string& name : names_in(root)) {
    RdmaDevice& device = devices.emplace_back(RdmaDevice{name});
    const std::string ports = root + name + "/ports/";
    for (const std::string& port : names_in(ports)) {
      const auto number = static_cast<unsigned>(std::strtoul(port.c_str(), nullptr, 10));
      device.ports.push_back({number, is_active(ports + port + "/state")});
    }
  }
  return devices;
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
      interface = interfaces.insert(interface, {.name = record->ifa_name,
                                                .loopback = (record->ifa_flags & IFF_LOOPBACK) != 0,
                                                .up = (record->ifa_flags & IFF_RUNNING) != 0});
    }
    note_address(*interface, record->ifa_addr);
  }
  std::stable_partition(interfaces.begin(), interfaces.end(),
                        [](const Interface& each) { return each.has_ipv4; });
  return interfaces;
}

}  // namespace dat
