// The connecting end of an shm connection, played by hand.
#pragma once

#include "providers/shm/layout.hpp"
#include "providers/shm/mapping.hpp"
#include "providers/shm/ready_set.hpp"
#include "providers/shm/socket.hpp"

namespace dapl::shm {

/// Throws unless a packet comes, or the socket closes, in time.
Socket::Received await_packet(const Socket& socket, Packet& packet, Descriptor* file = nullptr);
bool is_closed_by_peer(const Socket& socket);

/// Connects, and says nothing.
Socket dial(Qualifier qualifier);

Descriptor ready_file();

class MockPeer {
 public:
  /// Sends the request.
  explicit MockPeer(Qualifier qualifier);
  /// Waits for the accept, and confirms it.
  void finish_handshake();

  EndControl& ours() const { return shared_->control[0]; }
  EndControl& theirs() const { return shared_->control[1]; }

  /// Publishes the next cell of this end's requests.
  void write(Kind kind, std::uint8_t flags, std::uint32_t size, const MessageHeader& message = {},
             std::uint64_t word = 0);
  void ring() const { socket_.ring(); }

 private:
  Socket socket_;
  Mapping<Shared> shared_;
  std::uint32_t cells_ = 0;
};

}  // namespace dapl::shm
