// A connection between a test and another process.
#pragma once

#include <functional>

#include "test/conformance/fixture.hpp"
#include "test/support/child.hpp"

namespace conformance {

/// A process that connects, and does as `act` says.
inline Child spawn_client(
    const std::function<void(const Channel&, Adapter&, const Endpoint&)>& act) {
  return Child([&act](const Channel& test) {
    Adapter side(adapter_name());
    const Endpoint endpoint = side.endpoint();
    connect(endpoint, test.receive<Address>());
    act(test, side, endpoint);
  });
}

/// The test's end of a connection to a spawned client.
struct Host {
  void accept_from(const Child& client) {
    const Listener listener = side.listen();
    client.channel().send(listener.address);
    accept(endpoint, listener);
  }

  Adapter side{adapter_name()};
  Endpoint endpoint = side.endpoint();
};

}  // namespace conformance
