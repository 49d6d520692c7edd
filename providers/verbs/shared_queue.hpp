#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/abandoned.hpp"
#include "providers/verbs/device.hpp"

namespace dapl::verbs {

/// A device's shared receive queue, and a backlog for what it has no room for. So it can be resized
/// on any device, and deeper than a completion queue.
class SharedReceives final : public SharedQueue {
 public:
  SharedReceives(Device& device, TransportHost& host, Zone& zone, std::uint32_t depth,
                 std::uint32_t segments);
  ~SharedReceives() override { queue_->srq_context = nullptr; }

  void post(std::uint32_t slot, const Work& work) override;
  void resize(std::uint32_t depth) override;

  ibv_srq* get() const noexcept { return queue_.get(); }
  std::uint32_t device_depth() const noexcept { return device_depth_; }

  void share_with(AbandonedConnect& connect) const noexcept;

  /// One of its receives has completed.
  void receive_completed() noexcept;

 private:
  struct Waiting {
    std::uint32_t slot;
    std::uint32_t segment_count;
  };

  int post_to_device(std::uint32_t slot, std::span<const Segment> segments) noexcept;

  TransportHost& host_;
  const Device& device_;
  const Zone& zone_;
  Counted<ibv_srq> queue_;
  std::uint32_t device_depth_;
  std::uint32_t on_device_ = 0;
  std::deque<Waiting> backlog_;
  std::deque<Segment> backlog_segments_;
};

}  // namespace dapl::verbs
