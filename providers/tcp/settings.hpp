#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "dapl/os/checkers.hpp"
#include "providers/tcp/wire.hpp"

namespace dapl::tcp {

/// What the environment can change, read when an IA opens. doc/tcp.md describes each.
struct Settings {
  /// Whether to ask for CRCs. If empty, they are asked of a peer on another host.
  std::optional<bool> crc;
  std::uint32_t frame_payload = max_payload;
  std::chrono::milliseconds handshake_timeout{10'000};
  std::chrono::seconds peer_timeout{15};
  bool memcheck = checkers::memcheck();

  /// Throws an Error that names the variable with a bad value.
  static Settings from_environment();
};

}  // namespace dapl::tcp
