// Carries an endpoint's receives to a queue pair, and their completions back. A receive that the
// device has no room for waits where it is, in the endpoint's own queue.
#pragma once

#include <cstdint>
#include <optional>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/shared_queue.hpp"
#include "providers/verbs/work_request.hpp"

namespace dapl::verbs {

class ReceiveQueue {
 public:
  /// With an SRQ in `shared`, the queue has no depth of its own and only reports completions.
  ReceiveQueue(QueueOwner& owner, ConnectionHost& host, const Device& device, DeviceQueue queue,
               SharedReceives* shared) noexcept;

  /// Posts what the host already holds. Throws Error.
  void start();
  bool has_started() const noexcept { return started_; }
  /// Posts nothing more.
  void stop() noexcept;
  /// Whether a completion is still to come for a receive of the endpoint's own.
  bool has_work_on_device() const noexcept;
  /// Whatever completes from now on counts as flushed.
  void discard() noexcept { failed_ = true; }

  /// `work` has just joined the host's receives.
  void post(const Work& work) noexcept {
    // While the device has room the backlog is empty, so this receive overtakes none.
    if (!has_room() || work.segment_count != 1) [[unlikely]] {
      return post_any(work);
    }
    plain_receive_.sg_list = as_verbs(&work.only_segment);
    if (submit(plain_receive_) != 0) [[unlikely]] {
      refused();
    }
  }

  /// True if it brought a message.
  bool complete(WorkId id, const ibv_wc& completion) noexcept;

 private:
  bool has_room() const noexcept { return next_ != end_; }
  Arrival arrival_of(const ibv_wc& completion) const noexcept;

  int submit(ibv_recv_wr& receive) noexcept {
    receive.wr_id = receive_id_ | next_++;
    return ibv_post_recv(queue_.pair, &receive, &refused_receive_);
  }

  int submit_any(const Work& work) noexcept;
  void post_any(const Work& work) noexcept;
  void refused() noexcept;

  QueueOwner& owner_;
  ConnectionHost& host_;
  DeviceQueue queue_;
  SharedReceives* shared_;
  /// The flag of a completion whose message invalidated a key.
  unsigned invalidated_flag_;
  /// The device has no solicited events, so every message counts as solicited.
  bool all_solicited_;
  bool needs_a_segment_;
  /// The first of the host's receives that is not on the device.
  Sequence next_ = 0;
  /// The first that the device has no room for.
  Sequence end_ = 0;
  /// Follows the last receive that failed or was flushed. Those may stay in the host's queue, so
  /// after the first its head no longer tells how far the device has got.
  std::optional<Sequence> after_failures_;
  bool started_ = false, stopped_ = false;
  /// A completion has failed, so later ones are left to the core to flush.
  bool failed_ = false;

  /// The constant parts of a one-segment receive and of its WorkId, so that a post fills in less.
  ibv_recv_wr plain_receive_{.num_sge = 1};
  std::uint64_t receive_id_ = WorkId(WorkId::Kind::receive, queue_.owner, 0).value();
  ibv_recv_wr* refused_receive_ = nullptr;
};

}  // namespace dapl::verbs
