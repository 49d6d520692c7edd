#include "providers/verbs/scm/handshake.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "providers/verbs/scm/listener.hpp"

namespace dapl::verbs::scm {

SocketHandshake::SocketHandshake(Reactor& reactor, const Device& device, Owner& owner) noexcept
    : device_(device),
      owner_(owner),
      watch_(reactor, [this](std::uint32_t) { advance(); }),
      ready_timer_(reactor, [this] { take_ready(/*overdue=*/true); }) {}

SocketHandshake::~SocketHandshake() {
  if (state_ == State::connected && own_.service != Service::datagram) {
    socket_.send(disconnect_message);
  }
}

void SocketHandshake::connect(const Address& peer, Qualifier qualifier, const Offer& offer) {
  const Address target = device_.destination_for(peer).with_port(tcp_port_for(qualifier));
  describe_this_side(Message::Kind::request, offer);
  socket_ = Socket(target.family());
  watch_.start(socket_.descriptor(), EPOLLOUT);
  state_ = State::opening_socket;
  if (const int failure = socket_.start_connect(target)) fail_to_connect(failure);
}

void SocketHandshake::accept(ConnectRequest& request, const Offer& offer) {
  auto& asked = static_cast<SocketRequest&>(request);
  describe_this_side(Message::Kind::reply, offer);
  const Path path = path_to(asked.message());
  own_.mtu = path.mtu;
  own_.long_header = asked.message().long_header;
  try {
    // The device may refuse the path that the peer named, which is no fault of this call.
    owner_.prepare(path);
    socket_ = asked.take_socket();
    socket_.start_next_message();
    watch_.start(socket_.descriptor(), EPOLLIN);
  } catch (const Error& error) {
    return end(Outcome::broken, error.what());
  }
  state_ = State::awaiting_ready;
  ready_timer_.start(std::chrono::milliseconds(device_.settings().handshake_ms));
  if (send_own_message() != 0) end(Outcome::broken, "the peer gave up before it was accepted");
}

void SocketHandshake::describe_this_side(Message::Kind kind, const Offer& offer) {
  // A subnet manager can assign another LID while the IA is open.
  const PortAddress port = device_.query_port_address();
  private_data_ = Payload(offer.private_data);
  own_ = {.kind = kind,
          .service = offer.service,
          .queue_number = offer.pair.qp_num,
          .lid = port.lid,
          .reads_in = offer.reads_in,
          .mtu = device_.mtu(),
          .private_data = private_data_.bytes()};
  std::ranges::copy(port.gid.raw, own_.gid.begin());
}

int SocketHandshake::send_own_message() noexcept {
  const Address local = socket_.local_address();
  std::memcpy(own_.sender.data(), local.get(), local.size());
  return socket_.send(encode(own_).bytes());
}

// As in OpenFabrics uDAPL, no path record is asked for: the site's settings take its place.
Path SocketHandshake::path_to(const Message& peer) const noexcept {
  const Settings& settings = device_.settings();
  const auto peer_mtu = static_cast<ibv_mtu>(peer.mtu.value_or(device_.mtu_of_old_peers()));
  Path path{.address = {.dlid = peer.lid,
                        .sl = static_cast<std::uint8_t>(settings.service_level),
                        .port_num = device_.port()},
            .partition = device_.partition(),
            .mtu = std::min(device_.mtu(), peer_mtu),
            .remote_queue_number = peer.queue_number,
            .send_psn = first_psn,
            .receive_psn = first_psn,
            .ack_timer = static_cast<std::uint8_t>(settings.ack_timer)};
  if (settings.global_routing != 0) {
    path.address.is_global = 1;
    path.address.grh.hop_limit = static_cast<std::uint8_t>(settings.hop_limit);
    path.address.grh.traffic_class = static_cast<std::uint8_t>(settings.traffic_class);
    std::ranges::copy(peer.gid, std::begin(path.address.grh.dgid.raw));
  }
  return path;
}

void SocketHandshake::advance() noexcept {
  try {
    switch (state_) {
      case State::opening_socket: return send_request();
      case State::awaiting_reply: return take_reply();
      case State::awaiting_ready: return take_ready(/*overdue=*/false);
      default:
        // Unread bytes would turn this side's close into a reset.
        socket_.start_next_message();
        socket_.receive();
        return end(Outcome::disconnected, "the peer disconnected");
    }
  } catch (const std::exception& error) {
    end(Outcome::broken, error.what());
  }
}

void SocketHandshake::send_request() {
  int failure = socket_.connect_result();
  if (failure == 0) failure = send_own_message();
  if (failure != 0) return fail_to_connect(failure);
  state_ = State::awaiting_reply;
  watch_.start(socket_.descriptor(), EPOLLIN);
}

void SocketHandshake::take_reply() {
  if (!socket_.receive()) return end(Outcome::refused, "the peer dropped the request");
  // A copy, because the owner may destroy this object while it uses the private data.
  const Payload bytes(socket_.received());
  const auto [state, reply] = decode(bytes.bytes());
  if (state == Decoded::State::partial) return;
  if (state == Decoded::State::malformed) {
    return end(Outcome::broken, "what listens there does not speak the scm set-up");
  }
  switch (reply.kind) {
    // TCP connects a socket to itself if its own port happens to be the one that nobody listens on.
    case Message::Kind::request: return fail_to_connect(ECONNREFUSED);
    case Message::Kind::provider_reject:
      return end(Outcome::refused, "the peer dropped the request");
    case Message::Kind::consumer_reject:
      return end(Outcome::peer_rejected, "the peer's consumer rejected the request",
                 reply.private_data);
    case Message::Kind::reply: break;
  }
  if (reply.service != own_.service) {
    return end(Outcome::broken, "the peer accepted with a queue pair of another type");
  }
  if (reply.reads_in) owner_.limit_reads_out(*reply.reads_in);
  owner_.prepare(path_to(reply));
  if (socket_.send(ready_message) != 0) {
    return end(Outcome::broken, "the peer gave up after accepting");
  }
  state_ = State::connected;
  owner_.established(reply.private_data);
}

// The socket is read even when the time is up, because it may be this process that was slow.
void SocketHandshake::take_ready(bool overdue) noexcept {
  // A disconnect may follow at once, and must stay in the socket.
  if (!socket_.receive(ready_message.size())) {
    return end(Outcome::broken, "the peer gave up before it was accepted");
  }
  if (socket_.received().size() < ready_message.size()) {
    if (overdue) end(Outcome::broken, "the peer did not answer within DAPL_SCM_HANDSHAKE_MS");
    return;
  }
  if (!is_ready_message(socket_.received())) {
    return end(Outcome::broken, "the peer answered the reply with something other than ready");
  }
  ready_timer_.stop();
  state_ = State::connected;
  owner_.established({});
}

void SocketHandshake::fail_to_connect(int number) noexcept {
  if (number == ECONNREFUSED) {
    return end(Outcome::refused, "nobody listens there with the scm set-up");
  }
  if (number == ECONNRESET || number == EPIPE) {
    return end(Outcome::refused, "the peer dropped the request");
  }
  const bool unreachable = number == EHOSTUNREACH || number == ENETUNREACH || number == ETIMEDOUT;
  end(unreachable ? Outcome::unreachable : Outcome::broken,
      Error::from_errno(number, DAT_RESOURCE_TEP, "the set-up's TCP connection failed").what());
}

void SocketHandshake::end(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  state_ = State::over;
  watch_.stop();
  ready_timer_.stop();
  owner_.ended(outcome, cause, reject_data);
}

}  // namespace dapl::verbs::scm
