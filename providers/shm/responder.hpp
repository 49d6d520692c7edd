// Carries out the peer's requests, strictly one after another.
#pragma once

#include "providers/shm/lane_reader.hpp"
#include "providers/shm/link.hpp"

namespace dapl::shm {

class Responder {
 public:
  /// What the request at the head of the lane waits for.
  enum class Wait : std::uint8_t { nothing, receive, peer };

  Responder(Link& link, const Lane& requests, const Lane& responses,
            const soft::Requester& identity, bool serves_reads) noexcept
      : link_(link),
        requests_(requests, link.peer),
        responses_(responses, link.peer, on_progress),
        identity_(identity),
        serves_reads_(serves_reads) {}

  /// Whether serve() has something to look at.
  [[gnu::always_inline]] bool poll() noexcept {
    if (requests_.is_new(requests_.peek())) return wait_ != Wait::receive;
    requests_.expect_payload();
    streaming_ = false;
    return false;
  }
  /// True if it got anywhere.
  bool serve() noexcept;

  /// Puts the sends that the peer has completed into the receives that are posted.
  void deliver_arrived() noexcept;
  std::uint32_t completed_sends() const noexcept { return requests_.completed_sends(); }
  /// Sends the receipts that would otherwise be put off.
  void acknowledge() noexcept {
    if (requests_.owes_receipts()) requests_.send_receipts();
  }

  /// Whether requests have been served with no idle poll, and no end_stream(), since.
  bool streaming() const noexcept { return streaming_; }
  void end_stream() noexcept { streaming_ = false; }

  Wait waits_for() const noexcept { return wait_; }
  void receive_available() noexcept { wait_ = Wait::nothing; }
  /// From now on reads and atomics are passed over: nobody would take the responses.
  void peer_gone() noexcept { peer_gone_ = true; }

  bool exposed() const noexcept { return responses_.lending() || requests_.exposed(); }
  bool exposes(const SegmentTest& test) noexcept {
    return responses_.lends(test) || requests_.exposes(test);
  }
  void abandon_loans() noexcept { responses_.abandon_loans(); }

 private:
  Advance take_bare(Label label) noexcept;
  Advance take(Label label) noexcept;
  Advance take_send(const Fragment& fragment) noexcept;
  Advance take_write(const Fragment& fragment) noexcept;
  Advance take_read(const Subject& subject) noexcept;
  Advance take_atomic(const Fragment& fragment) noexcept;

  /// Null if the message must wait, or the connection has failed.
  const Work* match(std::uint32_t length) noexcept;
  Advance deliver(const Fragment& fragment, std::span<const Segment> target) noexcept;
  Advance respond(const Segment& memory) noexcept;
  Advance deny(soft::Denial denial) noexcept;

  Link& link_;
  Wait wait_ = Wait::nothing;
  LaneReader requests_;
  LaneWriter responses_;
  soft::Requester identity_;
  bool serves_reads_;
  bool peer_gone_ = false;
  bool streaming_ = false;
  /// The response to the read at the head of the lane is written, but still on loan.
  bool responded_ = false;
  /// What the atomic at the head of the lane found, while the response waits for room.
  std::optional<std::uint64_t> old_value_;
};

}  // namespace dapl::shm
