// The network link under an adapter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dat/registry/interfaces.hpp"

namespace datinfo {

struct Link {
  std::string interface;
  std::optional<std::uint64_t> megabits_per_second;
  std::optional<std::uint64_t> mtu;
};

/// The interface that has this address, if any has.
std::optional<dat::Interface> interface_with(const sockaddr& address);

/// What the interface's driver reports.
Link link_of(const dat::Interface& interface);

/// What the RDMA device reports for a port, in Mbit/s.
std::optional<std::uint64_t> port_speed(const std::string& device, const std::string& port);

/// Why an interface carries no traffic; empty if it does.
std::string link_fault(const dat::Interface& interface);

}  // namespace datinfo
