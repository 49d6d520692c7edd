// The sending half of a stream. outbound.cpp turns requests, and responses to the peer's, into
// frames; completion.cpp completes the requests. Neither knows of sockets.
//
// A send completes once it is written. A write completes only once the peer has answered a later
// read, which proves that the data is in its memory. If the consumer posts no such read, an empty
// one is added, called a confirmation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "dapl/provider/connection.hpp"
#include "providers/soft/keys.hpp"
#include "providers/tcp/batch.hpp"
#include "providers/tcp/buffer.hpp"
#include "providers/tcp/mpa.hpp"
#include "providers/tcp/notice.hpp"

namespace dapl::tcp {

/// The key that read requests name as their sink. Responses are matched by order instead, since a
/// real key would tell the peer how to reach the rest of that region.
inline constexpr std::uint32_t read_sink_key = 0x100;

/// The Terminate code for a denied key. DDP's codes are for tagged frames, RDMAP's for the others.
Cause cause_of(soft::Denial denial, bool tagged) noexcept;

constexpr bool uses_receive(const Work& work) noexcept {
  return work.operation == Operation::send || work.operation == Operation::send_invalidate ||
         work.operation == Operation::write_immediate;
}

/// What the peer is owed for a read or an atomic.
struct Response {
  /// The message sequence number of the request.
  std::uint32_t number;
  bool atomic;
  union {
    ReadRequest read;
    AtomicResponse result;
  };
};

class Outbound {
 public:
  Outbound(ConnectionHost& host, const soft::Keys& keys, soft::Requester peer,
           BufferPool& buffers) noexcept
      : host_(host), keys_(keys), peer_(peer), buffers_(buffers) {}

  /// `payload_limit` is the most to put in one frame.
  void start(const Terms& terms, std::uint32_t payload_limit) noexcept;

  /// Keeps each frame within a TCP segment of this size, as RFC 5044 asks, unless the peer turns
  /// out to be Dapple. A card may refuse larger frames.
  void fit_frames_to(std::uint32_t segment_size) noexcept;

  /// Queues a message that the peer's consumer never sees: a Ready::send or a Ready::write.
  void send_empty(Ready kind) noexcept;
  /// Queues a notice, unless the peer is known not to be Dapple.
  void notify(Notice notice) noexcept;
  /// Lets a Dapple peer send request frames up to this many bytes from the start of the stream.
  void grant(std::uint64_t limit) noexcept;

  PeerKind peer_kind() const noexcept { return peer_kind_; }
  /// The peer's first frame was no Notice::window.
  void peer_is_not_dapple() noexcept;
  /// The peer has sent a Notice::window.
  void set_window(std::uint64_t limit) noexcept;

  /// Whether anything is unwritten, even if it has to wait for the peer.
  bool pending() const noexcept {
    return framed_.response != responses_queued_ || has_own_output();
  }
  /// Whether all that is unwritten is the response to one empty read.
  bool owes_only_confirmation() const noexcept;
  /// Whether requests cannot go on until a response or a larger window has been read.
  bool awaits_peer() const noexcept { return reads_in_flight(framed_) != 0 || lacks_window(); }
  bool lacks_window() const noexcept {
    return framed_.request_bytes >= window_ && framed_.request != host_.requests().tail();
  }
  /// Whether any message that takes a receive has been written.
  bool has_sent_messages() const noexcept { return framed_.send_number != first_send_number_; }

  /// Frames what can go now; false if nothing can. Nothing counts as sent until commit(), which
  /// must come before any other call.
  bool fill(Batch& batch) noexcept;
  /// The first `count` bytes of the batch have been written.
  void commit(const Batch& batch, std::size_t count) noexcept;

  /// Whether the read depth leaves room for another response. An endpoint whose depth is 0 still
  /// answers empty reads.
  bool can_respond(bool empty_read) const noexcept;
  void respond(const Response& response) noexcept;

  enum class Answered : std::uint8_t { nothing, confirmation, oldest_request };
  /// A response frame has arrived. Completes the writes and sends that came before its request,
  /// and says which request that is.
  Answered match_response() noexcept;
  /// The message sequence number of the read or atomic that the peer must answer next.
  std::uint32_t awaited_number() const noexcept { return answered_ + 1; }
  /// The response that match_response() identified has arrived in full.
  void complete_response(Answered answered) noexcept;

