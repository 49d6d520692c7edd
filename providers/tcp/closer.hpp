// Closing a socket without losing what was written to it. A closed socket answers any input with a
// reset and drops its unsent bytes, so it stays open, discarding input, until they are delivered.
#pragma once

#include <cstddef>
#include <list>

#include "dapl/provider/reactor.hpp"
#include "providers/tcp/buffer.hpp"
#include "providers/tcp/socket.hpp"

namespace dapl::tcp {

class Closer {
 public:
  explicit Closer(Reactor& reactor) noexcept;

  /// Writes `final_output`, if there are any, and closes the socket in good order.
  void close(Socket socket, BufferPool::Pointer final_output) noexcept;

  /// Closes the sockets that are done; true if none is left.
  bool sweep() noexcept;
  /// The bytes that were still unacknowledged at the last sweep.
  std::size_t undelivered() const noexcept;

 private:
  struct Closing {
    Closing(Closer& closer, Socket closed, BufferPool::Pointer final_output) noexcept;

    /// Writes what is left and discards input. True if the socket has failed or the peer has
    /// closed.
    bool advance() noexcept;
    /// Whether everything has been acknowledged, or the peer has taken nothing for too long.
    bool may_close() noexcept;

    Socket socket;
    BufferPool::Pointer unwritten;
    bool output_ended = false;
    std::size_t undelivered = 0;
    Deadline deadline = never;
    Watch watch;
    std::list<Closing>::iterator place;
  };

  Reactor& reactor_;
  std::list<Closing> closing_;
  /// Polls the sockets, since the kernel has no event for "all acknowledged".
  Timer sweeper_;
};

}  // namespace dapl::tcp
