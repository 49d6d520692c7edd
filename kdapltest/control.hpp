// The connection on which a client asks for a test.
#pragma once

#include "kdapltest/link.hpp"

namespace kdapltest {

/// Either end of it. The receives for every message that will come are posted from the start.
class Control {
 public:
  Control(const Adapter& adapter, Side side, Patience patience);

  void connect(const Destination& destination);
  void accept(ConnectionRequest& request);

  void send(const wire::Message& message);
  std::span<const std::byte> receive(std::string_view what);

  /// Calls `notify` in an upcall if the connection ends while the result exists.
  [[nodiscard]] Events::Watch on_end(std::function<void()> notify);
  /// Gives the peer its time to close first.
  void linger();
  void close();

 private:
  Patience patience_;
  Events events_;
  Buffer outgoing_;
  std::deque<Buffer> incoming_;
  Link link_;
  size_t received_ = 0;
};

}  // namespace kdapltest
