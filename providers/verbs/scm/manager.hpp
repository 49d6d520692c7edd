// The scm set-up: queue pair details go over a TCP socket, so the fabric needs no IP address.
#pragma once

#include "providers/verbs/scm/handshake.hpp"
#include "providers/verbs/scm/listener.hpp"

namespace dapl::verbs::scm {

class SocketManager final : public ConnectionManager {
 public:
  SocketManager(TransportHost& host, const Device& device) noexcept
      : host_(host), device_(device) {}

  void describe(Capabilities& can) const noexcept override {
    can.max_connect_data = can.max_accept_data = can.max_reject_data = max_private_data;
  }
  std::size_t datagram_request_room() const noexcept override { return max_private_data; }
  std::uint32_t datagram_q_key() const noexcept override { return q_key; }

  std::unique_ptr<Listener> listen(ListenerHost& host,
                                   std::optional<Qualifier> qualifier) override {
    return std::make_unique<SocketListener>(host_, device_, host, qualifier);
  }
  std::unique_ptr<Handshake> create_handshake(Handshake::Owner& owner) override {
    return std::make_unique<SocketHandshake>(host_.reactor(), device_, owner);
  }
  std::unique_ptr<ConnectionManager> create_worker(TransportHost& host) override {
    return std::make_unique<SocketManager>(host, device_);
  }

 private:
  TransportHost& host_;
  const Device& device_;
};

}  // namespace dapl::verbs::scm
