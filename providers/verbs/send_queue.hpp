// Carries an endpoint's requests to a queue pair, and their completions back. A request that the
// device has no room for waits where it is, in the endpoint's own queue.
#pragma once

#include <cstdint>
#include <utility>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/work_request.hpp"

namespace dapl::verbs {

class SendQueue {
 public:
  SendQueue(QueueOwner& owner, ConnectionHost& host, const Device& device, DeviceQueue queue,
            const ibv_qp_cap& size) noexcept;

  /// No request is posted before this call. It does nothing once the queue has stopped.
  void start() noexcept;
  /// Posts nothing more.
  void stop() noexcept;
  bool is_waiting() const noexcept { return phase_ == Phase::waiting; }
  /// After stop(): whether a completion is still to come.
  bool has_work_on_device() const noexcept { return outstanding_ > 0; }

  /// Makes reads and atomics fail with this status. With a read depth of 0, a device might never
  /// complete them.
  void refuse_reads(Status status) noexcept { read_status_ = status; }

  /// `work` has just joined the host's requests.
  void post(const Work& work) noexcept;
  /// Sends an RDMA write of no bytes, which neither consumer sees, if requests have gone before.
  void post_empty_write() noexcept;
  void complete(WorkId id, ibv_wc_status status) noexcept;

 private:
  enum class Phase : std::uint8_t {
    waiting,
    sending,
    stopped,
    failed,  // so later completions are left to the core to flush
  };

  /// How much of the next request is on the device.
  struct Progress {
    std::uint32_t bytes = 0;
    std::uint32_t segment = 0;
    std::uint32_t offset = 0;  // in that segment
  };

  bool submit(ibv_send_wr& request) noexcept;
  void post_any(const Work& work) noexcept;
  bool is_fenced_here(const Work& work) const noexcept;
  void post_backlog() noexcept;
  void stall() noexcept { room_set_aside_ = std::exchange(room_, 0); }
  void resume() noexcept { room_ += std::exchange(room_set_aside_, 0); }
  Status post_next(const Work& work) noexcept;
  Status post_piece(const Work& work, ibv_send_wr& request, std::uint32_t max_segments) noexcept;
  void fail() noexcept { leave(Phase::failed); }
  void leave(Phase next) noexcept;

  QueueOwner& owner_;
  ConnectionHost& host_;
  const Device& device_;
  DeviceQueue queue_;
  decltype(ibv_context_ops::post_send) post_send_;
  /// Of one work request.
  std::uint32_t max_segments_, max_inline_, max_length_;

  /// Free entries of the device's queue; 0 unless sending. While `room_` is not 0 the backlog is
  /// empty, so a post need test nothing else. A request that must wait for earlier ones to
  /// complete keeps that true by moving the free entries to `room_set_aside_`.
  std::uint32_t room_ = 0, room_set_aside_ = 0;
  /// The first of the host's requests that is not wholly on the device.
  Sequence next_;
  /// Every request before this one has finished, except perhaps reads: on Soft-iWARP, later
  /// requests can complete before a read does.
  Sequence finished_;
  /// The first request of this connection.
  Sequence first_;
  /// Work requests on the device. While sending, the room tells that, and this is not kept.
  std::int32_t outstanding_ = 0;
  Progress progress_;
  Status read_status_ = DAT_DTO_SUCCESS;
  Phase phase_ = Phase::waiting;
  /// The device would not take a post, so later ones must not overtake it.
  bool refused_ = false;

  /// The constant parts of a one-segment send and of its WorkId, so that a post fills in less.
  ibv_send_wr plain_send_{.num_sge = 1, .opcode = IBV_WR_SEND};
  std::uint64_t request_id_ = WorkId(WorkId::Kind::request, queue_.owner, 0).value();
  ibv_send_wr* refused_request_ = nullptr;
};

}  // namespace dapl::verbs
