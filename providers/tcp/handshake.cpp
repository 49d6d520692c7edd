// A connection from connect or accept up to its establishment.
#include <net/if.h>

#include <array>
#include <cstdio>
#include <utility>

#include "providers/tcp/connection.hpp"
#include "providers/tcp/listener.hpp"
#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

/// Without peer-to-peer set-up, MPA lets only the initiator send first. Soft-iWARP never asks for
/// that set-up and does not keep the rule itself, so programs whose acceptor sends first, such as
/// dapltest, rely on that. It only needs this long to finish with the reply.
constexpr auto soft_iwarp_first_frame_wait = 500ms;

/// Soft-iWARP overlooks a frame that arrives just as it has sent its reply, until more data
/// arrives. So the first empty write is repeated, at growing intervals, while the responder is
/// silent.
constexpr std::uint8_t empty_write_repeats = 3;
constexpr auto first_repeat_delay = 20ms;

Outcome outcome_of(int error) noexcept {
  switch (error) {
    case ETIMEDOUT:
    case ENETUNREACH:
    case ENETDOWN:
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case EACCES:
    case EPERM:
    case EINVAL: return Outcome::unreachable;
    default: return Outcome::refused;
  }
}

/// If the interfaces cannot be listed, the peer counts as remote, which is the safe choice.
bool is_on_this_host(const Address& peer, const Address& own) noexcept try {
  return peer.same_host(own) || peer.is_local();
} catch (const std::exception&) {
  return false;
}

/// The scope of a link-local address is an interface index, which means something only on the host
/// that the address came from. The link that is meant is the one that this IA is on.
Address in_own_scope(Address peer, const Address& own, const std::string& interface) noexcept {
  auto* const v6 = reinterpret_cast<sockaddr_in6*>(peer.get());
  if (peer.family() != AF_INET6 || !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)) return peer;
  std::uint32_t scope = reinterpret_cast<const sockaddr_in6*>(own.get())->sin6_scope_id;
  if (scope == 0) scope = if_nametoindex(interface.c_str());
  if (scope != 0) v6->sin6_scope_id = scope;
  return peer;
}

}  // namespace

void Connection::connect(const ConnectSpec& spec) {
  const Address& own = transport_.address();
  peer_ = spec.address.with_port(port_for(spec.qualifier));
  if (peer_.family() != own.family()) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "%s cannot be reached from %s; open an IA with an address of the same family",
                peer_.text().c_str(), own.text().c_str());
  }
  peer_ = in_own_scope(peer_, own, transport_.device());
  on_this_host_ = is_on_this_host(peer_, own);
  unwritten_request_ = make_request(depths_, wants_crc(), spec.private_data).encode();
  open_socket();
}

// TCP's checksum misses errors such as two swapped words, but within one host there is no wire.
bool Connection::wants_crc() const noexcept {
  return transport_.settings().crc.value_or(!on_this_host_);
}

void Connection::open_socket() {
  const Address& own = transport_.address();
  Socket socket = Socket::open(own);
  if (!socket) throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot open a socket");

  // From one's own address to itself, the kernel picks the right source unasked.
  const bool to_itself = own.same_host(peer_);
  int error = to_itself ? 0 : socket.bind_source(own);
  if (error != 0) {
    throw Error::from_errno(error, DAT_RESOURCE_TEP, "cannot connect from %s", own.text().c_str());
  }
  error = socket.connect(peer_);
  if (error == EADDRNOTAVAIL || error == EAGAIN) {
    throw Error(dat::no_resources(DAT_RESOURCE_TEP),
                "no local port is free; widen the sysctl net.ipv4.ip_local_port_range");
  }
  if (error == ENOMEM || error == ENOBUFS) {
    throw Error::from_errno(error, DAT_RESOURCE_MEMORY, "cannot connect");
  }
  if (error != 0) return fail_connect(error);

  local_port_ = socket.local_address().port();
  if (local_port_ == peer_.port() && to_itself) {
    // The kernel chose the very port that nobody listens on, and TCP connects it to itself.
    socket.reset_on_close();
    return fail_connect(ECONNREFUSED);
  }
  socket_ = std::move(socket);
  write_request();
}

void Connection::write_request() noexcept {
  const Transfer written = socket_.write(unwritten_request_);
  if (written.error != 0 && !written.would_block()) return fail_connect(written.error);
  unwritten_request_.erase(unwritten_request_.begin(),
                           unwritten_request_.begin() + static_cast<std::ptrdiff_t>(written.count));
  wants_to_write_ = !unwritten_request_.empty();
  if (!wants_to_write_) {
    unwritten_request_ = std::vector<std::byte>();
    phase_ = Phase::awaiting_reply;
    watch_peers_host();
  }
  update_watch();
}

void Connection::read_reply() noexcept {
  if (!acquire_input()) return;
  const Transfer got = socket_.read(input_->room());
  if (got.count == 0 && !got.would_block()) {
    if (got.error != 0) return fail_connect(got.error);
    return end(Outcome::refused, "the peer dropped the request without an answer");
  }
  input_->grow(got.count);
  const auto [state, size, reply] = parse_startup_frame(StartupFrame::Kind::reply, input_->bytes());
  if (state == ParsedStartupFrame::State::whole) return take_reply(reply, size);
  if (state == ParsedStartupFrame::State::malformed) {
    end(Outcome::broken, "the answer is no MPA reply; the peer does not speak iWARP");
  }
}

