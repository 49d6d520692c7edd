// What the objects of one transport share: the device, its completion queues, the connection
// manager and, through the host, the reactor. The provider keeps no state outside this.
#pragma once

#include <list>
#include <memory>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/address_handles.hpp"
#include "providers/verbs/completions.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/handshake.hpp"

namespace dapl::verbs {

class Adapter {
 public:
  Adapter(TransportHost& host, Location location);

  TransportHost& host() const noexcept { return host_; }
  Capabilities capabilities() const;
  Device& device() noexcept { return device_; }
  const Device& device() const noexcept { return device_; }
  ConnectionManager& manager() noexcept { return *manager_; }
  Completions& completions() noexcept { return completions_; }
  AddressHandles& address_handles() noexcept { return address_handles_; }

  /// Handles the device's pending asynchronous events.
  void take_events() noexcept;
  /// As take_events(), after waiting up to a millisecond for one.
  void await_events() noexcept;

  /// Keeps a queue pair that is unsafe to destroy while its completion queue is polled.
  void keep_until_close(AbandonedConnect unflushed) noexcept;

 private:
  TransportHost& host_;
  Device device_;
  std::unique_ptr<ConnectionManager> manager_;
  Completions completions_;
  AddressHandles address_handles_;
  std::list<AbandonedConnect> unflushed_;
  Watch events_;
};

}  // namespace dapl::verbs
