#include "providers/verbs/scm/listener.hpp"

#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <new>

namespace dapl::verbs::scm {
namespace {

Socket listen_on(const Address& address, std::optional<Qualifier> qualifier) {
  const std::uint16_t port = qualifier ? tcp_port_for(*qualifier) : 0;
  Socket socket(address.family());
  // To the kernel, port 0 means any.
  const int failure = qualifier && port == 0 ? EACCES : socket.listen(address.with_port(port));
  if (failure == EADDRINUSE || failure == EACCES) {
    throw Error(DAT_CONN_QUAL_IN_USE, "cannot listen on TCP port %u of %s (the qualifier + %u): %s",
                port, address.text().c_str(), port_offset,
                failure == EACCES ? "it is reserved; use a qualifier from 24 to 64535"
                                  : "it is in use; see \"ss -ltp\"");
  }
  if (failure != 0) {
    throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on TCP port %u of %s",
                            port, address.text().c_str());
  }
  return socket;
}

}  // namespace

SocketRequest::SocketRequest(Socket socket, const Address& peer, const Message& request) noexcept
    : ConnectRequest(peer, request.service, {.reads_in = request.reads_in}, request.private_data),
      socket_(std::move(socket)),
      request_(request) {
  request_.private_data = {};
}

// OpenFabrics would answer a bare close with a second, malformed request, so even a request that is
// merely dropped gets a reject.
void SocketRequest::send_reject(Message::Kind kind, Bytes private_data) noexcept {
  const Socket socket = take_socket();
  if (!socket) return;
  Message reject = request_;
  reject.kind = kind;
  reject.private_data = private_data;
  socket.send(encode(reject).bytes());
}

/// Collects the request of an accepted socket.
class SocketListener::RequestReader final : public soft::Acceptor::Pending {
 public:
  RequestReader(const SocketListener& listener, Socket socket, const Address& peer) noexcept
      : listener_(listener), socket_(std::move(socket)), peer_(peer) {}

  int descriptor() const noexcept override { return socket_.descriptor(); }

  bool read_request() override {
    if (!socket_.receive()) return true;
    const Payload bytes(socket_.received());
    const auto [state, message] = decode(bytes.bytes());
    if (state == Decoded::State::partial) return false;
    if (state == Decoded::State::malformed || message.kind != Message::Kind::request) {
      log_drop("it is no scm request");
      return true;
    }
    auto request = std::make_unique<SocketRequest>(std::move(socket_), peer_, message);
    const RequestInfo info = request->info(listener_.device_.max_reads_in());
    listener_.host_.request_arrived(std::move(request), info);
    return true;
  }

  void log_drop(const char* cause) const noexcept override try {
    if (!dat::logging(dat::Topic::connection)) return;
    dat::log(dat::Topic::connection, "dropped a request from %s for qualifier %" PRIu64 ": %s",
             peer_.text().c_str(), listener_.qualifier_, cause);
  } catch (const std::bad_alloc&) {  // There is no memory to say who it was.
  }

 private:
  const SocketListener& listener_;
  Socket socket_;
  Address peer_;
};

SocketListener::SocketListener(TransportHost& transport, const Device& device, ListenerHost& host,
                               std::optional<Qualifier> qualifier)
    : device_(device),
      host_(host),
      socket_(listen_on(device.address(), qualifier)),
      qualifier_(qualifier.value_or(socket_.local_address().port() - port_offset)),
      acceptor_(transport, socket_.descriptor(), qualifier_,
                std::chrono::milliseconds(device.settings().handshake_ms),
                [this]() -> std::unique_ptr<soft::Acceptor::Pending> {
                  Address peer;
                  Socket socket = socket_.accept(peer);
                  if (!socket) return nullptr;
                  return std::make_unique<RequestReader>(*this, std::move(socket), peer);
                }) {}

}  // namespace dapl::verbs::scm
