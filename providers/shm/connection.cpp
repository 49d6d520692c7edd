#include "providers/shm/connection.hpp"

#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <new>

#include "providers/shm/listener.hpp"

namespace dapl::shm {
namespace {

using namespace std::chrono_literals;
using Step = Handshake::Step;

constexpr Clock::duration redial_delay = 10ms;
constexpr std::string_view requester_left = "the requester gave up before the connection was made";
constexpr std::string_view request_dropped =
    "the listener dropped the request: it has closed, or its backlog is full";

bool peer_is_gone(int failure) noexcept { return failure == EPIPE || failure == ECONNRESET; }

}  // namespace

Connection::Connection(Transport& transport, ConnectionHost& host,
                       const ConnectionSpec& spec) noexcept
    : soft::Connection(transport.keys(), spec.zone),
      transport_(transport),
      scheduler_(transport.scheduler()),
      host_(host),
      reads_in_(spec.reads_in),
      reads_out_(spec.reads_out),
      watch_(transport.reactor(), [this](std::uint32_t) { on_readable(); }),
      timer_(transport.reactor(), [this] { on_timer(); }) {}

Connection::~Connection() {
  if (channel_) scheduler_.remove(*channel_);
}

bool Connection::reach(const Address& own, const ConnectSpec& spec) {
  own_address_ = own;
  socket_ = Socket::open(DAT_RESOURCE_TEP);
  return socket_.connect(listener_name(spec.address, spec.qualifier)) == 0 &&
         socket_.peer_of_same_user();
}

void Connection::connect(const ConnectSpec& spec) {
  qualifier_ = spec.qualifier;
  private_data_.assign(spec.private_data.begin(), spec.private_data.end());
  if (socket_) return send_request();
  if (!spec.address.is_wildcard() && !spec.address.is_local()) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "%s is not an address of this host, and shm reaches no other; use auto",
                spec.address.text().c_str());
  }
  socket_ = Socket::open(DAT_RESOURCE_TEP);
  dial();
}

void Connection::dial() {
  int failure = socket_.connect(listener_name(qualifier_));
  if (failure == ECONNREFUSED) failure = socket_.connect(common_name(qualifier_));
  if (failure == EAGAIN) return timer_.start(redial_delay);  // the kernel's backlog is full
  if (failure == ECONNREFUSED) {
    return abandon(Outcome::refused, "no shm adapter of this host listens on that qualifier");
  }
  failure == 0 ? send_request() : fail_connect(failure);
}

void Connection::send_request() {
  const std::optional<pid_t> peer = socket_.peer_of_same_user();
  if (!peer) {
    return abandon(Outcome::refused,
                   "the listener is another user's process, and shm connects only those of one");
  }
  peer_ = *peer;
  watch_.start(socket_.get(), EPOLLIN);
  const int failure =
      socket_.send({Step::request, reads_in_, reads_out_, private_data_, own_address_});
  private_data_ = std::vector<std::byte>();
  if (failure != 0) fail_connect(failure);
}

void Connection::fail_connect(int failure) {
  if (peer_is_gone(failure)) return abandon(Outcome::refused, request_dropped);
  throw Error::from_errno(failure, DAT_RESOURCE_TEP, "cannot connect to qualifier %" PRIu64,
                          qualifier_);
}

void Connection::accept(dapl::Request& request, Bytes private_data) {
  auto& requester = static_cast<Request&>(request);
  const Descriptor file = create_shared_file("dapl-shm", sizeof(Shared));
  shared_ = map_shared_file<Shared>(file);
  watch_.start(requester.socket.get(), EPOLLIN);
  int failure = requester.socket.send({.step = Step::offer}, scheduler_.ready_file().get());
  if (failure == 0) {
    failure =
        requester.socket.send({Step::accept, reads_in_, reads_out_, private_data}, file.get());
  }
  if (failure != 0 && !peer_is_gone(failure)) {
    watch_.stop();
    throw Error::from_errno(failure, DAT_RESOURCE_TEP, "cannot answer the connection request");
  }
  side_ = Side::acceptor;
  socket_ = std::move(requester.socket);
  peer_ = requester.peer;
  if (failure != 0) return abandon(Outcome::broken, requester_left);
  timer_.start(max_silence);
}

