// Private networks, for fixed ports, absent hosts and links that fail.
#pragma once

#include <string>
#include <vector>

#include "test/support/descriptor.hpp"
#include "test/support/failure.hpp"

namespace support {

/// A network namespace with loopback up. It vanishes with this object and its last user.
class NetworkNamespace {
 public:
  /// False without CAP_SYS_ADMIN, when a test that needs a namespace should skip.
  static bool available();

  NetworkNamespace();
  /// One that exists, such as /run/netns/NAME.
  explicit NetworkNamespace(const char* path);

  /// Keeps the calling thread in a namespace for as long as it lives. Sockets, threads and
  /// processes made meanwhile stay there.
  class Visit {
   public:
    explicit Visit(const NetworkNamespace& network);
    ~Visit();
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    Descriptor home_;
  };

  /// Moves the calling thread there for good.
  void enter() const;

  /// Runs a program inside, as in {"ip", "link", "set", "link0", "down"}. Throws if it fails.
  void run(const std::vector<std::string>& command, Where where = {}) const;

  /// Joins two namespaces by a veth pair, called `name` at both ends. Addresses carry their prefix
  /// length, as in "192.0.2.1/24".
  void link(const std::string& name, const std::string& address, const NetworkNamespace& other,
            const std::string& other_address) const;

 private:
  Descriptor fd_;
};

}  // namespace support
