#include "providers/verbs/scm/socket.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <climits>

#include "dapl/provider/error.hpp"

namespace dapl::verbs::scm {

Socket::Socket(sa_family_t family)
    : descriptor_(Descriptor::open(
          [family] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); })) {
  if (!descriptor_) throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot open a TCP socket");
  // A listener can take a port that a connection uses, or has just used, only if both have this.
  const int on = 1;
  setsockopt(descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

Address Socket::local_address() const noexcept {
  Address local;
  socklen_t room = sizeof local;
  getsockname(descriptor(), local.get(), &room);
  return local;
}

Socket Socket::accept(Address& peer) const noexcept {
  socklen_t room = sizeof peer;
  Socket accepted;
  accepted.descriptor_ = Descriptor::open(
      [&] { return accept4(descriptor(), peer.get(), &room, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  return accepted;
}

int Socket::listen(const Address& address) const noexcept {
  // All the processes of a job may connect at once, so the backlog is as long as the kernel allows.
  const bool listening = bind(descriptor(), address.get(), address.size()) == 0 &&
                         ::listen(descriptor(), INT_MAX) == 0;
  return listening ? 0 : errno;
}

int Socket::start_connect(const Address& address) const noexcept {
  const bool started =
      connect(descriptor(), address.get(), address.size()) == 0 || errno == EINPROGRESS;
  return started ? 0 : errno;
}

int Socket::connect_result() const noexcept {
  int result = 0;
  socklen_t room = sizeof result;
  return getsockopt(descriptor(), SOL_SOCKET, SO_ERROR, &result, &room) == 0 ? result : errno;
}

int Socket::send(Bytes message) const noexcept {
  const ssize_t sent = ::send(descriptor(), message.data(), message.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno;
  return static_cast<std::size_t>(sent) == message.size() ? 0 : ENOBUFS;
}

bool Socket::receive(std::size_t size) noexcept {
  const ssize_t count = recv(descriptor(), buffer_.data() + size_, size - size_, 0);
  if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
  size_ += static_cast<std::size_t>(count);
  return true;
}

}  // namespace dapl::verbs::scm
