// One stream on one socket: when to read and write it, and how it ends. handshake.cpp has the
// steps up to its establishment, connection.cpp the transfer of data, and disconnect.cpp its end.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "providers/soft/transport.hpp"
#include "providers/tcp/inbound.hpp"
#include "providers/tcp/outbound.hpp"
#include "providers/tcp/response_delay.hpp"
#include "providers/tcp/socket.hpp"

namespace dapl::tcp {

class Transport;

template <class Tag>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
using StreamHook = ListHook<struct StreamTag>;
using SendingHook = ListHook<struct SendingTag>;
using DeferredHook = ListHook<struct DeferredTag>;

class Connection final : public soft::Connection,
                         public StreamHook,
                         public SendingHook,
                         public DeferredHook {
 public:
  Connection(Transport& transport, ConnectionHost& host, const ConnectionSpec& spec) noexcept;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  void connect(const ConnectSpec& spec) override;
  void accept(dapl::Request& request, Bytes private_data) override;
  void post_request(const Work& work) noexcept override;
  void receive_available() noexcept override;
  void begin_disconnect() noexcept override;
  bool finish_disconnect() noexcept override;
  void deliver_arrived() noexcept override;
  const char* transport_name() const noexcept override { return "tcp"; }
  Obstacle obstacle() const noexcept override;

  /// Reads a bounded amount of what has arrived; returns the bytes, or 1 for the stream's end.
  std::size_t receive() noexcept;
  /// Writes a bounded amount of what can go, and leaves the rest to the reactor.
  void flush() noexcept;

  /// While set, Transport::poll() calls receive(), so the reactor need not watch for input.
  void set_polled(bool polled) noexcept;

  /// The bytes that the peer's host has yet to acknowledge. If it has owed that for too long, the
  /// connection ends and the result is 0.
  std::size_t check_delivery() noexcept;
  /// Tells the peer that the socket is about to close because the process is exiting normally.
  void announce_exit() noexcept;

 private:
  enum class Phase : std::uint8_t {
    requesting,            // the MPA request is not yet written
    awaiting_reply,        // it is written, and the reply is due
    awaiting_ready,        // the reply is written, and the ready-to-receive message is due
    awaiting_first_frame,  // established, but MPA lets only the initiator send until then
    open,
    ended,
  };

  /// Why the socket is not being read: a message has no receive.
  enum class Stall : std::uint8_t {
    none,
    fresh,     // nothing else has happened since
    paused,    // more input has arrived, so the socket is watched only for a hang-up
    orphaned,  // the peer has gone, so the socket is not watched at all
  };

  /// How far this end's graceful disconnect has got.
  enum class Disconnect : std::uint8_t {
    none,
    finishing,     // every request has completed, and the peer has to close
    output_ended,  // a peer that takes no notices has been sent a FIN instead
  };

  /// The socket's state when it was first seen to retransmit without getting anywhere.
  struct Retransmission {
    Deadline since;
    std::uint64_t bytes_acknowledged;
    std::uint32_t packets_received;
  };

  // handshake.cpp
  void open_socket();
  void write_request() noexcept;
  bool wants_crc() const noexcept;
  void read_reply() noexcept;
  void take_reply(const StartupFrame& reply, std::size_t size) noexcept;
  void fail_connect(int error) noexcept;
  void start_stream(const Terms& terms, Ready awaited) noexcept;
  void watch_peers_host() noexcept;
  void establish(Phase phase, Bytes private_data) noexcept;
  void on_handshake_timer() noexcept;

  // connection.cpp
  void on_ready(std::uint32_t events) noexcept;
  void on_ready_while_stalled(std::uint32_t events) noexcept;
  void pause_input() noexcept;
  void read_ahead() noexcept;
  void write_output() noexcept;
  void on_stall_timer() noexcept;
  bool acquire_input() noexcept;
  /// `more` says whether the socket may hold more than was read.
  Transfer read_some(bool& more) noexcept;
  void consume_input() noexcept;
  void update_watch() noexcept;

  // disconnect.cpp
  void end_output_if_done() noexcept;
  void end_of_input(int error) noexcept;
  void keep_orphans() noexcept;
  void drop_orphans() noexcept;
  void check_blocked_response() noexcept;
  void end_for_silence() noexcept;
  void end(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;
  [[gnu::format(printf, 4, 5)]] void end_with_errno(Outcome outcome, int error, const char* format,
                                                    ...) noexcept;

  Transport& transport_;
  ConnectionHost& host_;
  Socket socket_;
  Phase phase_ = Phase::requesting;
  Stall stall_ = Stall::none;
  /// Output is waiting for room in the socket, or for other connections to have their turn.
  bool wants_to_write_ = false;
  bool polled_ = false;
  /// Whether set-up got as far as a stream, and the peer's end of it is still open.
  bool peer_present_ = false;
  /// Empty writes still to be sent to a responder that has been silent since its reply.
  std::uint8_t repeats_left_ = 0;
  bool on_this_host_ = false;
  Disconnect disconnect_ = Disconnect::none;
  /// Why the socket failed. What has arrived is still delivered before that is reported.
  int socket_error_ = 0;
  /// When the current wait for a receive began to count towards a time-out, or `never`.
  Deadline stalled_since_ = never;
  std::optional<Retransmission> retransmission_;

  /// The value of Transport::round() when this connection last wrote a request.
  std::uint64_t written_in_round_ = 0;
  std::size_t deferred_bytes_ = 0;
  ResponseDelay response_delay_;
  /// Input that could not be consumed yet.
  BufferPool::Pointer input_;
  Outbound outbound_;
  Inbound inbound_;

  Depths depths_;
  std::uint16_t local_port_ = 0;
  Address peer_;
  std::vector<std::byte> unwritten_request_;

  Watch watch_;
  Timer handshake_timer_;
  Timer stall_timer_;
  Timer response_timer_;
};

}  // namespace dapl::tcp
