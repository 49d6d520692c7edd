#pragma once

#include <string_view>
#include <utility>

#include "providers/shm/peer.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::shm {

inline constexpr std::string_view corrupt_fifo = "the connection's shared memory is corrupt";
inline constexpr std::string_view failed_copy =
    "a copy between the two processes failed; is registered memory no longer mapped?";

/// What the requester and the responder of one end have in common.
struct Context {
  [[gnu::cold]] void end(Outcome outcome, std::string_view cause, CloseReason reason) noexcept {
    close(reason);
    host.ended(outcome, cause);
  }
  void fail(std::string_view cause, CloseReason reason = CloseReason::failed) noexcept {
    end(Outcome::broken, cause, reason);
  }

  /// As end(), when the host knows already.
  void close(CloseReason reason) noexcept {
    if (std::exchange(phase, Phase::closed) == Phase::closed) return;
    peer.set_close_reason(reason);
    peer.revoke();
  }
  bool closed() const noexcept { return phase == Phase::closed; }

  enum class Phase : std::uint8_t {
    open,
    closing,    // one end or both are disconnecting gracefully, and transfers go on
    withdrawn,  // memory that the peer was to copy has been freed
    peer_gone,
    closed,
  };

  Phase phase;
  ConnectionHost& host;
  soft::Keys& keys;
  Peer peer;
};

}  // namespace dapl::shm
