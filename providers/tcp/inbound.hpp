// The receiving half of a stream: checks the peer's frames and carries them out. It knows nothing
// of sockets, and trusts nothing that it is given.
//
// Requests are carried out in order, so all of them wait behind a message that has no receive.
// Responses do not: to reach them, the waiting requests are moved to a backlog.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "providers/soft/keys.hpp"
#include "providers/soft/placement.hpp"
#include "providers/tcp/backlog.hpp"
#include "providers/tcp/outbound.hpp"

namespace dapl::tcp {

class Inbound {
 public:
  /// Why consume() stopped.
  enum class Stop : std::uint8_t {
    need_input,  // it needs more bytes than are left
    stalled,     // a request has to wait for a receive, and has been left in the input
    disconnect,  // the peer has disconnected, and none of its requests is left to carry out
    ready,       // the ready-to-receive message has come; call again for what follows
    terminated,  // the host has been told that the connection is broken
  };

  Inbound(ConnectionHost& host, soft::Keys& keys, soft::Requester peer, Outbound& outbound,
          BufferPool& buffers) noexcept
      : host_(host), keys_(keys), peer_(peer), outbound_(outbound), backlog_(buffers) {}

  /// The first frame must be the message `awaited`, unless that is Ready::none.
  void start(bool crc, Ready awaited) noexcept {
    crc_ = crc;
    awaited_ = awaited;
  }

  /// Takes what it can from the front of `input`. Offer the rest again, with whatever follows it;
  /// unless stalled, it is less than a frame.
  Stop consume(Bytes& input) noexcept;

  /// Where the next bytes of the stream belong, if they are payload that can go straight there.
  /// Good only while no input is left over, and until the provider returns to the core.
  soft::Cursor::Described destination(std::span<iovec> vectors) noexcept;
  /// `count` bytes have been put where destination() said.
  void placed(std::size_t count) noexcept { done_ += static_cast<std::uint32_t>(count); }

  /// Whether the last message was large. The next probably is too, so it pays to read only its
  /// header at first, and then its payload straight into place.
  bool in_bulk() const noexcept { return bulk_ && backlog_.empty(); }

  /// Whether the last consume() left a message waiting for a receive.
  bool needs_receive() const noexcept { return needs_receive_; }
  /// Until no message waits any more, moves requests to the backlog rather than stall. That also
  /// happens unasked while the sending half awaits something from the peer.
  void read_ahead() noexcept { reading_ahead_ = true; }
  bool backlog_full() const noexcept { return backlog_.full(); }
  /// The whole messages in the backlog that each need a receive.
  std::uint32_t backlog_messages() const noexcept { return backlog_messages_; }

  /// From now on, drops the first message that finds no receive and every request after it.
  void begin_disconnect() noexcept { disconnecting_ = true; }
  /// Whether the peer has sent a Notice::closing.
  bool peer_closing() const noexcept { return peer_closing_; }

 private:
  // Each of these returns nothing if the stream can go on.
  using Step = std::optional<Stop>;
  Step begin_frame(Bytes& input) noexcept;
  Step take_frame(Bytes& input, std::size_t size) noexcept;
  Step hold_request(Bytes& input, std::size_t size) noexcept;
  Step take_backlog() noexcept;
  Step discard_request(std::size_t size) noexcept;
  Step take_notice(Notice notice) noexcept;
  Step continue_frame(Bytes& input) noexcept;
  Step check_order() noexcept;
  Step locate_target() noexcept;
  Step locate_receive() noexcept;
  Step locate_read_sink() noexcept;
  Step end_data_frame() noexcept;
  Step take_ready(const std::byte* payload) noexcept;
  Step take_message(Bytes payload) noexcept;
  Step take_read_request(const ReadRequest& request) noexcept;
  Step take_atomic_request(const std::byte* payload) noexcept;
  Step take_atomic_response(const AtomicResponse& response) noexcept;
  Step take_immediate(std::uint32_t value) noexcept;

  // These end the connection.
  Stop malformed(Cause cause) noexcept;
  Stop refuse(Cause cause, std::string_view why, std::optional<ReadRequest> read = {}) noexcept;
  Stop bad_response() noexcept;
  Stop lost_read_sink() noexcept;

  std::optional<Notice> notice() const noexcept;
  bool is_request() const noexcept;
  void free_window(std::size_t size) noexcept;
  std::uint32_t& message_offset() noexcept;
  std::uint32_t& next_number(Queue queue) noexcept {
    return next_numbers_[static_cast<std::size_t>(queue)];
  }

  ConnectionHost& host_;
  soft::Keys& keys_;
  soft::Requester peer_;
  Outbound& outbound_;

  bool crc_ = false;
  bool needs_receive_ = false;
  bool reading_ahead_ = false;
  bool disconnecting_ = false;
  /// Whether this end, and the peer, have begun to drop every request.
  bool discarding_ = false, peer_discarding_ = false;
  bool peer_closing_ = false;
  bool bulk_ = false;
  Ready awaited_ = Ready::none;

  /// Whether the payload of `frame_` is still arriving, and how much of it has been placed.
  bool in_frame_ = false;
  Header frame_;
  std::uint32_t done_ = 0;
  /// Where the rest goes. The consumer can free that memory between calls, so each call runs
  /// locate_target() again.
  soft::Cursor target_;
  Segment write_target_{};
  /// What `frame_` answers, if it is a read response.
  Outbound::Answered answered_ = Outbound::Answered::nothing;

  /// While it is not empty, frames are taken only whole, so `in_frame_` is false between calls.
  Backlog backlog_;
  std::uint32_t backlog_messages_ = 0;
  /// The size of the request frames carried out or dropped, now and at the last window notice.
  std::uint64_t taken_bytes_ = 0, announced_bytes_ = 0;

  std::array<std::uint32_t, 4> next_numbers_{1, 1, 1, 1};
  // How much of each kind of message came in earlier frames.
  std::uint32_t send_offset_ = 0, response_offset_ = 0, write_offset_ = 0;
  /// A receive that takes immediate data reports the length of the write before it.
  std::uint32_t last_write_length_ = 0;
};

}  // namespace dapl::tcp
