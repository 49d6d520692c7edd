#include "providers/shm/socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>

#include "dapl/provider/error.hpp"

namespace dapl::shm {
namespace {

struct UnixAddress {
  explicit UnixAddress(std::string_view name) noexcept {
    name.copy(&address.sun_path[1], name.size());
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  }

  const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

/// Room for exactly one descriptor: the kernel closes any more that a peer sends.
struct OneFile {
  static constexpr std::size_t size = CMSG_LEN(sizeof(int));

  cmsghdr* header() noexcept { return reinterpret_cast<cmsghdr*>(space.data()); }

  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> space{};
};

int errno_of(long result) noexcept { return result < 0 ? errno : 0; }

/// The effective user as the parent user namespace numbers it, so that a process in a rootless
/// container and one outside it agree.
uid_t outer_user() noexcept {
  const uid_t user = geteuid();
  const std::unique_ptr<FILE, int (*)(FILE*)> map(std::fopen("/proc/self/uid_map", "rce"), fclose);
  uid_t inner = 0;
  uid_t outer = 0;
  uid_t count = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
  while (map && std::fscanf(map.get(), "%u %u %u", &inner, &outer, &count) == 3) {
    if (user - inner < count) return outer + (user - inner);
  }
  return user;
}

}  // namespace

std::string common_name(Qualifier qualifier) { return "dapl-shm/" + std::to_string(qualifier); }

std::string listener_name(Qualifier qualifier) {
  return common_name(qualifier) + "/" + std::to_string(outer_user());
}

std::string listener_name(const Address& address, Qualifier qualifier) {
  return "dapl-auto/" + std::to_string(protocol_version) + "/" + address.text() + "/" +
         std::to_string(port_for(qualifier)) + "/" + std::to_string(outer_user());
}

Socket Socket::open(DAT_RETURN_SUBTYPE resource) {
  Descriptor descriptor = Descriptor::open(
      [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!descriptor) throw Error::from_errno(errno, resource, "cannot create a Unix socket");
  return Socket(std::move(descriptor));
}

int Socket::listen(std::string_view name) const noexcept {
  const UnixAddress address(name);
  if (bind(get(), address.get(), address.size) != 0) return errno;
  return errno_of(::listen(get(), INT_MAX));
}

int Socket::connect(std::string_view name) const noexcept {
  const UnixAddress address(name);
  return errno_of(syscall(SYS_connect, get(), address.get(), address.size));
}

Socket Socket::accept() const noexcept {
  return Socket(Descriptor::open([this] {
    return static_cast<int>(
        syscall(SYS_accept4, get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }));
}

int Socket::send(const Handshake& handshake, int file) const noexcept {
  Packet packet = encode(handshake);
  iovec vector{packet.buffer.data(), packet.size};
  msghdr message{.msg_iov = &vector, .msg_iovlen = 1};
  OneFile control;
  if (file >= 0) {
    *control.header() = {OneFile::size, SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control.header()), &file, sizeof file);
    message.msg_control = control.header();
    message.msg_controllen = control.space.size();
  }
  const int failure = errno_of(syscall(SYS_sendmsg, get(), &message, MSG_NOSIGNAL));
  // The kernel counts descriptors on their way to a peer against the sender's limit.
  return failure == ETOOMANYREFS ? EMFILE : failure;
}

Socket::Received Socket::receive(Packet& packet, Descriptor* file) const noexcept {
  iovec vector{packet.buffer.data(), packet.buffer.size()};
  OneFile control;
  msghdr message{.msg_iov = &vector, .msg_iovlen = 1};
  long size = 0;
  int failure = 0;
  const auto take = [&] {
    // A peer that closes with packets unread causes one ECONNRESET, ahead of those that it sent.
    do {
      size = syscall(SYS_recvmsg, get(), &message, MSG_CMSG_CLOEXEC);
      failure = errno_of(size);
    } while (failure == ECONNRESET);
    int number = -1;
    if (size >= 0 && control.header()->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&number, CMSG_DATA(control.header()), sizeof number);
    }
    return number;
  };
  if (file == nullptr) {
    take();
  } else {
    message.msg_control = control.header();
    message.msg_controllen = OneFile::size;
    *file = Descriptor::open(take);
  }
  if (size <= 0) return failure == EAGAIN ? Received::nothing : Received::closed;
  packet.size = static_cast<std::size_t>(size);
  const bool lost = file != nullptr && !*file && (message.msg_flags & MSG_CTRUNC) != 0;
  return lost ? Received::file_lost : Received::packet;
}

void Socket::ring() const noexcept {
  const std::byte bell{};
  syscall(SYS_sendto, get(), &bell, sizeof bell, MSG_NOSIGNAL, nullptr, 0);
}

bool Socket::peer_closed() const noexcept {
  pollfd entry{get(), POLLRDHUP, 0};
  timespec no_wait{};
  return syscall(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) > 0;
}

std::optional<pid_t> Socket::peer_of_same_user() const noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) {
    return std::nullopt;
  }
  // Every user that a user namespace does not map shows as this one, so the number proves nothing.
  // The right to signal the peer does.
  constexpr uid_t overflow_uid = 65534;
  if (peer.uid == overflow_uid && (peer.pid == 0 || kill(peer.pid, 0) != 0)) return std::nullopt;
  return peer.pid;
}

}  // namespace dapl::shm
