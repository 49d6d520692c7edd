#include "providers/tcp/socket.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <limits>
#include <string_view>

namespace dapl::tcp {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
/// TCP_RTO_MAX_MS, from Linux 6.15; older kernels refuse it.
constexpr int longest_retry_option = 44;
/// TCP_CLOSE. libc's header has the name, but cannot be combined with the kernel's fuller tcp_info.
constexpr int closed_state = 7;

int error_of(long returned) noexcept { return returned == 0 ? 0 : errno; }

tcp_info info_of(int socket) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

// An accepted socket inherits these options from its listener.
Socket Socket::open(const Address& own) noexcept {
  const int family = own.family();
  Socket opened(Descriptor::open([=] { return socket(family, SOCK_STREAM | socket_flags, 0); }));
  if (!opened) return opened;
  opened.set(IPPROTO_TCP, TCP_NODELAY, 1);
  // Outgoing sockets need this too, or their ports could not be listened on, even in TIME_WAIT.
  opened.set(SOL_SOCKET, SO_REUSEADDR, 1);
  if (own.is_loopback()) {
    // Nothing can be congested, so take the algorithm that costs least and never paces.
    constexpr std::string_view cheapest = "reno";
    setsockopt(opened.get(), IPPROTO_TCP, TCP_CONGESTION, cheapest.data(), cheapest.size());
  }
  return opened;
}

Socket Socket::accept(Address& peer) const noexcept {
  socklen_t size = sizeof(sockaddr_in6);
  return Socket(Descriptor::open([&] {
    return static_cast<int>(syscall(SYS_accept4, get(), peer.get(), &size, socket_flags));
  }));
}

int Socket::listen(const Address& address) const noexcept {
  if (bind(get(), address.get(), address.size()) != 0) return errno;
  // The kernel cuts the backlog down to net.core.somaxconn.
  if (::listen(get(), std::numeric_limits<int>::max()) != 0) return errno;
  delay_acknowledgements();
  return 0;
}

int Socket::bind_source(const Address& address) const noexcept {
  set(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  return error_of(bind(get(), address.get(), address.size()));
}

int Socket::connect(const Address& address) const noexcept {
  delay_acknowledgements();
  const int error = error_of(syscall(SYS_connect, get(), address.get(), address.size()));
  return error == EINPROGRESS ? 0 : error;
}

Address Socket::local_address() const noexcept {
  Address address;
  socklen_t size = sizeof(sockaddr_in6);
  getsockname(get(), address.get(), &size);
  return address;
}

Transfer Socket::discard_input() const noexcept {
  constexpr std::size_t plenty = std::size_t{1} << 24;
  return result(syscall(SYS_recvfrom, get(), nullptr, plenty, MSG_TRUNC, nullptr, nullptr));
}

void Socket::end_output() const noexcept { shutdown(get(), SHUT_WR); }

void Socket::reset_on_close() const noexcept {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

std::size_t Socket::unread() const noexcept {
  int count = 0;
  return ioctl(get(), SIOCINQ, &count) == 0 ? static_cast<std::size_t>(count) : 0;
}

std::size_t Socket::undelivered() const noexcept {
  int count = 0;
  if (ioctl(get(), SIOCOUTQ, &count) != 0 || count == 0) return 0;
  return info_of(get()).tcpi_state == closed_state ? 0 : static_cast<std::size_t>(count);
}

void Socket::keep_alive(std::chrono::seconds timeout) const noexcept {
  const int seconds = static_cast<int>(timeout.count());
  const int interval = std::max(1, seconds / 15);
  // The descriptor varies the timing. Otherwise connections that were made together would probe in
  // one burst, which a full queue could drop.
  const int probes = std::max(1, seconds / interval / 2 + get() % (seconds / interval / 4 + 1));
  set(IPPROTO_TCP, TCP_KEEPIDLE, seconds - probes * interval);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_KEEPCNT, probes);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

void Socket::limit_back_off(std::chrono::seconds timeout) const noexcept {
  const auto longest = std::chrono::milliseconds(timeout) / 5;
  set(IPPROTO_TCP, longest_retry_option, std::max(1000, static_cast<int>(longest.count())));
}

std::uint32_t Socket::segment_size() const noexcept { return info_of(get()).tcpi_snd_mss; }

Delivery Socket::delivery() const noexcept {
  const tcp_info info = info_of(get());
  return {.silence = std::chrono::milliseconds(
              std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)),
          .answer_overdue = info.tcpi_retransmits != 0 || info.tcpi_probes >= 3,
          .retransmitting = info.tcpi_retransmits != 0 && info.tcpi_snd_wnd != 0,
          .backing_off = info.tcpi_backoff != 0,
          .bytes_acknowledged = info.tcpi_bytes_acked,
          .packets_received = info.tcpi_segs_in,
          .path_mtu = info.tcpi_pmtu};
}

// Each message of the set-up is answered at once, and the answer can carry TCP's acknowledgement.
void Socket::delay_acknowledgements() const noexcept { set(IPPROTO_TCP, TCP_QUICKACK, 0); }

void Socket::set(int level, int option, int value) const noexcept {
  setsockopt(get(), level, option, &value, sizeof value);
}

}  // namespace dapl::tcp
