// Matching an incoming message with a receive, and the rules that can fail the receive.
#pragma once

#include <cstdint>

#include "dapl/provider/connection.hpp"
#include "providers/soft/keys.hpp"
#include "providers/soft/placement.hpp"

namespace dapl::soft {

enum class Match : std::uint8_t {
  ready,
  wait,         // no receive yet: leave the message, and all behind it, until receive_available()
  too_long,     // the receive has been failed and the connection ended; tell the peer
  unregistered  // likewise
};

struct Matched {
  Match match;
  const Work* receive;  // when ready
};

/// Finds the receive for a message known to be at least `length` bytes long. Ask again before each
/// piece of a message that arrives in pieces.
[[gnu::always_inline]] inline Matched match_receive(ConnectionHost& host, const Keys& keys,
                                                    std::uint64_t length) noexcept {
  const Work* receive = host.claim_receive();
  if (receive == nullptr) return {Match::wait, nullptr};
  if (length > receive->length) [[unlikely]] {
    host.ended(Outcome::broken, "the peer sent a message longer than the receive posted for it");
    host.complete_receive(DAT_DTO_ERR_LOCAL_LENGTH, {});
    return {Match::too_long, nullptr};
  }
  if (!keys.still_registered(*receive) && length != 0) [[unlikely]] {
    host.ended(Outcome::broken, "the LMR of a posted receive was freed before its message came");
    host.complete_receive(DAT_DTO_ERR_LOCAL_PROTECTION, {});
    return {Match::unregistered, nullptr};
  }
  return {Match::ready, receive};
}

/// Copies a whole message into a receive, or the whole answer to a read into that read.
[[gnu::always_inline]] inline void place(const Work& work, Bytes message) noexcept {
  if (work.segment_count == 1) [[likely]] {
    place(work.only_segment.data(), message);
  } else {
    Cursor(work.segments()).write_last(message);
  }
}

}  // namespace dapl::soft
