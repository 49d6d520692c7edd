#include "providers/tcp/listener.hpp"

#include <array>
#include <memory>
#include <utility>

#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

Socket listen_on(const Address& address, std::optional<Qualifier> qualifier) {
  const std::uint16_t port = qualifier ? port_for(*qualifier) : 0;
  if (qualifier && port == 0) {
    throw Error(DAT_CONN_QUAL_IN_USE, "qualifier 0 is no TCP port; use dat_psp_create_any");
  }
  Socket socket = Socket::open(address);
  if (!socket) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open a socket");
  const int error = socket.listen(address.with_port(port));
  if (error == EACCES) {
    throw Error(DAT_CONN_QUAL_IN_USE, "TCP port %u is privileged; use a qualifier from 1024 up",
                port);
  }
  if (error != 0) {
    throw Error::from_errno(error, DAT_RESOURCE_DEVICE, "cannot listen on %s port %u",
                            address.text().c_str(), port);
  }
  return socket;
}

void log_dropped(const Address& peer, const char* why) noexcept try {
  if (!dat::logging(dat::Topic::connection)) return;
  dat::log(dat::Topic::connection, "dropped a request from %s port %u: %s", peer.text().c_str(),
           peer.port(), why);
} catch (const std::bad_alloc&) {
  dat::log(dat::Topic::connection, "dropped a request: %s", why);
}

/// Collects the MPA request of an accepted socket.
class RequestReader final : public soft::Acceptor::Pending {
 public:
  RequestReader(ListenerHost& host, Socket socket, const Address& peer,
                std::uint16_t local_port) noexcept
      : host_(host), socket_(std::move(socket)), peer_(peer), local_port_(local_port) {}

  int descriptor() const noexcept override { return socket_.get(); }
  void log_drop(const char* cause) const noexcept override { log_dropped(peer_, cause); }

  bool read_request() override {
    const Transfer got = socket_.read(std::span(received_).subspan(size_));
    if (got.count == 0 && !got.would_block()) return true;
    size_ += got.count;

    const auto [state, size, startup] =
        parse_startup_frame(StartupFrame::Kind::request, std::span(received_).first(size_));
    if (state == ParsedStartupFrame::State::partial) return false;
    if (state == ParsedStartupFrame::State::malformed || size != size_) {
      log_drop("it is no MPA request of revision 1 or 2");
    } else if (startup.markers) {
      log_drop("it asks for MPA markers");
      socket_.write(encode_rejection(startup, std::nullopt));
    } else {
      report(startup);
    }
    return true;
  }

 private:
  void report(const StartupFrame& startup) {
    // A requester that states no depths may still want to read.
    Depths depths = startup.enhanced ? startup.enhanced->depths : Depths{1, 1};
    if (depths.in == Depths::unstated) depths.in = 1;
    if (depths.out == Depths::unstated) depths.out = 1;
    host_.request_arrived(
        std::make_unique<Request>(std::move(socket_), peer_, local_port_, startup),
        {.address = peer_,
         .private_data = startup.private_data,
         .reads_in = depths.in,
         .reads_out = depths.out});
  }

  ListenerHost& host_;
  Socket socket_;
  Address peer_;
  std::uint16_t local_port_;
  std::size_t size_ = 0;
  std::array<std::byte, StartupFrame::max_size> received_;
};

}  // namespace

Request::Request(Socket socket, const Address& peer, std::uint16_t local_port,
                 const StartupFrame& startup) noexcept
    : socket_(std::move(socket)), peer_(peer), local_port_(local_port), startup_(startup) {
  startup_.private_data = {};
}

void Request::reject(Bytes private_data) noexcept try {
  socket_.write(encode_rejection(startup_, private_data));
} catch (const std::bad_alloc&) {
  log_dropped(peer_, "there is no memory for the rejection");
}

Listener::Listener(Transport& transport, ListenerHost& host, std::optional<Qualifier> qualifier)
    : host_(host),
      socket_(listen_on(transport.address(), qualifier)),
      qualifier_(qualifier ? *qualifier : socket_.local_address().port()),
      acceptor_(transport.host(), socket_.get(), qualifier_, transport.settings().handshake_timeout,
                [this] { return accept(); }) {}

std::unique_ptr<soft::Acceptor::Pending> Listener::accept() {
  Address peer;
  Socket socket = socket_.accept(peer);
  if (!socket) return nullptr;
  return std::make_unique<RequestReader>(host_, std::move(socket), peer, port_for(qualifier_));
}

}  // namespace dapl::tcp
