// Whether this host has the RDMA hardware that an entry names. A distribution's dat.conf has dozens
// of entries, and a host has the hardware of few.
#pragma once

#include <string>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"
#include "dat/registry/host.hpp"
#include "dat/registry/interfaces.hpp"

namespace dat {

/// A snapshot of the devices and interfaces. Only an entry that needs an RDMA device can be absent.
class Hardware {
 public:
  /// Whether an entry names no device or interface of this host. It could still be a host name.
  [[nodiscard]] DAPPLE_EXPORT bool looks_absent(const Entry& entry) const;

  /// Why an entry is sure not to open; empty if it may.
  [[nodiscard]] std::string missing_for(const Entry& entry) const;

 private:
  [[nodiscard]] bool has_device(const std::string& name) const;
  [[nodiscard]] bool has_interface(const std::string& name) const;

  std::vector<RdmaDevice> devices_ = rdma_devices();
  std::vector<Interface> interfaces_ = network_interfaces();
};

bool needs_rdma_device(const Entry& entry);

}  // namespace dat
