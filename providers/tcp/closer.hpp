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

  /// Writes `last_words`, if there are any, and closes the socket in good order.
  void close(Socket socket, BufferPool::Loan last_words) noexcept;

  /// Closes the sockets that are done; true if none is left.
  bool sweep() noexcept;
  /// The bytes that were still unacknowledged at the last sweep.
  std::size_t undelivered() const noexcept;

 private:
  struct Closing {
    Closing(Closer& closer, Socket closed, BufferPool::Loan last_words) noexcept;

    /// True once there is nothing more to wait for.
    bool advance() noexcept;
    bool overdue() noexcept;

    Socket socket;
    BufferPool::Loan unwritten;
    bool output_ended = false;
    std::size_t undelivered = 0;
    Deadline deadline = never;
    Watch watch;
    std::list<Closing>::iterator place;
  };

  Reactor& reactor_;
  std::list<Closing> closing_;
  /// The kernel has no event for "all acknowledged".
  Timer sweeper_;
};

}  // namespace dapl::tcp
