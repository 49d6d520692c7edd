#pragma once

#include <list>
#include <optional>

#include "dapl/provider/transport.hpp"
#include "providers/shm/socket.hpp"

namespace dapl::shm {

class Request final : public dapl::Request {
 public:
  Request(Socket requester, pid_t process) noexcept : socket(std::move(requester)), peer(process) {}

  void reject(Bytes private_data) noexcept override {
    socket.send({.step = Greeting::Step::reject, .private_data = private_data});
  }

  Socket socket;
  pid_t peer;
};

class Listener final : public dapl::Listener {
 public:
  /// Throws Error.
  Listener(TransportHost& adapter, ListenerHost& host, std::optional<Qualifier> qualifier);

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  /// Has connected, but not yet sent its request.
  struct Caller {
    Caller(Listener& listener, Socket accepted, pid_t process);

    Socket socket;
    pid_t peer;
    Watch watch;
    Timer timer;
  };

  void bind_any();
  void accept_callers();
  void pause(int failure) noexcept;
  /// False if the caller is still silent. Otherwise it has been dismissed.
  bool hear(Caller& caller);
  void hear_last(Caller& caller, const char* cause);
  void dismiss(const Caller& caller) noexcept;
  void note_refusal(const char* cause) const noexcept;

  TransportHost& adapter_;
  ListenerHost& host_;
  Qualifier qualifier_ = 0;
  Socket socket_;
  Watch watch_;
  Timer resume_;
  bool starved_ = false;
  std::list<Caller> callers_;  // oldest first
};

}  // namespace dapl::shm
