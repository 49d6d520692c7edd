#include "providers/verbs/location.hpp"

#include <net/if.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>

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

/// Before Linux 5.12, a parent that writes to registered memory after a fork gets a copy of the
/// page, and the device goes on using the child's. libibverbs prevents that if it is asked to
/// before the process registers any memory.
void make_fork_safe() {
  if (ibv_is_fork_initialized() != IBV_FORK_DISABLED || between_forks(ibv_fork_init) == 0) return;
  dat::log(dat::Topic::error,
           "on this kernel a fork can corrupt registered memory, and another library has already "
           "registered some; set RDMAV_FORK_SAFE=1");
}

Owned<rdma_event_channel> open_channel() {
  auto channel = open_event_channel();
  if (channel) return channel;
  if (errno == ENODEV || errno == ENOENT) {
    throw Error(no_device, "/dev/infiniband/rdma_cm is missing; try \"modprobe rdma_ucm\"");
  }
  throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open /dev/infiniband/rdma_cm");
}

Owned<ibv_context> open_device(ibv_device& device) {
  auto context = open_context(device);
  if (context) return context;
  throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open %s",
                          ibv_get_device_name(&device));
}

Location with_rdma_cm(std::shared_ptr<rdma_event_channel> channel, Owned<rdma_cm_id> id,
                      const Address& address) {
  return {open_device(*id->verbs->device), id->port_num, address, std::move(channel),
          std::move(id)};
}

bool is_link_local(const Address& address) {
  return address.family() == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr);
}

/// Empty if the port has no address that rdma_cm can use.
std::optional<Location> find_with_rdma_cm(const ibv_device& device, const Instance& instance) {
  const std::shared_ptr<rdma_event_channel> channel = open_channel();
  std::optional<Error> first_failure;
  for (const Address& address : Address::all_of_this_host()) {
    // Consumers pass on 16 bytes of an address and no scope, so scm serves them better than a
    // link-local address does. iWARP has no such choice.
    if (is_link_local(address) && device.transport_type != IBV_TRANSPORT_IWARP) continue;
    Owned<rdma_cm_id> id;
    try {
      id = bind_to(*channel, address);
    } catch (const Error& error) {
      // The address may be another device's, and so may the fault.
      if (DAT_GET_TYPE(error.code()) == DAT_INSUFFICIENT_RESOURCES) throw;
      if (!first_failure) first_failure = error;
    }
    if (!id || instance.name != ibv_get_device_name(id->verbs->device)) continue;
    if (instance.port == 0 || instance.port == id->port_num) {
      return with_rdma_cm(channel, std::move(id), address);
    }
  }
  if (first_failure) throw Error(*first_failure);
  return std::nullopt;
}

std::uint8_t choose_port(ibv_context& context, const Instance& instance) {
  ibv_device_attr device{};
  check(ibv_query_device(&context, &device), "cannot query the device");
  if (instance.port > device.phys_port_cnt) {
    throw Error(no_address, "there is no port %u of %s; \"ibv_devinfo\" lists those it has",
                instance.port, instance.name.c_str());
  }
  if (instance.port != 0) return static_cast<std::uint8_t>(instance.port);
  for (unsigned number = 1; number <= device.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port(&context, number, &port) == 0 && port.state == IBV_PORT_ACTIVE) {
      return static_cast<std::uint8_t>(number);
    }
  }
  return 1;
}

Address scm_address() {
  const char* name = secure_getenv(scm_interface_variable);
  if (name == nullptr || *name == '\0') return Address::external();
  try {
    return Address::of_this_host(name);
  } catch (const Error& error) {
    throw Error(error.code(), "%s: %s", scm_interface_variable, error.what());
  }
}

Location locate_device(ibv_device& device, const Instance& instance) {
  const char* name = instance.name.c_str();
  const bool iwarp = device.transport_type == IBV_TRANSPORT_IWARP;
  if (!iwarp && device.transport_type != IBV_TRANSPORT_IB) {
    throw Error(no_device,
                "%s is no InfiniBand, RoCE or iWARP device, and has no reliable connections; use "
                "the adapter tcp-INTERFACE",
                name);
  }
  if (instance.option != "scm") {
    if (auto location = find_with_rdma_cm(device, instance)) return *std::move(location);
    // On a host with no network at all, scm would reach no peer either.
    if (iwarp || scm_address().is_loopback()) {
      throw Error(no_address,
                  "no interface that is up and has an IP address belongs to port %u of %s; "
                  "see \"rdma link\" and \"ip address\"",
                  std::max(instance.port, 1U), name);
    }
    dat::log(dat::Topic::setup, "%s has no IP address for rdma_cm, so it uses the scm set-up",
             name);
  } else if (iwarp) {
    throw Error(dat::not_supported(),
                "%s is an iWARP device, which cannot use the scm set-up; give it an entry for "
                "libdapl-verbs.so.2 without \"scm\"",
                name);
  }
  Location location{open_device(device)};
  location.port = choose_port(*location.context, instance);
  location.address = scm_address();
  return location;
}

Location locate_address(const Address& address) {
  std::shared_ptr<rdma_event_channel> channel = open_channel();
  if (auto id = bind_to(*channel, address)) {
    return with_rdma_cm(std::move(channel), std::move(id), address);
  }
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
  int count = 0;
  const Owned<ibv_device*> list(between_forks(ibv_get_device_list, &count));
  // A kernel without RDMA answers ENOSYS.
  if (!list && errno != ENOSYS) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot list the RDMA devices");
  }
  const std::span devices(list.get(), list ? count : 0);
  if (devices.empty()) {
    throw Error(no_device, "this host has no RDMA device; the adapters tcp and shm need none");
  }
  if (instance.name.empty()) {
    throw Error(dat::error(DAT_INVALID_PARAMETER),
                "the instance data names no device, interface or address; try \"%s 1\"",
                ibv_get_device_name(devices.front()));
  }
  make_fork_safe();
  for (ibv_device* device : devices) {
    if (instance.name == ibv_get_device_name(device)) return locate_device(*device, instance);
  }
  if (instance.option != "scm" && could_be_host(instance)) {
    return locate_address(Address::of_this_host(instance.name));
  }
  throw Error(no_device, "this host has no RDMA device \"%s\"; \"ibv_devices\" lists those it has",
              dat::escaped(instance.name).c_str());
}

Owned<rdma_cm_id> bind_to(rdma_event_channel& channel, const Address& address) {
  rdma_cm_id* created = nullptr;
  if (between_forks(rdma_create_id, &channel, &created, nullptr, RDMA_PS_UDP) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot use the RDMA connection manager");
  }
  Owned<rdma_cm_id> id(created);
  if (bind_address(*id, address) == 0) return id->verbs != nullptr ? std::move(id) : nullptr;
  const int number = errno;
  if (number == ENODEV || number == EADDRNOTAVAIL || number == ENOENT) return nullptr;
  throw Error::from_errno(number, DAT_RESOURCE_DEVICE, "cannot bind to %s", address.text().c_str());
}

std::uint16_t partition_of(rdma_cm_id& id) {
  ibv_qp_attr initial{.qp_state = IBV_QPS_INIT};
  int mask = 0;
  check(rdma_init_qp_attr(&id, &initial, &mask), "cannot find the partition");
  return initial.pkey_index;
}

}  // namespace dapl::verbs
