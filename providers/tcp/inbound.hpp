// The receiving half of a stream: checks the peer's frames and carries them out. It knows nothing
// of sockets, and trusts nothing that it is given.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "providers/soft/keys.hpp"
#include "providers/soft/placement.hpp"
#include "providers/tcp/outbound.hpp"

namespace dapl::tcp {

class Inbound {
 public:
  /// Why consume() stopped.
  enum class Stop : std::uint8_t {
    hungry,      // it needs more bytes than are left
    stalled,     // a message has no receive
    ready,       // the ready-to-receive message has come; call again for what follows
    terminated,  // the host has been told that the connection is broken
  };

  Inbound(ConnectionHost& host, soft::Keys& keys, soft::Requester peer, Outbound& outbound) noexcept
      : host_(host), keys_(keys), peer_(peer), outbound_(outbound) {}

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
  /// So many bytes have been put there.
  void placed(std::size_t count) noexcept { done_ += static_cast<std::uint32_t>(count); }

  /// Whether the latest message is big enough that copying the next would cost more than the
  /// system call that avoids it.
  bool in_bulk() const noexcept { return bulk_; }

  /// From now on passes over everything but a Terminate. Call it only while stalled.
  void skim() noexcept { skimming_ = true; }

 private:
  // Each of these returns nothing if the stream can go on.
  using Step = std::optional<Stop>;
  Step begin_frame(Bytes& input) noexcept;
  Step continue_frame(Bytes& input) noexcept;
  Step check_order() noexcept;
  Step aim() noexcept;
  Step aim_at_receive() noexcept;
  Step aim_at_read() noexcept;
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

  std::uint32_t& message_offset() noexcept;
  std::uint32_t& next_number(Queue queue) noexcept {
    return next_numbers_[static_cast<std::size_t>(queue)];
  }

  ConnectionHost& host_;
  soft::Keys& keys_;
  soft::Requester peer_;
  Outbound& outbound_;

  bool crc_ = false;
  bool skimming_ = false;
  bool bulk_ = false;
  Ready awaited_ = Ready::none;

  /// Whether the payload of `frame_` is still arriving, and how much of it has been placed.
  bool in_frame_ = false;
  Header frame_;
  std::uint32_t done_ = 0;
  /// Where the rest goes. The consumer can free that memory, so aim() again in every call.
  soft::Cursor target_;
  Segment write_target_{};

  std::array<std::uint32_t, 4> next_numbers_{1, 1, 1, 1};
  // How much of each kind of message came in earlier frames.
  std::uint32_t send_offset_ = 0, response_offset_ = 0, write_offset_ = 0;
  /// Immediate data reports the length of the write before it.
  std::uint32_t last_write_length_ = 0;
};

}  // namespace dapl::tcp
