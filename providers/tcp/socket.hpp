// A non-blocking TCP socket. Its calls bypass libc's wrappers, which are cancellation points: a
// thread must not be cancelled while it holds the IA's lock, and the wrappers' check takes time.
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dapl/provider/address.hpp"
#include "dapl/provider/descriptor.hpp"

namespace dapl::tcp {

/// The result of a read or write.
struct Transfer {
  std::size_t count = 0;
  int error = 0;

  bool would_block() const noexcept { return error == EAGAIN || error == EINTR; }
};

/// What the kernel knows of the delivery of a socket's output.
struct Delivery {
  /// Since the peer's host last sent data or acknowledged any.
  std::chrono::milliseconds silence{};
  /// Whether a retransmission or several window probes are unanswered. A peer that merely keeps
  /// its window shut answers the probes.
  bool answer_overdue = false;
  /// Whether data is being retransmitted although the peer's window is open.
  bool retransmitting = false;
  bool backing_off = false;
  std::uint64_t bytes_acknowledged = 0;
  /// Counts every packet from the peer, keep-alive probes included.
  std::uint32_t packets_received = 0;
  std::uint32_t path_mtu = 0;
};

class Socket {
 public:
  Socket() noexcept = default;

  /// For an IA with this address. Empty, with errno set, on failure.
  static Socket open(const Address& own) noexcept;
  Socket accept(Address& peer) const noexcept;

  int get() const noexcept { return descriptor_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }

  // These three return 0 or an errno.
  int listen(const Address& address) const noexcept;
  /// Leaves the choice of a port to connect().
  int bind_source(const Address& address) const noexcept;
  /// Only starts to connect; how that went shows at the first write.
  int connect(const Address& address) const noexcept;

  Address local_address() const noexcept;
  /// The most that one TCP segment carries at present.
  std::uint32_t segment_size() const noexcept;

  /// A count of 0 without an error is the end of the stream.
  Transfer read(std::span<std::byte> to) const noexcept {
    return result(syscall(SYS_recvfrom, get(), to.data(), to.size(), 0, nullptr, nullptr));
  }
  Transfer read(std::span<iovec> to) const noexcept {
    msghdr message{.msg_iov = to.data(), .msg_iovlen = to.size()};
    return result(syscall(SYS_recvmsg, get(), &message, 0));
  }
  Transfer discard_input() const noexcept;

  Transfer write(std::span<const std::byte> from) const noexcept {
    return result(syscall(SYS_sendto, get(), from.data(), from.size(), MSG_NOSIGNAL, nullptr, 0));
  }
  Transfer write(std::span<const iovec> from) const noexcept {
    if (from.size() == 1) {
      return write(std::span(static_cast<const std::byte*>(from[0].iov_base), from[0].iov_len));
    }
    const msghdr message{.msg_iov = const_cast<iovec*>(from.data()), .msg_iovlen = from.size()};
    return result(syscall(SYS_sendmsg, get(), &message, MSG_NOSIGNAL));
  }

  void end_output() const noexcept;
  /// Makes closing send a reset and leave nothing behind.
  void reset_on_close() const noexcept;

  /// Bytes that have arrived and not been read.
  std::size_t unread() const noexcept;
  /// Bytes that the peer's kernel has yet to acknowledge; 0 once it never will.
  std::size_t undelivered() const noexcept;

  /// Has the kernel fail the socket if it is idle and the peer's host is silent for so long.
  void keep_alive(std::chrono::seconds timeout) const noexcept;
  /// Keeps retransmissions and window probes frequent enough to notice a host's death within
  /// `timeout`. They would otherwise drift two minutes apart.
  void limit_back_off(std::chrono::seconds timeout) const noexcept;
  Delivery delivery() const noexcept;

 private:
  explicit Socket(Descriptor descriptor) noexcept : descriptor_(std::move(descriptor)) {}

  static Transfer result(long returned) noexcept {
    return returned >= 0 ? Transfer{static_cast<std::size_t>(returned), 0} : Transfer{0, errno};
  }
  void delay_acknowledgements() const noexcept;
  void set(int level, int option, int value) const noexcept;

  Descriptor descriptor_;
};

}  // namespace dapl::tcp
