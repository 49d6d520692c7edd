// One stream on one socket: when to read and write it, and how it ends. handshake.cpp has the
// steps up to its establishment, and connection.cpp the rest.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "providers/soft/transport.hpp"
#include "providers/tcp/inbound.hpp"
#include "providers/tcp/outbound.hpp"
#include "providers/tcp/socket.hpp"

namespace dapl::tcp {

class Transport;

template <class Tag>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
using SendingHook = ListHook<struct SendingTag>;
using DeferredHook = ListHook<struct DeferredTag>;

class Connection final : public soft::Connection, public SendingHook, public DeferredHook {
 public:
  Connection(Transport& transport, ConnectionHost& host, const ConnectionSpec& spec) noexcept;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  void connect(const ConnectSpec& spec) override;
  void accept(dapl::Request& request, Bytes private_data) override;
  void post_request(const Work& work) noexcept override;
  void receive_available() noexcept override;

  /// Reads a bounded amount of what has arrived; true if there was any.
  bool receive() noexcept;
  /// Writes a bounded amount of what can go, and leaves the rest to the reactor.
  void flush() noexcept;

  /// While set, receive() is called unasked, so the reactor need not watch for input.
  void set_polled(bool polled) noexcept;

  /// Whether the peer's host still has to acknowledge something. If it has owed that for too long,
  /// the connection ends instead.
  bool check_delivery() noexcept;

 private:
  enum class Phase : std::uint8_t {
    requesting,      // the MPA request is not yet written
    awaiting_reply,  // it is
    awaiting_ready,  // the reply is written, and the ready-to-receive message is due
    listening,       // established, but the initiator has to speak first
    open,
    ended,
  };

  enum class Stall : std::uint8_t {
    none,
    fresh,      // a message has no receive
    backed_up,  // and more input is behind it, so the socket is no longer watched for that
    last_call,  // and the peer has gone
  };

  // handshake.cpp
  void write_request() noexcept;
  void read_reply() noexcept;
  void take_reply(const Greeting& reply, std::size_t size) noexcept;
  void fail_connect(int error) noexcept;
  void start_stream(const Terms& terms, Ready awaited) noexcept;
  void watch_peers_host() noexcept;
  void establish(Phase phase, Bytes private_data) noexcept;
  void on_handshake_timer() noexcept;

  // connection.cpp
  void on_ready(std::uint32_t events) noexcept;
  void on_ready_while_stalled(std::uint32_t events) noexcept;
  void start_stall_timer() noexcept;
  void on_stall_timer() noexcept;
  bool borrow_input() noexcept;
  /// `more` says whether the socket may hold more than was read.
  Transfer read_some(bool& more) noexcept;
  void consume_input() noexcept;
  void end_of_input(int error) noexcept;
  void update_watch() noexcept;
  void end(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;
  [[gnu::format(printf, 4, 5)]] void end_with_errno(Outcome outcome, int error, const char* format,
                                                    ...) noexcept;

  Transport& transport_;
  ConnectionHost& host_;
  Socket socket_;
  Phase phase_ = Phase::requesting;
  Stall stall_ = Stall::none;
  /// Output is waiting for the socket, or for its turn.
  bool wants_to_write_ = false;
  bool polled_ = false;
  /// False if there is no stream to close in good order, or no longer a peer to see it.
  bool peer_present_ = false;
  std::uint8_t nudges_left_ = 0;
  /// Why writing failed. What has arrived is still delivered before that is reported.
  int write_error_ = 0;

  /// The transport's round in which this connection last wrote a request.
  std::uint64_t written_in_round_ = 0;
  std::size_t deferred_bytes_ = 0;
  /// Input that could not be consumed yet.
  BufferPool::Loan input_;
  Outbound outbound_;
  Inbound inbound_;

  Depths depths_;
  std::uint16_t local_port_ = 0;
  Address peer_;
  std::vector<std::byte> unwritten_request_;

  Watch watch_;
  Timer handshake_timer_;
  Timer stall_timer_;
};

}  // namespace dapl::tcp
