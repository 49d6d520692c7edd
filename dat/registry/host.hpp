// The RDMA devices and network interfaces that this host has at this moment.
#pragma once

#include <string>
#include <vector>

#include "dat/base/export.hpp"

namespace dat {

struct RdmaPort {
  unsigned number;
  bool active;
};

struct RdmaDevice {
  std::string name;
  std::vector<RdmaPort> ports;
};

struct Interface {
  std::string name;
  bool loopback = false;
  bool up = false;  // and has a carrier
  bool has_ipv4 = false;
  bool has_ipv6 = false;  // other than link-local
};

/// In the order of their names.
DAPPLE_EXPORT std::vector<RdmaDevice> rdma_devices();

/// Those with an IPv4 address first, and otherwise in the kernel's order.
DAPPLE_EXPORT std::vector<Interface> network_interfaces();

}  // namespace dat
