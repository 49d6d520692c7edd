#pragma once

#include <array>
#include <cstddef>

#include "dapl/provider/connection.hpp"
#include "dapl/provider/descriptor.hpp"
#include "providers/verbs/scm/wire.hpp"

namespace dapl::verbs::scm {

/// A non-blocking TCP socket, with the bytes that it has received of the current message.
class Socket {
 public:
  Socket() noexcept = default;
  /// For addresses of this family. Throws Error.
  explicit Socket(sa_family_t family);

  int descriptor() const noexcept { return descriptor_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }
  Address local_address() const noexcept;

  /// Empty, with errno set, on failure.
  Socket accept(Address& peer) const noexcept;

  // These four return 0 or an errno.
  int listen(const Address& address) const noexcept;
  int start_connect(const Address& address) const noexcept;
  /// How the connect went, once the socket is writable.
  int connect_result() const noexcept;
  /// Sends a message in one piece. A connection carries so few bytes that there is always room.
  int send(Bytes message) const noexcept;

  /// Adds what has arrived to received(), up to `size` bytes in all. False once the stream has
  /// ended or failed.
  bool receive(std::size_t size = max_message_size + 1) noexcept;
  Bytes received() const noexcept { return {buffer_.data(), size_}; }
  void start_next_message() noexcept { size_ = 0; }

 private:
  Descriptor descriptor_;
  /// One byte more than the longest message, so that an overlong one shows.
  std::array<std::byte, max_message_size + 1> buffer_{};
  std::size_t size_ = 0;
};

}  // namespace dapl::verbs::scm
