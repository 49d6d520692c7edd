// A connection to a child process, with memory that each side lets the other reach.
#pragma once

#include <functional>
#include <string>

#include "test/support/child.hpp"
#include "test/support/connection.hpp"

namespace faults {

/// One end. The test's listens, and the child's calls it.
struct End {
  enum class Role { listens, calls };

  End(const std::string& adapter_name, std::size_t size, const support::Channel& line, Role role)
      : adapter(adapter_name), memory(adapter.buffer(size)), endpoint(adapter.endpoint()) {
    if (role == Role::listens) {
      const support::Listener listener = adapter.listen();
      line.send(listener.address);
      support::accept(endpoint, listener);
    } else {
      support::connect(endpoint, line.receive<support::Address>());
    }
    line.send(memory.remote());
    peer_memory = line.receive<DAT_RMR_TRIPLET>();
  }

  /// Returns once a read has been to the peer and back.
  void prove_alive() const {
    endpoint.read(memory, peer_memory);
    support::next_success(endpoint.request_evd);
  }

  support::Adapter adapter;
  support::Buffer memory;
  support::Endpoint endpoint;
  DAT_RMR_TRIPLET peer_memory{};
};

struct Remote {
  using Body = std::function<void(End&, const support::Channel&)>;

  Remote(const std::string& adapter, std::size_t size, const Body& body)
      : child([&](const support::Channel& parent) {
          End far(adapter, size, parent, End::Role::calls);
          body(far, parent);
        }),
        near(adapter, size, child.channel(), End::Role::listens) {}

  support::Child child;
  End near;
};

/// A Body that makes no call until the test is over.
inline void sit_still(End& /*end*/, const support::Channel& /*parent*/) {
  for (;;) pause();
}

}  // namespace faults
