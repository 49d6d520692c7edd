// What the objects of one IA share.
#pragma once

#include "dapl/provider/transport.hpp"
#include "providers/verbs/completions.hpp"
#include "providers/verbs/connection_manager.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/routes.hpp"

namespace dapl::verbs {

class Adapter {
 public:
  Adapter(TransportHost& host, Location location);

  TransportHost& host() const noexcept { return host_; }
  Device& device() noexcept { return device_; }
  const Device& device() const noexcept { return device_; }
  ConnectionManager& manager() noexcept { return manager_; }
  Completions& completions() noexcept { return completions_; }
  Routes& routes() noexcept { return routes_; }

  /// Acts on the device's asynchronous events so far.
  void take_events() noexcept;
  /// As take_events(), after waiting up to a millisecond for one.
  void await_events() noexcept;

 private:
  TransportHost& host_;
  Device device_;
  ConnectionManager manager_;
  Completions completions_;
  Routes routes_;
  Watch events_;
};

}  // namespace dapl::verbs
