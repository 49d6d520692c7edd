#pragma once

#include <cstdint>
#include <string_view>

#include "providers/verbs/device.hpp"
#include "providers/verbs/handshake.hpp"
#include "providers/verbs/scm/socket.hpp"

namespace dapl::verbs::scm {

/// Request, reply and ready-to-use over one TCP socket. The socket then stays open, so that its
/// end tells of the peer's disconnect or death.
class SocketHandshake final : public Handshake {
 public:
  SocketHandshake(Reactor& reactor, const Device& device, Owner& owner) noexcept;
  SocketHandshake(const SocketHandshake&) = delete;
  SocketHandshake& operator=(const SocketHandshake&) = delete;
  ~SocketHandshake() override;

  void connect(const Address& peer, Qualifier qualifier, const Offer& offer) override;
  void accept(ConnectRequest& request, const Offer& offer) override;
  std::uint16_t local_port() const noexcept override { return socket_.local_address().port(); }

 private:
  enum class State : std::uint8_t {
    idle,
    opening_socket,
    awaiting_reply,
    awaiting_ready,
    connected,
    over,
  };

  void describe_this_side(Message::Kind kind, const Offer& offer);
  /// Sends `own_`; returns 0 or an errno.
  int send_own_message() noexcept;
  Path path_to(const Message& peer) const noexcept;

  void advance() noexcept;
  void send_request();
  void take_reply();
  void take_ready(bool overdue) noexcept;
  void fail_to_connect(int number) noexcept;
  void end(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;

  const Device& device_;
  Owner& owner_;
  State state_ = State::idle;
  /// The request or the reply. Its private data points into `private_data_`.
  Message own_;
  Payload private_data_;
  Socket socket_;
  Watch watch_;
  Timer ready_timer_;
};

}  // namespace dapl::verbs::scm
