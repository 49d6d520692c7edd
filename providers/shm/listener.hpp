#pragma once

#include <optional>

#include "providers/shm/socket.hpp"
#include "providers/soft/acceptor.hpp"

namespace dapl::shm {

class Request final : public dapl::Request {
 public:
  Request(Socket requester, pid_t process) noexcept : socket(std::move(requester)), peer(process) {}

  void reject(Bytes private_data) noexcept override {
    socket.send({.step = Handshake::Step::reject, .private_data = private_data});
  }

  Socket socket;
  pid_t peer;
};

class Listener final : public dapl::Listener {
 public:
  /// Throws Error.
  Listener(TransportHost& adapter, ListenerHost& host, std::optional<Qualifier> qualifier);
  /// Beside the TCP listener of an IA with this address.
  Listener(TransportHost& adapter, ListenerHost& host, const Address& address, Qualifier qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  class RequestReader;
  struct Port {
    Port(Listener& listener, Socket listening);

    Socket socket;
    soft::Acceptor acceptor;
  };

  Socket listen_as(std::string_view name) const;
  Socket listen_on_any();
  std::unique_ptr<soft::Acceptor::Pending> accept(const Socket& listening);
  void log_drop(const char* cause) const noexcept;

  TransportHost& adapter_;
  ListenerHost& host_;
  Qualifier qualifier_ = 0;
  /// Under listener_name() and common_name().
  std::optional<Port> own_, common_;
};

}  // namespace dapl::shm
