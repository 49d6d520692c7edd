#pragma once

#include <memory>
#include <optional>

#include "providers/soft/acceptor.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/handshake.hpp"
#include "providers/verbs/scm/socket.hpp"

namespace dapl::verbs::scm {

class SocketRequest final : public ConnectRequest {
 public:
  SocketRequest(Socket socket, const Address& peer, const Message& request) noexcept;
  /// Rejects it in the provider's name, unless it has been answered.
  ~SocketRequest() override { send_reject(Message::Kind::provider_reject, {}); }

  void reject(Bytes private_data) noexcept override {
    send_reject(Message::Kind::consumer_reject, private_data);
  }

  /// Without its private data.
  const Message& message() const noexcept { return request_; }
  Socket take_socket() noexcept { return std::move(socket_); }

 private:
  void send_reject(Message::Kind kind, Bytes private_data) noexcept;

  Socket socket_;
  Message request_;
};

class SocketListener final : public Listener {
 public:
  SocketListener(TransportHost& transport, const Device& device, ListenerHost& host,
                 std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  class RequestReader;

  const Device& device_;
  ListenerHost& host_;
  Socket socket_;
  Qualifier qualifier_;
  soft::Acceptor acceptor_;
};

}  // namespace dapl::verbs::scm
