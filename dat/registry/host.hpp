// The RDMA devices that this host has at this moment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

struct RdmaPort {
  unsigned number;
  bool active;
};

struct RdmaDevice {
  std::string name;
  std::vector<RdmaPort> ports;
  /// False for EFA and usNIC, which have none of the reliable connections that DAT needs.
  bool has_connections = false;
};

/// In the order of their names.
DAPPLE_EXPORT std::vector<RdmaDevice> rdma_devices();

/// The built-in entry of the first device that has an active port and opens, which it does only
/// with the verbs plug-in and, on iWARP, an IP address. Call it outside dat_provider_init.
DAPPLE_EXPORT std::optional<Entry> first_usable_rdma_device();

}  // namespace dat
