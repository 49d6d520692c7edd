// Carries an endpoint's receives to a queue pair, and their completions back. A receive that the
// device has no room for waits where it is, in the endpoint's own queue.
#pragma once

#include <cstdint>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/shared_queue.hpp"
#include "providers/verbs/work_request.hpp"

namespace dapl::verbs {

class ReceiveQueue {
 public:
  /// With `shared`, the queue has no depth, and completes that one's receives.
  ReceiveQueue(QueueOwner& owner, ConnectionHost& host, const Device& device, DeviceQueue queue,
               SharedReceives* shared) noexcept;

  /// Posts what the host already holds. Throws Error.
  void start();
  /// Posts nothing more.
  void stop() noexcept;
  /// Whatever completes from now on counts as flushed.
  void discard() noexcept { failed_ = true; }

  /// `work` has just joined the host's receives.
  void post(const Work& work) noexcept {
    // Whenever there is room, nothing is waiting for it.
    if (room_ != 0 && submit(work) != 0) [[unlikely]] {
      owner_.flushed();
    }
  }

  /// True if it brought a message.
  bool complete(WorkId id, const ibv_wc& completion) noexcept;

 private:
  Arrival arrival_of(const ibv_wc& completion) const noexcept;

  int submit(const Work& work) noexcept {
    ibv_recv_wr receive{WorkId(WorkId::Kind::receive, queue_.owner, next_).value(), nullptr,
                        as_verbs(work.segments().data()), work.segment_count};
    if (work.segment_count == 0 && needs_a_segment_) [[unlikely]] {
      add_empty_segment(receive);
    }
    ibv_recv_wr* refused;
    ++next_;
    --room_;
    const int result = ibv_post_recv(queue_.pair, &receive, &refused);
    if (result != 0) [[unlikely]] {
      stop();  // or a later receive would take its place
    }
    return result;
  }

  QueueOwner& owner_;
  ConnectionHost& host_;
  DeviceQueue queue_;
  SharedReceives* shared_;
  /// The flag of a completion whose message invalidated a key.
  unsigned invalidated_flag_;
  /// Rather than wake for none, a solicited wait wakes for every message.
  bool all_solicited_;
  bool needs_a_segment_;
  /// Free entries of the device's queue.
  std::uint32_t room_;
  /// The first of the host's receives that is not on the device.
  Sequence next_;
  bool stopped_ = false;
  /// A completion has failed, so later ones are left to the core to flush.
  bool failed_ = false;
};

}  // namespace dapl::verbs
