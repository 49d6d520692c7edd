// Carries out the peer's requests, strictly one after another.
#pragma once

#include "providers/shm/context.hpp"
#include "providers/shm/fifo_reader.hpp"

namespace dapl::shm {

class Responder {
 public:
  /// What the request at the head of the FIFO waits for.
  enum class Wait : std::uint8_t { nothing, receive, peer };

  Responder(Context& context, const Fifo& requests, const Fifo& responses,
            const soft::Requester& identity, bool serves_reads) noexcept
      : serves_reads_(serves_reads),
        requests_(requests, context.peer),
        context_(context),
        identity_(identity),
        responses_(responses, context.peer) {}

  /// Whether serve() has something to look at.
  [[gnu::always_inline]] bool poll() noexcept {
    if (requests_.is_new(requests_.peek())) return wait_ != Wait::receive;
    streaming_ = false;
    return false;
  }
  [[gnu::always_inline]] void expect_request() const noexcept { requests_.expect_message(); }
  [[gnu::always_inline]] void expect_acks() const noexcept { requests_.expect_acks(); }
  /// True if it got anywhere.
  [[gnu::always_inline]] bool serve() noexcept {
    // Looking for a second message can cost a cache miss, which a lone one should not wait for.
    const std::uint32_t most = std::exchange(streaming_, true) ? tuning::batch : 1;
    wait_ = Wait::nothing;
    short_sends_served_ = 0;
    const CellHeader cell = requests_.peek();
    if (cell.flags() != CellHeader::short_form) return take_fragments();
    const bool moved = cell.kind() == Kind::send    ? take_short_sends(most)
                       : cell.kind() == Kind::write ? take_short_writes(most)
                                                    : take_short_reads(most);
    // A short cell that was neither taken nor has to wait is at fault, and the general path says
    // how.
    return moved || (wait_ == Wait::nothing && take_fragments());
  }

  /// By the last serve().
  std::uint32_t short_sends_served() const noexcept { return short_sends_served_; }
  /// Whether the last run of short sends ended for want of more.
  bool caught_up() const noexcept { return caught_up_; }

  /// Puts the sends that the peer has completed into the receives that are posted.
  void deliver_arrived() noexcept;
  std::uint32_t completed_sends() const noexcept { return requests_.completed_sends(); }
  /// Sends the acks that would otherwise be put off.
  void acknowledge() noexcept {
    if (requests_.owes_acks()) requests_.send_acks();
  }

  /// Whether requests have been served with no idle poll, and no end_stream(), since.
  bool streaming() const noexcept { return streaming_; }
  void end_stream() noexcept { streaming_ = false; }

  Wait waits_for() const noexcept { return wait_; }
  void receive_available() noexcept { wait_ = Wait::nothing; }

  bool exposes(const SegmentTest& test) noexcept {
    return responses_.exposes(test) || requests_.exposes(test);
  }
  void abandon_zero_copies() noexcept { responses_.abandon_zero_copies(); }

 private:
  // Each is true if it got anywhere.
  bool take_short_sends(std::uint32_t most) noexcept;
  bool take_short_writes(std::uint32_t most) noexcept;
  bool take_short_reads(std::uint32_t most) noexcept;
  bool take_fragments() noexcept;

  Advance take_fragment(CellHeader cell) noexcept;
  Advance take_send(const Fragment& fragment) noexcept;
  Advance take_write(const Fragment& fragment) noexcept;
  Advance take_read(const MessageHeader& message) noexcept;
  Advance take_atomic(const Fragment& fragment) noexcept;

  /// Null if the message must wait, or the connection has failed.
  const Work* match(std::uint32_t length) noexcept;
  /// Finds the memory that the peer asks for. False if the connection has failed.
  bool locate(const Target& target, soft::Access access, std::byte*& memory) noexcept;
  /// Lets the peer use the key by itself, if this end is not polling.
  void offer_grant(Key key) noexcept;
  Advance deliver(const Fragment& fragment, std::span<const Segment> target) noexcept;
  Advance respond(const Segment& memory) noexcept;
  [[gnu::cold]] void deny(soft::Denial denial) noexcept;

  Wait wait_ = Wait::nothing;
  bool streaming_ = false;
  bool serves_reads_;
  /// The response to the read at the head of the FIFO is written, but not yet fetched.
  bool responded_ = false;
  bool caught_up_ = false;
  std::uint32_t short_sends_served_ = 0;
  FifoReader requests_;
  Context& context_;
  ConnectionHost& host_ = context_.host;
  const soft::Keys& keys_ = context_.keys;
  soft::Requester identity_;
  FifoWriter responses_;
  /// What the atomic at the head of the FIFO found, while the response waits for room.
  std::optional<std::uint64_t> old_value_;
};

}  // namespace dapl::shm
