// What DAT says a pair of adapters must do. It makes no DAT call and shares no code with the
// library: it takes a call's arguments, returns its code, and lists the events that must follow.
#pragma once

#include <dat2/udat.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "test/support/codes.hpp"

namespace faults::model {

constexpr unsigned queue_depth = 6;

struct Region {
  bool registered = false;
  bool in_endpoints_zone = true;
  unsigned rights = 0;  // DAT_MEM_PRIV_FLAGS
  std::vector<std::uint8_t> bytes;
};

struct Range {
  Region* region;
  std::size_t offset, length;

  [[nodiscard]] bool in_bounds() const { return offset + length <= region->bytes.size(); }
  [[nodiscard]] std::uint8_t* begin() const { return region->bytes.data() + offset; }
};

enum class Fate : std::uint8_t { done, flushed, failed, any };

struct Completion {
  std::uint64_t cookie;
  Fate fate;
  std::size_t length = 0;
};

struct Request {
  enum class Kind : std::uint8_t { send, write, read };

  Kind kind;
  std::uint64_t cookie;
  bool suppressed;
  Range local, remote;
};

struct Endpoint {
  DAT_EP_STATE state = DAT_EP_STATE_UNCONNECTED;
  Endpoint* peer = nullptr;
  std::deque<std::pair<std::uint64_t, Range>> posted_receives;

  // Events that are due.
  std::deque<Completion> receives, requests;
  std::deque<DAT_EVENT_NUMBER> connection_events;

  [[nodiscard]] DAT_RETURN wrong_state() const {
    switch (state) {
      case DAT_EP_STATE_UNCONNECTED: return support::bad_state(DAT_INVALID_STATE_EP_UNCONNECTED);
      case DAT_EP_STATE_CONNECTED: return support::bad_state(DAT_INVALID_STATE_EP_CONNECTED);
      case DAT_EP_STATE_DISCONNECTED: return support::bad_state(DAT_INVALID_STATE_EP_DISCONNECTED);
      default: return support::bad_state(DAT_INVALID_STATE_EP_ACTCONNPENDING);
    }
  }

  DAT_RETURN connect() {
    if (state != DAT_EP_STATE_UNCONNECTED) return wrong_state();
    state = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
    return DAT_SUCCESS;
  }

  DAT_RETURN accept(Endpoint& caller) {
    if (state != DAT_EP_STATE_UNCONNECTED) return wrong_state();
    establish(caller);
    caller.establish(*this);
    return DAT_SUCCESS;
  }

  DAT_RETURN disconnect() {
    if (state == DAT_EP_STATE_UNCONNECTED) return wrong_state();
    if (state != DAT_EP_STATE_DISCONNECTED) end(DAT_CONNECTION_EVENT_DISCONNECTED);
    return DAT_SUCCESS;
  }

  DAT_RETURN reset() {
    if (state != DAT_EP_STATE_UNCONNECTED && state != DAT_EP_STATE_DISCONNECTED) {
      return wrong_state();
    }
    state = DAT_EP_STATE_UNCONNECTED;
    return DAT_SUCCESS;
  }

  /// Ends the connection at both ends, or the attempt at one.
  void end(DAT_EVENT_NUMBER event) {
    state = DAT_EP_STATE_DISCONNECTED;
    connection_events.push_back(event);
    for (const auto& [cookie, range] : posted_receives) receives.push_back({cookie, Fate::flushed});
    posted_receives.clear();
    if (peer == nullptr) return;
    peer->peer = nullptr;
    std::exchange(peer, nullptr)->end(event);
  }

  DAT_RETURN post_receive(std::uint64_t cookie, Range range) {
    if (const DAT_RETURN code = check_local(range, DAT_MEM_PRIV_LOCAL_WRITE_FLAG)) return code;
    if (posted_receives.size() == queue_depth) return support::error(DAT_INSUFFICIENT_RESOURCES);
    if (state == DAT_EP_STATE_DISCONNECTED) {
      receives.push_back({cookie, Fate::flushed});
    } else {
      posted_receives.emplace_back(cookie, range);
    }
    return DAT_SUCCESS;
  }

  /// A send needs a receive at the peer that is large enough.
  DAT_RETURN post(const Request& request) {
    if (!takes_requests()) return wrong_state();
    const bool reads = request.kind == Request::Kind::read;
    const unsigned right = reads ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG : DAT_MEM_PRIV_NONE_FLAG;
    if (const DAT_RETURN code = check_local(request.local, right)) return code;

    if (state == DAT_EP_STATE_DISCONNECTED) {
      requests.push_back({request.cookie, Fate::flushed});
    } else if (!peer_allows(request)) {
      // A write may complete before the peer has seen it.
      requests.push_back({request.cookie, reads ? Fate::failed : Fate::any});
      end(DAT_CONNECTION_EVENT_BROKEN);
    } else {
      carry_out(request);
      if (!request.suppressed)
        requests.push_back({request.cookie, Fate::done, request.local.length});
    }
    return DAT_SUCCESS;
  }

  [[nodiscard]] bool takes_requests() const {
    return state == DAT_EP_STATE_CONNECTED || state == DAT_EP_STATE_DISCONNECTED;
  }

  static DAT_RETURN check_local(Range range, unsigned right) {
    const Region& region = *range.region;
    if (!region.registered) return support::error(DAT_PRIVILEGES_VIOLATION);
    if (!region.in_endpoints_zone) return support::error(DAT_PROTECTION_VIOLATION);
    if ((region.rights & right) != right) return support::error(DAT_PRIVILEGES_VIOLATION);
    if (!range.in_bounds()) return support::error(DAT_INVALID_PARAMETER);
    return DAT_SUCCESS;
  }

  static bool peer_allows(const Request& request) {
    if (request.kind == Request::Kind::send) return true;
    const Region& region = *request.remote.region;
    const unsigned right = request.kind == Request::Kind::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG
                                                               : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
    return region.registered && region.in_endpoints_zone && (region.rights & right) != 0 &&
           request.remote.in_bounds();
  }

 private:
  void establish(Endpoint& other) {
    state = DAT_EP_STATE_CONNECTED;
    peer = &other;
    connection_events.push_back(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  void carry_out(const Request& request) const {
    const std::size_t length = request.local.length;
    if (request.kind == Request::Kind::read) {
      std::copy_n(request.remote.begin(), length, request.local.begin());
    } else if (request.kind == Request::Kind::write) {
      std::copy_n(request.local.begin(), length, request.remote.begin());
    } else {
      const auto [cookie, range] = peer->posted_receives.front();
      peer->posted_receives.pop_front();
      std::copy_n(request.local.begin(), length, range.begin());
      peer->receives.push_back({cookie, Fate::done, length});
    }
  }
};

}  // namespace faults::model
