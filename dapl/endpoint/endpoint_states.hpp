// The endpoint state machine. Nothing else decides a state, a connection event or a state error.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace dapl {

enum class Input : std::uint8_t {
  // The consumer's calls. One that has no rule is refused with the state's error.
  connect,
  accept,          // with an endpoint that the consumer passes in
  accept_offered,  // with the endpoint that came with the request
  introduce,       // a datagram endpoint connects or accepts
  drain,
  abort,
  reset,
  modify,
  modify_pz,
  modify_specific,
  free,
  post_receive,
  post_request,
  reserve,
  // What happens to an endpoint. One that has no rule is ignored.
  release,  // its RSP is freed, or its request is rejected or handed off
  offer,    // a request reaches its RSP
  adopt,    // it was created for a request
  established,
  peer_found,
  refused,
  peer_rejected,
  unreachable,
  timed_out,
  disconnected,
  broken,
};

inline constexpr auto input_names = std::to_array<const char*>({
    "connect",
    "accept",
    "accept",
    "connect or accept",
    "disconnect gracefully",
    "disconnect abruptly",
    "reset",
    "modify",
    "change the PZ of",
    "change the transport attributes of",
    "free",
    "post a receive to",
    "post a request to",
    "reserve",
    "released",
    "request arrived",
    "created for a request",
    "established",
    "peer found",
    "refused",
    "rejected by the peer",
    "unreachable",
    "timed out",
    "closed in order",
    "broken",
});
static_assert(input_names.size() == static_cast<std::size_t>(Input::broken) + 1);

constexpr const char* name_of(Input input) { return input_names[static_cast<std::size_t>(input)]; }

enum class Action : std::uint8_t {
  refuse,
  ignore,
  proceed,
  flush,  // the posted operation completes at once, as flushed
  close,  // destroy the connection, then flush both queues
};

inline constexpr auto no_event = static_cast<DAT_EVENT_NUMBER>(0);

struct Transition {
  DAT_EP_STATE next;
  Action action;
  DAT_EVENT_NUMBER event;
};

