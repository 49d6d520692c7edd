// From the instance data of a dat.conf entry to a device, a port and an address.
#pragma once

#include "dapl/provider/address.hpp"
#include "providers/verbs/handles.hpp"

namespace dapl::verbs {

struct Location {
  std::shared_ptr<rdma_event_channel> channel;
  /// Bound to the address for as long as the IA is open, so that it hears of the device's removal.
  /// It is in the UDP port space, where it takes no qualifier.
  Owned<rdma_cm_id> bound_id;
  Address address;
};

/// Throws an Error that says what is missing.
Location locate(const Instance& instance);

}  // namespace dapl::verbs
