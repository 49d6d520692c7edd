// What the requester and the responder of one end have in common.
#pragma once

#include <chrono>
#include <string_view>

#include "dat/base/diagnostics.hpp"
#include "providers/shm/peer.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::shm {

inline constexpr std::string_view corrupt_lane = "the connection's shared memory is corrupt";
inline constexpr std::string_view failed_copy =
    "a copy between the two processes failed; is registered memory no longer mapped?";

/// For memory that goes whether or not the peer has let go of it.
inline constexpr std::chrono::seconds max_wait_for_copy{10};

class Link {
 public:
  Link(ConnectionHost& connection_host, soft::Keys& key_table, const Peer& other_end) noexcept
      : host(connection_host), keys(key_table), peer(other_end) {}

  bool over() const noexcept { return over_; }

  /// The consumer's memory is its own again afterwards, so failed work may be completed.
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
    if (peer.revoke(max_wait_for_copy)) return;
    dat::log(dat::Topic::error,
             "shm: the peer has been inside one copy to or from this process for %d s, and may "
             "yet finish it",
             static_cast<int>(max_wait_for_copy.count()));
  }

  ConnectionHost& host;
  soft::Keys& keys;
  Peer peer;

 private:
  bool over_ = false;
};

}  // namespace dapl::shm
