#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"

namespace dapl {

/// DAT's 64-bit port number.
using Qualifier = std::uint64_t;

/// The port that OpenFabrics uDAPL uses for a qualifier.
constexpr std::uint16_t port_for(Qualifier qualifier) noexcept {
  return static_cast<std::uint16_t>(qualifier <= 65535 ? qualifier : 33534 + qualifier % 32001);
}

/// An IPv4 or IPv6 socket address.
class DAPPLE_EXPORT Address {
 public:
  Address() noexcept = default;

  /// Empty for any other family. Reads 16 bytes of an IPv4 address, no more; an IPv4-mapped
  /// address becomes plain IPv4.
  static std::optional<Address> from(const sockaddr* address) noexcept;
  static Address loopback() noexcept;

  /// This host's address that `name` stands for: a routable one if there is a choice, and then
  /// IPv4. It is an interface, a host name or an address; or a list of interfaces, addresses and
  /// subnets such as "ib0,192.0.2.0/24", of which the first that has a working link counts.
  /// Throws an Error that says what is missing.
  static Address of_this_host(const std::string& name);

  /// This host's address that is most likely to reach other hosts. It is loopback if there is none,
  /// or if a sandbox forbids listing the interfaces.
  static Address external();

  /// The addresses of every interface that is up, best first, without loopback ones.
  static std::vector<Address> all_of_this_host();

  const sockaddr* get() const noexcept { return &storage_.any; }
  sockaddr* get() noexcept { return &storage_.any; }
  socklen_t size() const noexcept;
  sa_family_t family() const noexcept { return storage_.any.sa_family; }

  std::uint16_t port() const noexcept;
  Address with_port(std::uint16_t port) const noexcept;

  bool same_host(const Address& other) const noexcept;
  bool is_wildcard() const noexcept;
  bool is_loopback() const noexcept;
  /// Whether it is loopback or belongs to one of this host's interfaces.
  bool is_local() const;

  /// Without the port.
  std::string text() const;

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

/// The instance data of a dat.conf entry, such as "mlx5_0 1" or "eth0 0". The registry appends
/// the entry's last field for those of our plug-ins, as in "mlx5_0 1 scm".
struct DAPPLE_EXPORT Instance {
  explicit Instance(std::string_view text);

  std::string name;
  unsigned port = 0;
  /// The word after the port, if any.
  std::string option;
};

}  // namespace dapl
