// Peer processes on demand.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "test/faults/node.hpp"
#include "test/support/child.hpp"

namespace faults {

/// A Node in a process of its own, which calls `server` again and again until a signal strikes.
/// It comes from a timer, and so lands on any instruction, in the library or out of it.
struct Visitor {
  support::Address server;
  std::uint64_t seed = 0;
  bool call_back = false;
  int signal = 0;
  /// The timer starts when the node has had this many events.
  unsigned fuse_events = 0;
  unsigned fuse_microseconds = 0;
};

/// Forks visitors, one at a time. It is made before any adapter is open and so has one thread,
/// which ThreadSanitizer needs of a process that forks.
class Nursery {
 public:
  explicit Nursery(const std::string& adapter);

  void start(const Visitor& visitor);
  /// Whether the visitor has stopped or died since the last signal. Throws if it found a fault.
  [[nodiscard]] bool struck();
  void resume() const;
  /// Sends SIGKILL. Ask struck() for the outcome.
  void kill();

 private:
  support::Child child_;
  pid_t visitor_ = -1;
  bool struck_ = false;
};

/// The body of a Child that is a Node. It sends its address, and answers calls until it is killed.
void serve(const std::string& adapter, const support::Channel& parent, DAT_CONN_QUAL qualifier = 0);

}  // namespace faults
