// The connection on which a client asks for a test.
#pragma once

#include "kdapltest/endpoint.hpp"

namespace kdapltest {

/// Either end of it. The receives for every message that will come are posted from the start.
class Control {
 public:
  Control(const Adapter& adapter, Side side, WaitLimits wait_limits);

  void connect(const Destination& destination);
  void accept(ConnectionRequest& request);

  void send(const wire::Message& message);
  /// `extra` is time for the peer to work, beyond the usual limit on its silence.
  std::span<const std::byte> receive(std::string_view what, std::chrono::seconds extra = {});

  /// Calls `notify` in an upcall if the connection ends while the result exists.
  [[nodiscard]] Events::Watch on_end(std::function<void()> notify);
  /// Waits for the peer to disconnect.
  void await_disconnect();
  void close();

 private:
  WaitLimits wait_limits_;
  Events events_;
  Buffer outgoing_;
  std::deque<Buffer> incoming_;
  Endpoint endpoint_;
  size_t received_ = 0;
};

}  // namespace kdapltest
