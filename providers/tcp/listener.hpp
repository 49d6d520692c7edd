// A listening socket, and the connections that it has taken but whose MPA requests are still due.
#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <optional>

#include "dapl/provider/connection.hpp"
#include "providers/tcp/mpa.hpp"
#include "providers/tcp/socket.hpp"

namespace dapl::tcp {

class Transport;

class Request final : public dapl::Request {
 public:
  Request(Socket socket, const Address& peer, std::uint16_t local_port,
          const Greeting& greeting) noexcept;

  void reject(Bytes private_data) noexcept override;

  /// Without its private data.
  const Greeting& greeting() const noexcept { return greeting_; }
  const Address& peer() const noexcept { return peer_; }
  std::uint16_t local_port() const noexcept { return local_port_; }
  Socket& socket() noexcept { return socket_; }

 private:
  Socket socket_;
  Address peer_;
  std::uint16_t local_port_;
  Greeting greeting_;
};

class Listener final : public dapl::Listener {
 public:
  Listener(Transport& transport, ListenerHost& host, std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  struct Caller {
    Caller(Listener& listener, Socket accepted, const Address& address) noexcept;

    Socket socket;
    Address peer;
    Deadline since = Clock::now();
    std::size_t size = 0;
    std::array<std::byte, Greeting::max_size> received;
    Watch watch;
    std::list<Caller>::iterator place;
  };

  void take_caller();
  void admit(Socket socket, const Address& peer);
  /// True once the caller has been passed on or turned away.
  bool hear(Caller& caller) noexcept;
  void pass_on(Caller& caller, const Greeting& greeting);
  bool make_room() noexcept;
  void dismiss_oldest(const char* why) noexcept;
  void dismiss_overdue() noexcept;
  void rest() noexcept;
  void resume() noexcept;

  Transport& transport_;
  ListenerHost& host_;
  Socket socket_;
  Qualifier qualifier_ = 0;
  std::size_t max_callers_;
  bool shortage_logged_ = false;
  /// Oldest first.
  std::list<Caller> callers_;
  Watch watch_;
  Timer rest_timer_;
  Timer overdue_timer_;
};

}  // namespace dapl::tcp