void Connection::resume() noexcept {
  channel_->receive_available();
  scheduler_.attend(*channel_);
  // A consumer that is still taking messages gets them all, however slow it is.
  if (channel_->peer_gone()) timer_.start(channel_->orphan_patience());
}

void Connection::begin_disconnect() noexcept {
  channel_->begin_disconnect();
  scheduler_.attend(*channel_);
}

bool Connection::finish_disconnect() noexcept {
  channel_->finish_disconnect();
  channel_->progress();
  scheduler_.attend(*channel_);
  return false;
}

void Connection::on_readable() noexcept {
  if (channel_) return read_doorbell();
  try {
    read_handshake();
  } catch (const std::exception& error) {
    abandon(Outcome::broken, error.what());
  }
}

void Connection::on_timer() noexcept {
  if (channel_) {
    // A receive that came in time counts, even if nobody has polled since.
    while (channel_->progress()) {
    }
    return channel_->give_up();
  }
  if (side_ == Side::acceptor) {
    on_readable();  // The silence may have been this process's own, if it was stopped.
    if (!channel_) abandon(Outcome::timed_out, "the requester did not confirm the connection");
    return;
  }
  try {
    dial();
  } catch (const std::exception& error) {
    abandon(Outcome::broken, error.what());
  }
}

void Connection::read_doorbell() noexcept {
  Packet packet;
  if (socket_.receive(packet) == Socket::Received::closed) {
    watch_.stop();
    channel_->peer_closed();
    timer_.start(channel_->orphan_patience());
  }
  channel_->doorbell_rang();
  scheduler_.wake(*channel_);
}

void Connection::read_handshake() {
  const bool connecting = side_ == Side::connector;
  Packet packet;
  Descriptor file;
  switch (socket_.receive(packet, &file)) {
    case Socket::Received::packet: break;
    case Socket::Received::nothing: return;
    case Socket::Received::closed:
      return connecting ? abandon(Outcome::refused, request_dropped)
                        : abandon(Outcome::broken, requester_left);
    case Socket::Received::file_lost:
      throw Error::from_errno(EMFILE, DAT_RESOURCE_TEP, "cannot take the peer's shared memory");
  }

  const auto decoded = decode_handshake(packet.bytes());
  const auto* handshake = std::get_if<Handshake>(&decoded);
  if (handshake == nullptr) {
    return abandon(Outcome::broken, describe(*std::get_if<HandshakeFault>(&decoded)));
  }
  if (connecting && handshake->step == Step::reject) {
    return abandon(Outcome::peer_rejected, "the peer rejected the request",
                   handshake->private_data);
  }
  if (handshake->step == (connecting ? Step::offer : Step::ready)) {
    peers_ready_set_ = scheduler_.map_ready_set(file);
    if (connecting) return;
  } else if (!connecting || handshake->step != Step::accept || !peers_ready_set_) {
    return abandon(Outcome::broken, describe(HandshakeFault::malformed));
  }
  scheduler_.reserve();
  if (!connecting) return establish({});

  shared_ = map_shared_file<Shared>(file);
  // An acceptor that has gone already will be noticed as any other peer's end is.
  const int failure = socket_.send({.step = Step::ready}, scheduler_.ready_file().get());
  if (failure != 0 && !peer_is_gone(failure)) {
    throw Error::from_errno(failure, DAT_RESOURCE_TEP, "cannot confirm the connection");
  }
  establish(handshake->private_data);
}

void Connection::establish(Bytes private_data) noexcept {
  timer_.stop();
  scheduler_.add(channel_, {host_, transport_.keys(), requester(), reads_in_ != 0, socket_,
                            transport_.copies_directly() ? peer_ : 0, peer_ == getpid(), *shared_,
                            *peers_ready_set_, side_});
  host_.established(0, private_data);
}

void Connection::abandon(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  watch_.stop();
  host_.ended(outcome, cause, reject_data);
}

}  // namespace dapl::shm
