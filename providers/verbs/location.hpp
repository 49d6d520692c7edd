// From the instance data of a dat.conf entry to a device, a port, an address and a set-up.
#pragma once

#include <cstdint>

#include "dapl/provider/address.hpp"
#include "providers/verbs/handles.hpp"
#include "providers/verbs/settings.hpp"

namespace dapl::verbs {

struct Location {
  /// The IA's own, instead of librdmacm's process-wide one, so that each IA has its own
  /// asynchronous events and the child of a fork shares no queues with its parent.
  Owned<ibv_context> context;
  std::uint8_t port = 0;
  Address address;

  // These two are null for the scm set-up.
  std::shared_ptr<rdma_event_channel> channel;
  /// Bound to the address for as long as the IA is open, so that it hears when the device is
  /// removed or the address moves. It is in the UDP port space, where it takes no qualifier.
  Owned<rdma_cm_id> bound_id;

  Setup setup() const noexcept { return bound_id ? Setup::rdma_cm : Setup::scm; }
};

/// Throws an Error that says what is missing.
Location locate(const Instance& instance);

/// An identifier in the UDP port space; null if no RDMA device serves the address. Throws Error.
Owned<rdma_cm_id> bind_to(rdma_event_channel& channel, const Address& address);

/// The index, in its port's table, of the P_Key that a bound identifier uses. Throws Error.
std::uint16_t partition_of(rdma_cm_id& id);

}  // namespace dapl::verbs
