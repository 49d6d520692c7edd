// Carries out this end's requests.
//
// A send that has been copied into the lane is complete, since the peer's mapping keeps it whatever
// becomes of this process. Anything else completes when the peer has carried it out.
#pragma once

#include "providers/shm/lane_reader.hpp"
#include "providers/shm/link.hpp"

namespace dapl::shm {

class Requester {
 public:
  Requester(Link& link, const Lane& requests, const Lane& responses) noexcept;

  /// `work` has just joined the queue.
  [[gnu::always_inline]] void post(const Work& work) noexcept {
    if (queue_.size() == 1 && write_bare(work)) [[likely]] {
      ++next_;
      link_.host.complete_request(DAT_DTO_SUCCESS);
      requests_.notify();
    } else {
      transmit();
    }
  }

  [[gnu::always_inline]] void expect_post() const noexcept { requests_.expect_write(); }
  void end_stream() noexcept { requests_.end_stream(); }

  bool idle() const noexcept { return queue_.empty(); }

  /// True if it got anywhere.
  bool progress() noexcept;

  /// Whether the peer has taken every request, the sends that completed early too.
  bool all_taken() noexcept {
    requests_.read_receipts();
    return idle() && requests_.delivered() == next_ - first_;
  }

  /// Completes what the peer finished before it closed.
  void settle() noexcept;
  /// Fails the request at which the peer stopped, if it is still outstanding.
  void blame(Status status) noexcept;
  /// Fails the oldest request if its memory is no longer registered.
  void check_oldest() noexcept;

  bool exposed() const noexcept { return requests_.lending() || responses_.exposed(); }
  bool exposes(const SegmentTest& test) noexcept {
    return requests_.lends(test) || responses_.exposes(test);
  }
  void abandon_loans() noexcept { requests_.abandon_loans(); }

 private:
  static std::uint8_t flags_of(const Work& work) noexcept {
    return work.solicited() ? Label::solicited : 0;
  }

  [[gnu::always_inline]] bool write_bare(const Work& work) noexcept {
    return work.operation == Operation::send && work.length <= max_bare &&
           work.segment_count == 1 &&
           requests_.write_bare(flags_of(work), {work.only_segment.data(), work.length});
  }

  bool transmit() noexcept;
  Advance write(const Work& work) noexcept;
  bool take_responses() noexcept;
  Advance take_response(const Fragment& fragment) noexcept;
  bool retire() noexcept;
  bool delivered(Sequence request) const noexcept;

  Link& link_;
  const WorkQueue& queue_;
  /// The first request that is not yet wholly in the lane.
  Sequence next_;
  LaneWriter requests_;
  LaneReader responses_;
  /// The request that was the lane's first message.
  Sequence first_;
  /// So many requests, from the oldest, reach to the last one that lent memory.
  std::uint32_t lenders_ = 0;
  std::uint32_t responses_due_ = 0;
};

}  // namespace dapl::shm
