#include "dapl/memory/key_space.hpp"

#include <algorithm>

#include "dat/base/diagnostics.hpp"

namespace dapl {

KeySpace::KeySpace()
    : lists_({.largest_required_pool_block = max_rdma_segments * sizeof(Segment)},
             std::pmr::new_delete_resource()) {}

DAT_RETURN KeySpace::resolve(const char* label, Scatter scatter, DAT_COUNT limit,
                             const char* limit_name, const Pz* pz, Direction direction,
                             Resolved& resolved) const noexcept {
  if (scatter.count < 0 || scatter.count > limit) {
    return dat::fail(dat::invalid_parameter(DAT_INVALID_ARG2),
                     "%s: cannot post %d segments: %s is %d", label, scatter.count, limit_name,
                     limit);
  }
  if (scatter.count > 0 && scatter.triplets == nullptr) {
    return dat::fail(dat::invalid_parameter(DAT_INVALID_ARG3),
                     "%s: cannot post: the array of %d segments is null", label, scatter.count);
  }
  const bool sink = direction == Direction::sink;
  for (DAT_COUNT index = 0; index < scatter.count; ++index) {
    const DAT_LMR_TRIPLET& triplet = scatter.triplets[index];
    if (triplet.segment_length == 0) continue;
    const auto refuse = [&](DAT_RETURN code, const char* fault) {
      return dat::fail(code, "%s: cannot post segment %d (%u bytes at %#jx, key %#x): %s", label,
                       index, triplet.segment_length, std::uintmax_t{triplet.virtual_address},
                       triplet.lmr_context, fault);
    };
    const DAT_RETURN unprivileged =
        dat::error(DAT_PRIVILEGES_VIOLATION, sink ? DAT_PRIVILEGES_WRITE : DAT_PRIVILEGES_READ);
    const Extent* extent = extents_.find(triplet.lmr_context);
    if (extent == nullptr) return refuse(unprivileged, "no LMR of this IA has that key");
    if (!extent->serves(pz)) {
      return refuse(
          dat::error(DAT_PROTECTION_VIOLATION, sink ? DAT_PROTECTION_WRITE : DAT_PROTECTION_READ),
          "its LMR is in another PZ");
    }
    if (!extent->contains(triplet.virtual_address, triplet.segment_length)) {
      return refuse(dat::invalid_parameter(DAT_INVALID_ARG3), "it lies outside its LMR");
    }
    if (sink && !extent->writable) {
      return refuse(unprivileged, "its LMR lacks DAT_MEM_PRIV_LOCAL_WRITE_FLAG");
    }
    resolved.segments[resolved.count++] = {extent->translate(triplet.virtual_address),
                                           triplet.segment_length, triplet.lmr_context};
    resolved.length += triplet.segment_length;
  }
  return DAT_SUCCESS;
}

DAT_RETURN KeySpace::check_remotely_writable(const char* label,
                                             const Resolved& sink) const noexcept {
  for (const Segment& segment : std::span(sink.segments).first(sink.count)) {
    if (extents_.find(segment.key)->remotely_writable) continue;
    return dat::fail(dat::error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE),
                     "%s: cannot read into key %#x: on this device its LMR needs "
                     "DAT_MEM_PRIV_REMOTE_WRITE_FLAG, as rdma_write_for_rdma_read_req says",
                     label, segment.key);
  }
  return DAT_SUCCESS;
}

bool KeySpace::lies_in(const Work& work, const Pz* pz) const noexcept {
  return std::ranges::all_of(work.segments(), [&](const Segment& segment) {
    const Extent* extent = extents_.find(segment.key);
    return extent != nullptr && extent->serves(pz);
  });
}

void KeySpace::add(const Region& region, Extent& extent) {
  enter(extents_, region.local_key(), extent);
  try {
    if (extent.remotely_writable) enter(remote_sinks_, region.remote_key(), extent);
  } catch (...) {
    extents_.erase(region.local_key());
    throw;
  }
}

void KeySpace::remove(const Region& region, const Extent& extent) noexcept {
  ++generation_;
  extents_.erase(region.local_key());
  if (extent.remotely_writable) remote_sinks_.erase(region.remote_key());
}

void KeySpace::Resolved::truncate(std::uint64_t new_length) noexcept {
  while (length > new_length) {
    Segment& last = segments[count - 1];
    const auto cut =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(last.length, length - new_length));
    last.length -= cut;
    length -= cut;
    if (last.length == 0) --count;
  }
}

void KeySpace::release_list(const Work& work) noexcept {
  const std::lock_guard guard(lists_mutex_);
  lists_.deallocate(work.many_segments, work.segment_count * sizeof(Segment), alignof(Segment));
}

void KeySpace::store(const Resolved& resolved, Work& work) {
  Segment* list = &work.only_segment;
  if (resolved.count > 1) {
    const std::lock_guard guard(lists_mutex_);
    list = work.many_segments =
        static_cast<Segment*>(lists_.allocate(resolved.count * sizeof(Segment), alignof(Segment)));
  }
  std::copy_n(resolved.segments.begin(), resolved.count, list);
  work.segment_count = static_cast<std::uint16_t>(resolved.count);
  work.length = static_cast<std::uint32_t>(resolved.length);
}

}  // namespace dapl
