// A listening socket, and the MPA requests that arrive on it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "dapl/provider/connection.hpp"
#include "providers/soft/acceptor.hpp"
#include "providers/tcp/mpa.hpp"
#include "providers/tcp/socket.hpp"

namespace dapl::tcp {

class Transport;

class Request final : public dapl::Request {
 public:
  Request(Socket socket, const Address& peer, std::uint16_t local_port,
          const StartupFrame& startup) noexcept;

  void reject(Bytes private_data) noexcept override;

  /// Without its private data.
  const StartupFrame& startup() const noexcept { return startup_; }
  const Address& peer() const noexcept { return peer_; }
  std::uint16_t local_port() const noexcept { return local_port_; }
  Socket& socket() noexcept { return socket_; }

 private:
  Socket socket_;
  Address peer_;
  std::uint16_t local_port_;
  StartupFrame startup_;
};

class Listener final : public dapl::Listener {
 public:
  Listener(Transport& transport, ListenerHost& host, std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  std::unique_ptr<soft::Acceptor::Pending> accept();

  ListenerHost& host_;
  Socket socket_;
  Qualifier qualifier_;
  soft::Acceptor acceptor_;
};

}  // namespace dapl::tcp
