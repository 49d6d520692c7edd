#include "test/tcp/mock_peer.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "dapl/os/timespec.hpp"

namespace tcp_test {
namespace {

using namespace dapl::tcp;
using support::must_syscall;

support::Descriptor new_socket() {
  return support::Descriptor(
      must_syscall(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

bool readable_within(const support::Descriptor& socket, support::Duration limit) {
  pollfd wanted{.fd = socket.get(), .events = POLLIN};
  const timespec timeout = dapl::to_timespec(limit);
  return must_syscall(ppoll(&wanted, 1, &timeout, nullptr), "ppoll") != 0;
}

void await_input(const support::Descriptor& socket) {
  if (!readable_within(socket, support::patience())) throw support::Failure("nothing came");
}

}  // namespace

Octets frame(Header header, const Octets& payload, bool crc) {
  header.payload = static_cast<std::uint16_t>(payload.size());
  Octets bytes(header_size(header.opcode) + payload.size() + trailer_size(payload.size()));
  encode(header, bytes.data());
  std::ranges::copy(payload, &bytes[header_size(header.opcode)]);
  if (crc) set_crc(bytes);
  return bytes;
}

Octets operator+(Octets first, const Octets& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

MockPeer::MockPeer() : MockPeer(new_socket()) {}

MockPeer::MockPeer(support::Descriptor socket) : socket_(std::move(socket)) {
  const int on = 1;
  must_syscall(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
}

MockPeer::MockPeer(support::Address to) : MockPeer() { connect(to); }

void MockPeer::connect(support::Address to) const {
  to.host.sin6_port = htons(static_cast<std::uint16_t>(to.qualifier));
  must_syscall(::connect(socket_.get(), to.pointer(), sizeof(sockaddr_in)), "connect");
}

void MockPeer::send(const Octets& bytes) const {
  must_syscall(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
}

std::size_t MockPeer::offer(Bytes bytes) const {
  const ssize_t count =
      ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return count < 0 && errno == EAGAIN ? 0 : static_cast<std::size_t>(must_syscall(count, "send"));
}

void MockPeer::reset() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

bool MockPeer::read(std::byte* to, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    await_input(socket_);
    const ssize_t got = recv(socket_.get(), to + done, count - done, 0);
    if (got <= 0) return false;
    done += static_cast<std::size_t>(got);
  }
  return true;
}

StartupFrame MockPeer::startup(StartupFrame::Kind kind) {
  startup_.clear();
  for (;;) {
    if (!read(&startup_.emplace_back(), 1)) throw support::Failure("no startup frame came");
    const ParsedStartupFrame parsed = parse_startup_frame(kind, startup_);
    if (parsed.state == ParsedStartupFrame::State::whole) return parsed.startup;
  }
}

std::optional<MockPeer::Frame> MockPeer::next_frame() const {
  Octets bytes(length_size);
  if (!read(bytes.data(), length_size)) return std::nullopt;
  bytes.resize(frame_size(bytes.data()));
  Header header;
  if (!read(&bytes[length_size], bytes.size() - length_size) || decode(bytes.data(), header)) {
    throw support::Failure("a frame was cut short or malformed");
  }
  const std::byte* payload = &bytes[header_size(header.opcode)];
  return Frame{header, {payload, payload + header.payload}, has_valid_crc(bytes)};
}

Terminate MockPeer::termination() const {
  while (const auto next = next_frame()) {
    if (next->header.opcode == Opcode::terminate) return Terminate::decode(next->payload);
  }
  throw support::Failure("the stream ended without a Terminate");
}

bool MockPeer::is_dropped() const {
  std::byte ignored{};
  return !read(&ignored, 1);
}

bool MockPeer::has_input() const { return readable_within(socket_, {}); }

std::uint16_t MockPeer::remote_port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  must_syscall(getpeername(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size), "peer");
  return ntohs(address.sin_port);
}

MockListener::MockListener() : socket_(new_socket()) {
  const sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof loopback;
  must_syscall(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&loopback), size), "bind");
  must_syscall(listen(socket_.get(), SOMAXCONN), "listen");
  must_syscall(getsockname(socket_.get(), address_.pointer(), &size), "getsockname");
  address_.qualifier = ntohs(std::exchange(address_.host.sin6_port, 0));
}

MockPeer MockListener::accept() const {
  await_input(socket_);
  return MockPeer(support::Descriptor(
      must_syscall(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept")));
}

MockedEndpoint::MockedEndpoint(support::Adapter& adapter, bool crc, const DAT_EP_ATTR& attributes)
    : endpoint(adapter.endpoint(attributes)) {
  const support::Listener listener = adapter.listen();
  StartupFrame request = make_request({4, 4}, crc, {});
  request.enhanced->ready_by_send = false;
  peer.connect(listener.address);
  peer.send(request.encode());
  support::must(dat_cr_accept(support::next_request(listener.evd), endpoint.handle, 0, nullptr));
  peer.send(frame({.opcode = Opcode::write}, {}, peer.startup(StartupFrame::Kind::reply).crc));
  support::await_established(endpoint);
}

Setting::Setting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }

Setting::~Setting() { unsetenv(name_); }

}  // namespace tcp_test
