// Sets a connection up, and then stands between the core, the socket and the channel.
#pragma once

#include <optional>
#include <vector>

#include "providers/shm/mapping.hpp"
#include "providers/shm/transport.hpp"

namespace dapl::shm {

class Connection final : public soft::Connection {
 public:
  Connection(Transport& transport, ConnectionHost& host, const ConnectionSpec& spec) noexcept;
  ~Connection() override;

  /// For an IA with the address `own`, before connect(): looks for the listener that TCP would
  /// find. False, at once, unless that is this user's and on this host. Throws Error.
  bool reach(const Address& own, const ConnectSpec& spec);

  void connect(const ConnectSpec& spec) override;
  void accept(dapl::Request& request, Bytes private_data) override;

  Shortcuts shortcuts() const noexcept override {
    return {.max_send_at_once = max_short, .needs_every_receive = false};
  }
  bool send_at_once(Bytes message) noexcept override { return channel_->send_at_once(message); }
  void post_request(const Work& work) noexcept override {
    channel_->post(work);
    scheduler_.attend(*channel_);
  }
  void receive_available() noexcept override {
    if (channel_ && channel_->lacks_receive()) resume();
  }

  void begin_disconnect() noexcept override;
  bool finish_disconnect() noexcept override;
  void deliver_arrived() noexcept override { channel_->deliver_arrived(); }
  bool quiesce() noexcept override { return !channel_ || channel_->quiesce(); }

  const char* transport_name() const noexcept override { return "shm"; }
  Obstacle obstacle() const noexcept override {
    return channel_ ? channel_->obstacle() : Obstacle::none;
  }

 private:
  void dial();
  void send_request();
  void fail_connect(int failure);
  void resume() noexcept;
  void on_readable() noexcept;
  void on_timer() noexcept;
  void read_doorbell() noexcept;
  void read_handshake();
  void establish(Bytes private_data) noexcept;
  void abandon(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;

  Transport& transport_;
  Scheduler& scheduler_;
  ConnectionHost& host_;
  std::uint32_t reads_in_, reads_out_;
  Side side_ = Side::connector;
  pid_t peer_ = 0;
  // Kept until the listener has room for the request.
  Qualifier qualifier_ = 0;
  std::vector<std::byte> private_data_;
  std::optional<Address> own_address_;

  // The channel goes first: the peer must find its close_reason when the socket closes.
  Socket socket_;
  Mapping<Shared> shared_;
  std::shared_ptr<ReadySet> peers_ready_set_;
  Watch watch_;
  Timer timer_;
  std::optional<Channel> channel_;
};

}  // namespace dapl::shm
