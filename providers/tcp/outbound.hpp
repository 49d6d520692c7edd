// The sending half of a stream: turns requests, and responses to the peer's, into frames, and
// completes the requests. It knows nothing of sockets.
#pragma once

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

namespace dapl::tcp {

/// The key that read requests name as their sink. Responses are matched by order instead, since a
/// real key would tell the peer how to reach the rest of that region.
inline constexpr std::uint32_t read_sink_key = 0x100;

/// What a denied key is called in a Terminate. DDP checks a tagged frame, RDMAP all others.
Cause cause_of(soft::Denial denial, bool tagged) noexcept;

/// What the peer is owed for a read or an atomic.
struct Response {
  /// Of the request.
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

  /// Queues a message that the peer's consumer never sees: a Ready::send or a Ready::write.
  void send_empty(Ready kind) noexcept;

  /// Whether anything is unwritten, even if it has to wait for the peer.
  bool pending() const noexcept {
    return framed_.request != host_.requests().tail() || framed_.response != responses_queued_ ||
           framed_.empty_send_due || framed_.empty_write_due || remainder_;
  }

  /// Frames what can go now; false if nothing can. Nothing counts as sent until commit(), which
  /// must come before any other call.
  bool fill(Batch& batch) noexcept;
  /// The first `count` bytes of the batch have been written.
  void commit(const Batch& batch, std::size_t count) noexcept;

  /// Whether the read depth leaves room for another response.
  bool can_respond() const noexcept { return responses_queued_ - framed_.response < depths_.in; }
  void respond(const Response& response) noexcept;

  /// The read or atomic that the peer must answer next, or null.
  const Work* awaited() const noexcept {
    return host_.requests().head() != written_ ? &host_.requests().front() : nullptr;
  }
  /// The number that its request carried.
  std::uint32_t awaited_number() const noexcept { return answered_ + 1; }
  void complete_awaited() noexcept;

  /// Ends the connection as broken. From then on only responses that were already owed are sent,
  /// and last_words() tells the peer why.
  void terminate(const Terminate& message, std::string_view cause) noexcept;
  /// Ends the connection as broken, and fails the request that the peer's message blames.
  void peer_terminated(const Terminate& message) noexcept;
  bool terminated() const noexcept { return terminated_; }

  /// What must be written before the socket is closed, or null: the rest of a frame, a Terminate.
  BufferPool::Loan last_words() noexcept;

 private:
  enum class Verdict : std::uint8_t { go, wait, unregistered, no_depth };

  bool add_frame(Batch& batch, Position& at) noexcept;
  bool add_request(Batch& batch, Position& at) noexcept;
  bool add_response(Batch& batch, Position& at) noexcept;
  void add_data(Batch& batch, Position& at, const Work& work) const noexcept;
  void add_question(Batch& batch, Position& at, const Work& work) noexcept;
  Verdict judge(const Position& at, const Work& work) const noexcept;
  void fail_oldest(Verdict verdict) noexcept;
  std::uint16_t next_payload(std::uint32_t left) const noexcept;
  void complete_written() noexcept;
  std::optional<Sequence> find_culprit(const Terminate& message) const noexcept;

  ConnectionHost& host_;
  const soft::Keys& keys_;
  soft::Requester peer_;
  BufferPool& buffers_;

  bool crc_ = false;
  bool terminated_ = false;
  Depths depths_;
  std::uint32_t payload_limit_ = max_payload;

  /// Everything before this is in the kernel or in `remainder_`.
  Position framed_;
  /// Every request before this is wholly in the kernel.
  Sequence written_ = 0;
  /// The rest of a frame that the socket took part of. Copying it means that no reference to the
  /// consumer's memory outlives a call, and that a Terminate can always follow.
  BufferPool::Loan remainder_;

  /// Counts the reads and atomics that have completed.
  std::uint32_t answered_ = 0;
  /// Encloses the remote addresses of the reads in flight.
  std::uint64_t reading_from_ = 0, reading_to_ = 0;

  /// A ring, made when the peer first reads.
  std::unique_ptr<Response[]> responses_;  // NOLINT(modernize-avoid-c-arrays)
  std::uint32_t response_mask_ = 0;
  std::uint32_t responses_queued_ = 0;

  std::optional<Terminate> farewell_;
};

}  // namespace dapl::tcp
