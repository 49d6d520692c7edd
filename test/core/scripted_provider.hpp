// A provider that does nothing by itself, so that a test can make any report in any state. The
// test's calls go through the public API, and its reports through a descriptor that the core
// watches, so that they run under the IA's lock as a real provider's do.
#pragma once

#include <functional>

#include "dapl/provider/plugin.hpp"

namespace scripted {

/// The adapter's name in providers.conf.
inline constexpr const char* adapter_name = "scripted";
/// That of an adapter with workers, whose datagram endpoints find every peer at once.
inline constexpr const char* introducer_name = "introducer";
inline constexpr dapl::Key window_key = 0x77;

struct Stage {
  dapl::TransportHost* ia;
  /// Of the connection last created; null once that is destroyed.
  dapl::ConnectionHost* endpoint;
  dapl::ListenerHost* listener;
  dapl::SharedQueue* shared_queue;
};

/// Runs `report` inside the provider, and returns after it. The core acts on it before
/// it lets the next DAT call in.
DAPPLE_EXPORT void play(const std::function<void(const Stage&)>& report);

/// While this is on, every poll says that it got somewhere.
DAPPLE_EXPORT void set_busy(bool busy);

/// Makes a request arrive at the listener last created.
DAPPLE_EXPORT void ring();

}  // namespace scripted
