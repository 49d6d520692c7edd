#include "providers/verbs/shared_queue.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "providers/verbs/memory.hpp"
#include "providers/verbs/work_request.hpp"

namespace dapl::verbs {
namespace {

/// Leaves a small queue room to grow before it needs the backlog.
constexpr std::uint32_t least_depth = 511;

}  // namespace

SharedReceives::SharedReceives(Device& device, TransportHost& host, Zone& zone, std::uint32_t depth,
                               std::uint32_t segments)
    : host_(host), device_(device), zone_(zone), device_depth_(device.limits().shared_depth) {
  // On iWARP a message cannot wait for a receive in the backlog, so the device's queue is made as
  // deep as any resize could ask for.
  if (!device.is_iwarp()) device_depth_ = std::min(device_depth_, std::max(depth, least_depth));
  const std::uint32_t needed = device.is_iwarp() ? depth : 1;
  for (;; device_depth_ = std::max(device_depth_ / 2, needed)) {
    ibv_srq_init_attr wanted{this, {device_depth_, std::max(segments, 1U), 0}};
    ibv_srq* created = ibv_create_srq(ProtectionDomain::of(zone), &wanted);
    // For lack of memory, give up only what was not asked for.
    const std::uint32_t least = errno == ENOMEM ? depth : needed;
    if (created == nullptr && device_depth_ > least && (errno == EINVAL || errno == ENOMEM))
      continue;
    queue_ = device.own(created, Resource::shared_queue);
    return;
  }
}

void SharedReceives::resize(std::uint32_t depth) {
  if (!device_.is_iwarp() || depth <= device_depth_) return;
  throw Error(dat::no_resources(DAT_RESOURCE_SRQ),
              "cannot resize the SRQ to %u receives: %s had room for %u when it was created", depth,
              device_.name(), device_depth_);
}

void SharedReceives::post(std::uint32_t slot, const Work& work) {
  const auto segments = work.segments();
  if (on_device_ < device_depth_ && backlog_.empty()) {
    check(post_to_device(slot, segments), "cannot post to the shared receive queue");
    return;
  }
  backlog_.push_back({slot, work.segment_count});
  try {
    backlog_segments_.insert(backlog_segments_.end(), segments.begin(), segments.end());
  } catch (const std::bad_alloc&) {
    backlog_.pop_back();
    throw;
  }
}

void SharedReceives::share_with(AbandonedConnect& connect) const noexcept {
  connect.zone_of_shared_queue = ProtectionDomain::share(zone_);
  connect.shared_queue = queue_.share();
}

void SharedReceives::receive_completed() noexcept {
  --on_device_;
  if (backlog_.empty()) return;
  const Waiting next = backlog_.front();
  std::array<Segment, most_segments> segments;
  const auto end = backlog_segments_.begin() + next.segment_count;
  std::copy(backlog_segments_.begin(), end, segments.begin());
  if (post_to_device(next.slot, {segments.data(), next.segment_count}) != 0) {
    host_.shared_queue_failed(*this);
    return;
  }
  backlog_segments_.erase(backlog_segments_.begin(), end);
  backlog_.pop_front();
}

int SharedReceives::post_to_device(std::uint32_t slot, std::span<const Segment> segments) noexcept {
  ibv_recv_wr receive{WorkId(WorkId::Kind::shared_receive, 0, slot).value(), nullptr,
                      as_verbs(segments.data()), static_cast<int>(segments.size())};
  if (segments.empty() && device_.quirks().needs_a_segment) add_empty_segment(receive);
  ibv_recv_wr* refused = nullptr;
  const int result = ibv_post_srq_recv(queue_.get(), &receive, &refused);
  if (result == 0) ++on_device_;
  return result;
}

}  // namespace dapl::verbs
