// What must become of messages whose receives come late or never, and of the connection that
// carries them. Like model.hpp, it makes no DAT call and shares no code with the library.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstdint>
#include <deque>

namespace faults::model {

/// A message, whose number is also its pattern, or a receive.
struct Piece {
  std::uint64_t number;
  std::size_t length;
};

struct Receipt {
  std::uint64_t receive;
  DAT_DTO_COMPLETION_STATUS status;
  Piece message{};
};

struct Party {
  DAT_EP_STATE state = DAT_EP_STATE_CONNECTED;
  std::deque<Piece> receives;
  /// The peer's sends that have completed, and have found no receive.
  std::deque<Piece> unmatched;

  // Events that are due.
  std::deque<Receipt> receipts;
  std::deque<DAT_EVENT_NUMBER> endings;

  [[nodiscard]] bool connected() const { return state == DAT_EP_STATE_CONNECTED; }
  [[nodiscard]] bool closing() const { return state == DAT_EP_STATE_DISCONNECT_PENDING; }
  [[nodiscard]] bool gone() const { return state == DAT_EP_STATE_DISCONNECTED; }

  void finish(DAT_EVENT_NUMBER event) {
    if (!gone()) endings.push_back(event);
    state = DAT_EP_STATE_DISCONNECTED;
    for (const Piece& receive : receives) receipts.push_back({receive.number, DAT_DTO_ERR_FLUSHED});
    receives.clear();
    unmatched.clear();
  }

  /// False if a message was too long for its receive.
  bool match() {
    for (; !receives.empty() && !unmatched.empty(); unmatched.pop_front()) {
      const Piece receive = receives.front();
      receives.pop_front();
      const bool fits = unmatched.front().length <= receive.length;
      receipts.push_back(
          {receive.number, fits ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_LENGTH, unmatched.front()});
      if (!fits) return false;
    }
    return true;
  }
};

struct Connection {
  std::array<Party, 2> ends;

  /// Works out all that follows from a call.
  void settle() {
    for (Party& end : ends) {
      if (end.gone()) end.finish({});
      if (end.match()) continue;
      for (Party& each : ends) each.finish(DAT_CONNECTION_EVENT_BROKEN);
    }
    for (const unsigned side : {0U, 1U, 0U}) {
      Party& end = ends[side];
      const Party& peer = ends[1 - side];
      const bool handshake_over = end.closing() && (peer.unmatched.empty() || !peer.connected());
      const bool left_alone = end.connected() && peer.gone() && end.unmatched.empty();
      if (handshake_over || left_alone) end.finish(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
  }
};

}  // namespace faults::model
