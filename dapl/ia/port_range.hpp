#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "dapl/provider/transport.hpp"

namespace dapl {

/// DAPL_PORT_RANGE: the qualifiers that the library may pick, where a firewall lets only some pass.
struct PortRange {
  /// Empty if the variable is not set. Throws an Error that names it.
  static std::optional<PortRange> from_environment();

  /// As Transport::listen with no qualifier.
  std::unique_ptr<Listener> listen(Transport& transport, ListenerHost& host) const;

  std::uint16_t first, last;
};

}  // namespace dapl
