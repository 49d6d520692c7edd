#include "providers/verbs/location.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <string>
#include <vector>

#include "dapl/provider/descriptor.hpp"
#include "dapl/provider/error.hpp"

namespace dapl::verbs {
namespace {

constexpr DAT_RETURN no_device = dat::error(DAT_PROVIDER_NOT_FOUND);
constexpr DAT_RETURN no_address = dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);

/// When descriptors run out, rdma-core reports no error but finds no device. So check first that
/// there are as many as it needs at once, which is no more than the transport will keep.
void require_descriptors() {
  std::array<Descriptor, 4> trial;
  for (Descriptor& each : trial) {
    each = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); });
    if (!each) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open an RDMA device");
  }
}

std::vector<std::string> device_names() {
  int count = 0;
  const Owned<ibv_device*> list(between_forks(ibv_get_device_list, &count));
  // A kernel without RDMA answers ENOSYS.
  if (!list && errno != ENOSYS) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot list the RDMA devices");
  }
  std::vector<std::string> names;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    names.emplace_back(ibv_get_device_name(device));
  }
  return names;
}

/// IPv4 first, since consumers pass on only 16 bytes of an address; link-local ones last.
std::vector<Address> local_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Address> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const auto address = Address::from(each->ifa_addr);
    if (address && !address->is_loopback() && (each->ifa_flags & IFF_UP) != 0) {
      found.push_back(*address);
    }
  }
  std::ranges::stable_sort(found, {}, [](const Address& address) {
    if (address.family() == AF_INET) return 0;
    return reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_scope_id == 0 ? 1 : 2;
  });
  return found;
}

/// Null if no RDMA device serves the address.
Owned<rdma_cm_id> bind_to(rdma_event_channel& channel, Address address) {
  rdma_cm_id* created = nullptr;
  if (between_forks(rdma_create_id, &channel, &created, nullptr, RDMA_PS_UDP) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot use the RDMA connection manager");
  }
  Owned<rdma_cm_id> id(created);
  if (between_forks(rdma_bind_addr, created, address.get()) == 0) {
    return created->verbs != nullptr ? std::move(id) : nullptr;
  }
  const int number = errno;
  if (number == ENODEV || number == EADDRNOTAVAIL || number == ENOENT) return nullptr;
  throw Error::from_errno(number, DAT_RESOURCE_DEVICE, "cannot bind to %s", address.text().c_str());
}

Owned<rdma_event_channel> open_channel() {
  auto channel = open_event_channel();
  if (channel) return channel;
  if (errno == ENODEV || errno == ENOENT) {
    throw Error(no_device, "/dev/infiniband/rdma_cm is missing; try \"modprobe rdma_ucm\"");
  }
  throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open /dev/infiniband/rdma_cm");
}

Location locate_device(const Instance& instance) {
  Location location{open_channel(), nullptr, {}};
  for (const Address& address : local_addresses()) {
    auto id = bind_to(*location.channel, address);
    if (!id || instance.name != ibv_get_device_name(id->verbs->device)) continue;
    if (instance.port != 0 && instance.port != id->port_num) continue;
    location.bound_id = std::move(id);
    location.address = address;
    return location;
  }
  const std::string port =
      instance.port == 0 ? "" : "port " + std::to_string(instance.port) + " of ";
  throw Error(no_address,
              "no interface that is up and has an IP address belongs to %s%s; "
              "see \"rdma link\" and \"ip address\"",
              port.c_str(), instance.name.c_str());
}

Location locate_address(const Address& address) {
  Location location{open_channel(), nullptr, address};
  location.bound_id = bind_to(*location.channel, address);
  if (location.bound_id) return location;
  throw Error(no_device, "no RDMA device serves the address %s; see \"rdma link\"",
              address.text().c_str());
}

/// In dat.conf only a device has a port other than 0. Such a name is not looked up as a host's,
/// because a name server could take seconds to answer for each device that this host lacks.
bool could_be_host(const Instance& instance) {
  return instance.port == 0 || instance.name.find_first_of(".:") != std::string::npos ||
         if_nametoindex(instance.name.c_str()) != 0;
}

}  // namespace

Location locate(const Instance& instance) {
  require_descriptors();
  const std::vector<std::string> devices = device_names();
  if (devices.empty()) {
    throw Error(no_device, "this host has no RDMA device; the adapters tcp and shm need none");
  }
  if (instance.name.empty()) {
    throw Error(dat::error(DAT_INVALID_PARAMETER),
                "the instance data names no device, interface or address; try \"%s 1\"",
                devices.front().c_str());
  }
  if (std::ranges::find(devices, instance.name) != devices.end()) return locate_device(instance);
  if (could_be_host(instance)) return locate_address(Address::of_this_host(instance.name));
  throw Error(no_device, "this host has no RDMA device \"%s\"; \"ibv_devices\" lists those it has",
              dat::escaped(instance.name).c_str());
}

}  // namespace dapl::verbs
