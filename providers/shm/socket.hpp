// The one descriptor of a connection: it carries the handshake and the doorbells, and its closing
// is the notice of the peer's end. No call here blocks or is a cancellation point.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dapl/provider/descriptor.hpp"
#include "providers/shm/handshake.hpp"

namespace dapl::shm {

// The names of listening sockets, in the abstract Unix namespace.

/// Where this user's listener for a qualifier is.
std::string listener_name(Qualifier qualifier);
/// A name that is the same for every user and every protocol version. A listener holds it too if it
/// is free, and a connect that finds no listener tries it, to learn why it cannot have that one.
std::string common_name(Qualifier qualifier);
/// For an IA with an IP address: where this user's listener is that TCP would find at that address
/// and qualifier. Only a peer that can use it knows the name, which has the protocol's version.
std::string listener_name(const Address& address, Qualifier qualifier);

class Socket {
 public:
  enum class Received : std::uint8_t {
    packet,
    nothing,
    closed,
    file_lost,  // a packet came, but this process has no descriptor left for its file
  };

  Socket() noexcept = default;
  /// Throws Error.
  static Socket open(DAT_RETURN_SUBTYPE resource);

  // These return 0 or an errno.
  int listen(std::string_view name) const noexcept;
  int connect(std::string_view name) const noexcept;
  int send(const Handshake& handshake, int file = -1) const noexcept;

  /// Empty, with errno set, if there is none to be had.
  Socket accept() const noexcept;

  /// A file that comes with the packet is discarded unless `file` is given.
  Received receive(Packet& packet, Descriptor* file = nullptr) const noexcept;

  /// If the socket is full, the peer has doorbells enough; if it is closed, the reactor will say
  /// so.
  void ring() const noexcept;
  bool peer_closed() const noexcept;

  /// The peer's process, or 0 if it is outside this pid namespace. Empty if it is another user's.
  std::optional<pid_t> peer_of_same_user() const noexcept;

  int get() const noexcept { return descriptor_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }

 private:
  explicit Socket(Descriptor descriptor) noexcept : descriptor_(std::move(descriptor)) {}

  Descriptor descriptor_;
};

}  // namespace dapl::shm