namespace states {

inline constexpr DAT_EP_STATE unconnected = DAT_EP_STATE_UNCONNECTED;
inline constexpr DAT_EP_STATE reserved = DAT_EP_STATE_RESERVED;
inline constexpr DAT_EP_STATE passive = DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
inline constexpr DAT_EP_STATE tentative = DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
inline constexpr DAT_EP_STATE active = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
inline constexpr DAT_EP_STATE accepting = DAT_EP_STATE_COMPLETION_PENDING;
inline constexpr DAT_EP_STATE connected = DAT_EP_STATE_CONNECTED;
inline constexpr DAT_EP_STATE draining = DAT_EP_STATE_DISCONNECT_PENDING;
inline constexpr DAT_EP_STATE disconnected = DAT_EP_STATE_DISCONNECTED;

/// The unconfigured and multipath states are never entered.
inline constexpr std::size_t count = DAT_EP_STATE_COMPLETION_PENDING + 1;

using Table = std::array<std::array<Transition, input_names.size()>, count>;

constexpr Table make_table() {
  using enum Input;
  using From = std::initializer_list<DAT_EP_STATE>;
  using On = std::initializer_list<Input>;

  Table table{};
  for (std::size_t state = 0; state < count; ++state) {
    for (std::size_t input = 0; input < input_names.size(); ++input) {
      const bool is_call = static_cast<Input>(input) < release;
      table[state][input] = {static_cast<DAT_EP_STATE>(state),
                             is_call ? Action::refuse : Action::ignore, no_event};
    }
  }
  const auto stay = [&](From from, On on, Action action = Action::proceed) {
    for (const DAT_EP_STATE state : from) {
      for (const Input input : on) table[state][static_cast<std::size_t>(input)].action = action;
    }
  };
  const auto go = [&](From from, On on, DAT_EP_STATE next, DAT_EVENT_NUMBER event = no_event) {
    const Action action = next == states::disconnected ? Action::close : Action::proceed;
    for (const DAT_EP_STATE state : from) {
      for (const Input input : on) {
        table[state][static_cast<std::size_t>(input)] = {next, action, event};
      }
    }
  };
  const auto end = [&](From from, On on, DAT_EVENT_NUMBER event) {
    go(from, on, states::disconnected, event);
  };

  // Setting up
  go({unconnected}, {connect}, active);
  go({unconnected}, {accept}, accepting);
  go({unconnected}, {reserve}, reserved);
  go({unconnected}, {adopt}, tentative);
  go({reserved}, {offer}, passive);
  go({passive, tentative}, {accept_offered}, accepting);
  go({reserved, passive}, {release}, unconnected);
  go({active, accepting}, {established}, connected, DAT_CONNECTION_EVENT_ESTABLISHED);

  // A datagram endpoint has any number of peers, and its own events for each.
  stay({unconnected, connected}, {introduce});
  go({passive, tentative}, {introduce}, unconnected);
  go({unconnected}, {peer_found}, connected);

  // Failing to
  end({active}, {peer_rejected}, DAT_CONNECTION_EVENT_PEER_REJECTED);
  end({active}, {refused, Input::disconnected, broken}, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  end({active}, {unreachable}, DAT_CONNECTION_EVENT_UNREACHABLE);
  end({active}, {timed_out}, DAT_CONNECTION_EVENT_TIMED_OUT);
  end({accepting}, {refused, peer_rejected, unreachable, timed_out, Input::disconnected, broken},
      DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);

  // Ending
  go({connected}, {drain}, draining);
  end({active, accepting}, {drain}, DAT_CONNECTION_EVENT_DISCONNECTED);
  end({active, accepting, connected, draining}, {abort}, DAT_CONNECTION_EVENT_DISCONNECTED);
  end({connected, draining}, {Input::disconnected}, DAT_CONNECTION_EVENT_DISCONNECTED);
  end({connected, draining}, {refused, peer_rejected, unreachable, timed_out, broken},
      DAT_CONNECTION_EVENT_BROKEN);
  stay({draining, states::disconnected}, {drain}, Action::ignore);
  stay({states::disconnected}, {abort}, Action::ignore);
  go({states::disconnected}, {reset}, unconnected);
  stay({unconnected}, {reset}, Action::ignore);
  stay({unconnected, active, accepting, connected, draining, states::disconnected}, {free});

  // Changing and posting
  stay({unconnected, reserved, passive, tentative}, {modify});
  stay({unconnected, tentative}, {modify_pz});
  stay({unconnected}, {modify_specific});
  stay({unconnected, reserved, passive, tentative, active, accepting, connected, draining},
       {post_receive});
  stay({connected}, {post_request});
  stay({states::disconnected}, {post_receive, post_request}, Action::flush);
  return table;
}

inline constexpr Table table = make_table();

}  // namespace states

constexpr const Transition& transition(DAT_EP_STATE state, Input input) {
  return states::table[state][static_cast<std::size_t>(input)];
}

/// The subtype of DAT_INVALID_STATE with which a state refuses a call.
constexpr DAT_RETURN_SUBTYPE refusal_in(DAT_EP_STATE state) {
  switch (state) {
    case states::unconnected: return DAT_INVALID_STATE_EP_UNCONNECTED;
    case states::reserved: return DAT_INVALID_STATE_EP_RESERVED;
    case states::passive: return DAT_INVALID_STATE_EP_PASSCONNPENDING;
    case states::tentative: return DAT_INVALID_STATE_EP_TENTCONNPENDING;
    case states::active: return DAT_INVALID_STATE_EP_ACTCONNPENDING;
    case states::accepting: return DAT_INVALID_STATE_EP_COMPLPENDING;
    case states::connected: return DAT_INVALID_STATE_EP_CONNECTED;
    case states::draining: return DAT_INVALID_STATE_EP_DISCPENDING;
    case states::disconnected: return DAT_INVALID_STATE_EP_DISCONNECTED;
    default: return DAT_INVALID_STATE_EP_UNCONFIGURED;
  }
}

}  // namespace dapl
