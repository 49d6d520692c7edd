// Carries out this end's requests.
//
// A send that has been copied into the FIFO is complete, since the peer's mapping keeps it whatever
// becomes of this process. Anything else completes when it has been carried out.
#pragma once

#include "providers/shm/context.hpp"
#include "providers/shm/fifo_reader.hpp"

namespace dapl::shm {

class Requester {
 public:
  Requester(Context& context, const Fifo& requests, const Fifo& responses) noexcept;

  /// See Connection::send_at_once.
  [[gnu::always_inline]] bool send_at_once(Bytes message, Peer& peer) noexcept {
    if (!requests_.fits_cell(0, message)) [[unlikely]] {
      return send_through_arena(message);
    }
    requests_.write_cell(Kind::send, nullptr, message);
    ++sent_;
    peer.notify(on_request);
    return true;
  }
  /// `work` has just joined the queue.
  void post(const Work& work) noexcept;

  [[gnu::always_inline]] void expect_post() const noexcept { requests_.expect_write(); }
  [[gnu::always_inline]] void expect_cell() const noexcept { requests_.expect_cell(); }
  [[gnu::always_inline]] void use_idle_moment() noexcept { requests_.prepare_fragments(); }
  void end_stream() noexcept { requests_.end_stream(); }

  bool idle() const noexcept { return queue_.empty(); }
  bool has_unsent() const noexcept { return next_ != queue_.tail(); }
  /// Whether the peer has finished every request that is in the FIFO, completed sends included.
  bool all_taken() noexcept {
    requests_.read_acks();
    return requests_.delivered() == sent_;
  }

  /// True if it got anywhere.
  bool progress() noexcept;

  /// Completes what the peer has finished, and starts nothing.
  void collect() noexcept;
  /// Fails the request at which the peer stopped, if it is still outstanding.
  void blame(Status status) noexcept;
  /// Fails the oldest request if its memory is no longer registered.
  void check_oldest() noexcept;

  bool exposes(const SegmentTest& test) noexcept {
    return requests_.exposes(test) || responses_.exposes(test);
  }
  void abandon_zero_copies() noexcept { requests_.abandon_zero_copies(); }

 private:
  bool send_through_arena(Bytes message) noexcept;
  template <Kind kind>
  bool post_in_cell(const Work& work) noexcept;
  bool transmit() noexcept;
  bool try_directly(const Work& work) noexcept;
  Advance write_short(const Work& work) noexcept;
  Advance write_fragments(const Work& work) noexcept;
  bool take_responses() noexcept;
  /// The request that a response of this length is for; null if the connection has failed.
  const Work* answered_request(std::uint32_t length) noexcept;
  bool take_fragments() noexcept;
  Advance take_fragment(CellHeader cell) noexcept;
  bool retire() noexcept;
  void complete_oldest() noexcept;
  /// How many messages went into the FIFO before the oldest request.
  std::uint32_t sent_before_oldest() const noexcept { return sent_ - (next_ - queue_.head()); }

  FifoWriter requests_;
  /// How many messages are, or have been, wholly in the FIFO.
  std::uint32_t sent_ = 0;
  /// The first request that is not yet wholly in the FIFO.
  Sequence next_;
  /// So many requests, from the oldest, reach to the last one that has a zero-copy fragment.
  std::uint32_t zero_copy_span_ = 0;
  std::uint32_t responses_due_ = 0;
  Context& context_;
  const WorkQueue& queue_;
  FifoReader responses_;
};

}  // namespace dapl::shm