  /// Ends the connection as broken. From then on only responses that were already owed are sent,
  /// and final_output() tells the peer why.
  void terminate(const Terminate& message, std::string_view cause) noexcept;
  /// Ends the connection as broken, and fails the request that the peer's message blames.
  void peer_terminated(const Terminate& message) noexcept;
  bool terminated() const noexcept { return terminated_; }

  /// What must be written before the socket is closed, or null: the rest of a frame, and then a
  /// Terminate or a Notice::closing.
  BufferPool::Pointer final_output() noexcept;

 private:
  enum class Readiness : std::uint8_t { go, wait, wait_for_peer_kind, unregistered, no_depth };

  bool has_own_output() const noexcept {
    return framed_.request != host_.requests().tail() ||
           (framed_.due | framed_.unconfirmed_bytes) != 0 || remainder_;
  }
  /// Counts atomics and confirmations too.
  std::uint32_t reads_in_flight(const Position& at) const noexcept {
    return at.request_number - awaited_number();
  }
  std::uint32_t consumer_reads_in_flight(const Position& at) const noexcept {
    return reads_in_flight(at) - (at.confirmations - confirmations_answered_);
  }
  /// Whether a peer that may not be Dapple could take no further read of any kind.
  bool peer_depth_used_up(const Position& at) const noexcept {
    return peer_kind_ != PeerKind::dapple && reads_in_flight(at) >= wire_reads_out_;
  }

  // outbound.cpp. Each add_ function that returns a bool says whether it added a frame.
  bool add_frame(Batch& batch, Position& at) noexcept;
  bool add_empty_message(Batch& batch, Position& at) noexcept;
  bool add_request(Batch& batch, Position& at) noexcept;
  bool add_response(Batch& batch, Position& at) noexcept;
  bool add_confirmation(Batch& batch, Position& at) noexcept;
  bool add_peer_kind_probe(Batch& batch, Position& at) noexcept;
  void add_data(Batch& batch, Position& at, const Work& work) const noexcept;
  void add_read_or_atomic(Batch& batch, Position& at, const Work& work) noexcept;
  Readiness readiness_of(const Position& at, const Work& work) const noexcept;
  std::uint16_t next_payload(std::uint32_t left) const noexcept;

  // completion.cpp
  void complete_written() noexcept;
  void fail_oldest(Readiness readiness) noexcept;
  /// Whether the confirmation with this index is in flight, and was sent before that request.
  bool confirmation_precedes(std::uint32_t index, Sequence request) const noexcept;
  std::optional<Sequence> find_culprit(const Terminate& message) const noexcept;

  ConnectionHost& host_;
  const soft::Keys& keys_;
  soft::Requester peer_;
  BufferPool& buffers_;

  bool crc_ = false;
  bool terminated_ = false;
  /// False if the peer takes no empty reads. Writes then complete once they are written.
  bool confirms_writes_ = false;
  PeerKind peer_kind_ = PeerKind::other;
  Depths depths_;
  std::uint16_t wire_reads_out_ = 0;
  std::uint32_t payload_limit_ = max_payload;
  std::uint32_t payload_limit_for_dapple_ = max_payload;
  std::uint32_t first_send_number_ = 1;

  /// The peer's limit on Position::request_bytes, and ours on the peer's.
  std::uint64_t window_ = UINT64_MAX;
  std::uint64_t granted_ = window_size;

  /// Everything before this is in the kernel or in `remainder_`.
  Position framed_;
  /// Every request before this is wholly in the kernel.
  Sequence written_ = 0;
  /// The rest of a frame that the socket took part of. Copying it means that no reference to the
  /// consumer's memory outlives a call, and that a Terminate can always follow.
  BufferPool::Pointer remainder_;

  /// Counts the reads, atomics and confirmations that have been answered.
  std::uint32_t answered_ = 0;
  std::uint32_t confirmations_answered_ = 0;
  /// Encloses the remote addresses of the reads in flight.
  std::uint64_t reading_from_ = 0, reading_to_ = 0;

  /// A ring, allocated when the peer first reads.
  std::unique_ptr<Response[]> responses_;  // NOLINT(modernize-avoid-c-arrays)
  std::uint32_t response_mask_ = 0;
  std::uint32_t responses_queued_ = 0;

  /// A ring: for each confirmation in flight, the first request that it does not cover.
  std::array<Sequence, max_confirmations> confirmation_ends_{};

  std::optional<Terminate> own_terminate_;
};

}  // namespace dapl::tcp
