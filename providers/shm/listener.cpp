#include "providers/shm/listener.hpp"

#include <cerrno>
#include <cinttypes>

namespace dapl::shm {

/// Takes the request from an accepted socket.
class Listener::RequestReader final : public soft::Acceptor::Pending {
 public:
  RequestReader(Listener& listener, Socket socket, pid_t peer) noexcept
      : listener_(listener), socket_(std::move(socket)), peer_(peer) {}

  int descriptor() const noexcept override { return socket_.get(); }
  void log_drop(const char* cause) const noexcept override { listener_.log_drop(cause); }

  bool read_request() override {
    Packet packet;
    const Socket::Received received = socket_.receive(packet);
    if (received != Socket::Received::packet) return received != Socket::Received::nothing;

    const auto decoded = decode_handshake(packet.bytes());
    const auto* handshake = std::get_if<Handshake>(&decoded);
    if (handshake == nullptr || handshake->step != Handshake::Step::request) {
      const HandshakeFault fault =
          handshake == nullptr ? std::get<HandshakeFault>(decoded) : HandshakeFault::malformed;
      // The answer bears this end's version, so the peer can tell its user the same.
      if (fault == HandshakeFault::other_version) socket_.send({.step = Handshake::Step::reject});
      log_drop(describe(fault));
      return true;
    }
    listener_.host_.request_arrived(std::make_unique<Request>(std::move(socket_), peer_),
                                    {.address = handshake->address.value_or(Address::loopback()),
                                     .private_data = handshake->private_data,
                                     .reads_in = handshake->reads_in,
                                     .reads_out = handshake->reads_out});
    return true;
  }

 private:
  Listener& listener_;
  Socket socket_;
  pid_t peer_;
};

Listener::Port::Port(Listener& listener, Socket listening)
    : socket(std::move(listening)),
      acceptor(listener.adapter_, socket.get(), listener.qualifier_, max_silence,
               [this, &listener] { return listener.accept(socket); }) {}

Listener::Listener(TransportHost& adapter, ListenerHost& host, std::optional<Qualifier> qualifier)
    : adapter_(adapter), host_(host), qualifier_(qualifier.value_or(0)) {
  own_.emplace(*this, qualifier ? listen_as(listener_name(qualifier_)) : listen_on_any());
  Socket common = Socket::open(DAT_RESOURCE_DEVICE);
  if (common.listen(common_name(qualifier_)) == 0) common_.emplace(*this, std::move(common));
}

Listener::Listener(TransportHost& adapter, ListenerHost& host, const Address& address,
                   Qualifier qualifier)
    : adapter_(adapter), host_(host), qualifier_(qualifier) {
  own_.emplace(*this, listen_as(listener_name(address, qualifier)));
}

Socket Listener::listen_as(std::string_view name) const {
  Socket socket = Socket::open(DAT_RESOURCE_DEVICE);
  if (const int failure = socket.listen(name)) {
    throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on qualifier %" PRIu64,
                            qualifier_);
  }
  return socket;
}

// Consumers keep such a qualifier in a 16-bit port. The search starts somewhere new each time, so
// that a latecomer to a listener that has gone does not reach the next one.
Socket Listener::listen_on_any() {
  constexpr Qualifier first = 32768;
  constexpr Qualifier count = 65536 - first;
  Socket socket = Socket::open(DAT_RESOURCE_DEVICE);
  const auto start = static_cast<Qualifier>(Clock::now().time_since_epoch().count());
  for (Qualifier tried = 0; tried < count; ++tried) {
    qualifier_ = first + (start + tried) % count;
    const int failure = socket.listen(listener_name(qualifier_));
    if (failure == 0) return socket;
    if (failure != EADDRINUSE) {
      throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on any qualifier");
    }
  }
  throw Error(DAT_CONN_QUAL_IN_USE, "every qualifier from 32768 to 65535 is in use");
}

std::unique_ptr<soft::Acceptor::Pending> Listener::accept(const Socket& listening) {
  Socket socket = listening.accept();
  if (!socket) return nullptr;
  if (const std::optional<pid_t> peer = socket.peer_of_same_user()) {
    return std::make_unique<RequestReader>(*this, std::move(socket), *peer);
  }
  log_drop("the peer is another user's process");
  errno = ECONNABORTED;
  return nullptr;
}

// Off by default: a stranger must not be able to fill the log.
void Listener::log_drop(const char* cause) const noexcept {
  dat::log(dat::Topic::connection, "%s: dropped a connection to qualifier %" PRIu64 ": %s",
           adapter_.name().c_str(), qualifier_, cause);
}

}  // namespace dapl::shm