void Connection::take_reply(const StartupFrame& reply, std::size_t size) noexcept {
  if (reply.rejected) {
    const auto data = rejection_data(reply);
    if (data) return end(Outcome::peer_rejected, "the peer rejected the request", *data);
    return end(Outcome::refused, "the peer's provider turned the request down");
  }
  const auto terms = initiator_terms(reply, depths_, wants_crc());
  if (!terms) {
    return end(Outcome::broken, "the peer insists on MPA markers or a ready-to-receive read");
  }
  start_stream(*terms, Ready::none);
  // A responder that declined peer-to-peer set-up may not send until it has received a frame.
  outbound_.send_empty(terms->ready == Ready::send ? Ready::send : Ready::write);
  if (terms->ready != Ready::send) {
    repeats_left_ = empty_write_repeats;
    handshake_timer_.start(first_repeat_delay);
  }
  establish(Phase::open, reply.private_data);
  flush();
  input_->drop(size);
  consume_input();
}

void Connection::fail_connect(int error) noexcept {
  const Address& own = transport_.address();
  if (error == ECONNREFUSED && own.is_loopback() && on_this_host_ && !peer_.same_host(own)) {
    // A host's own name resolves to another of its addresses, such as 127.0.1.1 on Debian, while
    // the listeners of a loopback IA are only on the IA's address.
    watch_.stop();
    peer_ = own.with_port(peer_.port());
    try {
      return open_socket();
    } catch (const std::exception& failure) {
      return end(Outcome::broken, failure.what());
    }
  }
  if (error == EINVAL && own.is_loopback()) {
    return end(Outcome::unreachable,
               "a loopback IA reaches only this host; open tcp-IFACE for an interface instead");
  }
  end_with_errno(outcome_of(error), error, "cannot connect to TCP port %u", peer_.port());
}

void Connection::accept(dapl::Request& request, Bytes private_data) {
  auto& incoming = static_cast<Request&>(request);
  on_this_host_ = is_on_this_host(incoming.peer(), transport_.address());
  const StartupFrame reply =
      make_acceptance(incoming.startup(), depths_, wants_crc(), private_data);
  const std::vector<std::byte> bytes = reply.encode();
  watch_.start(incoming.socket().get(), EPOLLIN);
  socket_ = std::move(incoming.socket());
  peer_ = incoming.peer();
  local_port_ = incoming.local_port();

  const Terms terms = responder_terms(reply, depths_);
  // Nothing may come before the reply, so any input means that the requester has gone. With
  // peer-to-peer set-up there is no need to look: its ready-to-receive message will not come.
  const bool gone = terms.ready == Ready::none && !socket_.discard_input().would_block();
  // A socket that has never been written to has room for all of it.
  if (gone || socket_.write(bytes).count != bytes.size()) {
    return end(Outcome::broken, "the requester gave up before the accept");
  }
  watch_peers_host();
  start_stream(terms, terms.ready);
  if (terms.ready == Ready::none) {
    if (terms.may_be_soft_iwarp) handshake_timer_.start(soft_iwarp_first_frame_wait);
    establish(Phase::awaiting_first_frame, {});
  } else {
    handshake_timer_.start(transport_.settings().handshake_timeout);
    phase_ = Phase::awaiting_ready;
  }
}

void Connection::start_stream(const Terms& terms, Ready awaited) noexcept {
  peer_present_ = true;
  transport_.add_stream(*this);
  outbound_.start(terms, transport_.settings().frame_payload);
  // Soft-iWARP takes frames of any length.
  if (!on_this_host_ && !terms.may_be_soft_iwarp) outbound_.fit_frames_to(socket_.segment_size());
  inbound_.start(terms.crc, awaited);
}

// Starts as soon as the MPA request is written, since a connect may wait for its reply for ever.
void Connection::watch_peers_host() noexcept {
  // Within one host no link can fail, and the kernel reports a death itself.
  if (on_this_host_) return;
  socket_.keep_alive(transport_.settings().peer_timeout);
  transport_.watch_delivery(*this);
}

void Connection::establish(Phase phase, Bytes private_data) noexcept {
  phase_ = phase;
  host_.established(local_port_, private_data);
}

void Connection::on_handshake_timer() noexcept {
  if (phase_ == Phase::awaiting_ready) {
    // If this process was the slow one, the message may have arrived unnoticed.
    receive();
    if (phase_ != Phase::awaiting_ready) return;
    std::array<char, 96> cause{};
    std::snprintf(cause.data(), cause.size(),
                  "the requester did not confirm within %lld ms (DAPL_TCP_HANDSHAKE_MS)",
                  static_cast<long long>(transport_.settings().handshake_timeout.count()));
    end(Outcome::timed_out, cause.data());
  } else if (phase_ == Phase::awaiting_first_frame) {
    phase_ = Phase::open;
    flush();
  } else if (repeats_left_ != 0) {
    outbound_.send_empty(Ready::write);
    flush();
    if (--repeats_left_ != 0)
      handshake_timer_.start(first_repeat_delay * (8 << (empty_write_repeats - repeats_left_)));
  }
}

}  // namespace dapl::tcp
