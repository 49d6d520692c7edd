// What the requester and the responder of one end have in common.
#pragma once

#include <string_view>

#include "providers/shm/peer.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::shm {

inline constexpr std::string_view corrupt_lane = "the connection's shared memory is corrupt";
inline constexpr std::string_view failed_copy =
    "a copy between the two processes failed; is registered memory no longer mapped?";

class Link {
 public:
  Link(ConnectionHost& connection_host, soft::Keys& key_table, const Peer& other_end) noexcept
      : host(connection_host), keys(key_table), peer(other_end) {}

  bool over() const noexcept { return over_; }

  [[gnu::cold]] void end(Outcome outcome, std::string_view cause, Farewell farewell) noexcept {
    close(farewell);
    host.ended(outcome, cause);
  }
  void fail(std::string_view cause, Farewell farewell = Farewell::failed) noexcept {
    end(Outcome::broken, cause, farewell);
  }

  /// As end(), when the host knows already.
  void close(Farewell farewell) noexcept {
    if (std::exchange(over_, true)) return;
    peer.say_farewell(farewell);
    peer.revoke();
  }

  ConnectionHost& host;
  soft::Keys& keys;
  Peer peer;

 private:
  bool over_ = false;
};

}  // namespace dapl::shm
