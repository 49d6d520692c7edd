#include "providers/verbs/send_queue.hpp"

#include <endian.h>

#include <algorithm>
#include <array>

#include "dat/base/cancel_state.hpp"
#include "providers/verbs/maps.hpp"
#include "providers/verbs/memory.hpp"
#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {
namespace {

using Kind = WorkId::Kind;

unsigned flags_for(const Work& work) {
  return IBV_SEND_SIGNALED | (work.solicited() ? IBV_SEND_SOLICITED : 0) |
         (work.fenced() ? IBV_SEND_FENCE : 0);
}

// Most cards' doorbell is a store. Other drivers write to the kernel, where a cancelled thread
// would unwind with the request half posted.
int post_uncancellably(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const dat::CancelState no_cancel;
  return ibv_post_send(pair, request, refused);
}

int post_without_sigpipe(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const SigpipeGuard guard(pair->context);
  return post_uncancellably(pair, request, refused);
}

decltype(ibv_context_ops::post_send) post_send_for(const Device& device) {
  if (device.quirks().posts_to_a_socket) return post_without_sigpipe;
  return device.quirks().posts_in_user_space ? device.context().ops.post_send : post_uncancellably;
}

}  // namespace

SendQueue::SendQueue(QueueOwner& owner, ConnectionHost& host, const Device& device,
                     DeviceQueue queue, const ibv_qp_cap& size) noexcept
    : owner_(owner),
      host_(host),
      device_(device),
      queue_(queue),
      post_send_(post_send_for(device)),
      max_segments_(size.max_send_sge),
      max_inline_(size.max_inline_data),
      max_length_(device.max_length()),
      next_(host.requests().head()),
      finished_(next_),
      first_(next_) {}

void SendQueue::start() noexcept {
  if (phase_ != Phase::waiting) return;
  phase_ = Phase::sending;
  room_ = queue_.depth;
  post_backlog();
}

void SendQueue::stop() noexcept {
  if (phase_ != Phase::failed) leave(Phase::stopped);
}

void SendQueue::leave(Phase next) noexcept {
  if (phase_ == Phase::sending) {
    outstanding_ = static_cast<std::int32_t>(queue_.depth - room_ - room_set_aside_);
  }
  phase_ = next;
  room_ = room_set_aside_ = 0;
}

inline bool SendQueue::submit(ibv_send_wr& request) noexcept {
  if (post_send_(queue_.pair, &request, &refused_request_) != 0) [[unlikely]] {
    // It may be queued all the same, with only the doorbell refused, so it is not tried again.
    refused_ = true;
    return false;
  }
  --room_;
  return true;
}

void SendQueue::post(const Work& work) noexcept {
  if (work.operation != Operation::send || work.segment_count != 1 || work.solicited() ||
      work.fenced() || room_ == 0) [[unlikely]] {
    return post_any(work);
  }
  plain_send_.wr_id = request_id_ | next_;
  plain_send_.sg_list = as_verbs(&work.only_segment);
  plain_send_.send_flags =
      work.length <= max_inline_ ? IBV_SEND_SIGNALED | IBV_SEND_INLINE : IBV_SEND_SIGNALED;
  if (!submit(plain_send_)) [[unlikely]] {
    return post_backlog();
  }
  ++next_;
}

[[gnu::noinline]] void SendQueue::post_any(const Work& work) noexcept {
  // Data is copied inline only during its post, because only then is its region known to exist.
  // That is too early for a fenced request, whose data an earlier read may have yet to bring.
  const bool simple = work.operation == Operation::send ||
                      (work.operation == Operation::write && work.segment_count <= max_segments_ &&
                       work.length <= max_length_);
  if (!simple || work.fenced() || room_ == 0) [[unlikely]] {
    post_backlog();
    return;
  }
  ibv_send_wr request;
  request.wr_id = WorkId(Kind::request, queue_.owner, next_).value();
  request.next = nullptr;
  request.sg_list = as_verbs(work.segments().data());
  request.num_sge = work.segment_count;
  request.opcode = work.operation == Operation::send ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
  request.send_flags = flags_for(work) | (work.length - 1 < max_inline_ ? IBV_SEND_INLINE : 0);
  request.wr.rdma.remote_addr = work.remote_address;
  request.wr.rdma.rkey = work.remote_key;
  if (submit(request)) [[likely]] {
    ++next_;
  } else {
    post_backlog();
  }
}

/// A request that the device cannot fence waits in the backlog until all before it have completed.
bool SendQueue::is_fenced_here(const Work& work) const noexcept {
  if (!work.fenced()) return false;
  return work.operation == Operation::read
             ? device_.quirks().cannot_fence_reads
             : is_write(work.operation) && device_.quirks().cannot_fence_writes;
}

void SendQueue::post_backlog() noexcept {
  resume();
  const WorkQueue& requests = host_.requests();
  while (room_ != 0 && next_ != requests.tail()) {
    const Work& work = requests[next_];
    if (is_fenced_here(work) && next_ != requests.head()) return stall();
    const Status status = post_next(work);
    if (status == DAT_DTO_SUCCESS) continue;
    // Failures are reported in order too, so try again when the earlier requests have completed.
    if (next_ != requests.head()) return stall();
    fail();
    if (refused_ && device_.is_iwarp()) {
      // An iWARP device refuses posts once the peer has disconnected; the event is on its way.
      owner_.flushed();
    } else {
      host_.complete_request(status);
    }
    return;
  }
}

Status SendQueue::post_next(const Work& work) noexcept {
  if (refused_) return DAT_DTO_ERR_LOCAL_EP;
  ibv_send_wr request{};
  request.wr_id = WorkId(Kind::request, queue_.owner, next_).value();
  request.sg_list = as_verbs(work.segments().data());
  request.num_sge = work.segment_count;
  request.send_flags = flags_for(work);
  switch (work.operation) {
    case Operation::send: request.opcode = IBV_WR_SEND; break;
    case Operation::send_invalidate:
      request.opcode = IBV_WR_SEND_WITH_INV;
      request.invalidate_rkey = work.remote_key;
      break;
    case Operation::send_datagram: {
      const auto [handle, q_key] = owner_.destination_of(next_);
      if (handle == nullptr) return DAT_DTO_ERR_LOCAL_EP;
      request.opcode = IBV_WR_SEND;
      request.wr.ud = {handle, work.datagram.queue_number, q_key};
      break;
    }
    case Operation::write:
    case Operation::write_immediate:
      request.opcode = IBV_WR_RDMA_WRITE;
      return post_piece(work, request, max_segments_);
    case Operation::read:
      if (read_status_ != DAT_DTO_SUCCESS) return read_status_;
      request.opcode = IBV_WR_RDMA_READ;
      return post_piece(work, request, std::min(max_segments_, device_.limits().read_segments));
    case Operation::fetch_add:
    case Operation::compare_swap:
      if (read_status_ != DAT_DTO_SUCCESS) return read_status_;
      request.opcode = work.operation == Operation::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                              : IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {work.remote_address, work.atomic.add_or_compare, work.atomic.swap,
                           work.remote_key};
      break;
    case Operation::bind: {
      const auto* window = static_cast<const Window*>(work.bind.window->get());
      if (window == nullptr || !window->describe_bind(request)) return DAT_RMR_OPERATION_FAILED;
      request.opcode = IBV_WR_BIND_MW;
      request.num_sge = 0;
      break;
    }
    case Operation::receive: return DAT_DTO_ERR_LOCAL_EP;
  }
  if (!submit(request)) return DAT_DTO_ERR_LOCAL_EP;
  ++next_;
  return DAT_DTO_SUCCESS;
}

/// Posts as much more of a read or write as one work request takes.
Status SendQueue::post_piece(const Work& work, ibv_send_wr& request,
                             std::uint32_t max_segments) noexcept {
  const auto segments = work.segments();
  std::array<ibv_sge, most_segments> parts;
  Progress after = progress_;
  std::uint32_t count = 0;
  for (std::uint32_t room = max_length_;
       room != 0 && count < max_segments && after.segment < segments.size(); ++count) {
    const Segment& segment = segments[after.segment];
    const std::uint32_t length = std::min(segment.length - after.offset, room);
    parts[count] = {segment.address + after.offset, length, segment.key};
    room -= length;
    after.bytes += length;
    after.offset += length;
    if (after.offset == segment.length) after = {after.bytes, after.segment + 1, 0};
  }
  // Soft-iWARP takes the length of a read from its first segment, even if there is none.
  if (count == 0 && work.operation == Operation::read && device_.quirks().needs_a_segment) {
    parts[count++] = {};
  }
  request.sg_list = parts.data();
  request.num_sge = static_cast<int>(count);
  request.wr.rdma = {work.remote_address + progress_.bytes, work.remote_key};
  if (progress_.bytes != 0 || is_fenced_here(work)) request.send_flags &= ~IBV_SEND_FENCE;

  const bool last = after.segment == segments.size();
  if (!last) {
    request.wr_id = WorkId(Kind::piece, queue_.owner, next_).value();
  } else if (work.operation == Operation::write_immediate) {
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(work.immediate);
  }
  if (!submit(request)) return DAT_DTO_ERR_LOCAL_EP;
  progress_ = last ? Progress{} : after;
  if (last) ++next_;
  return DAT_DTO_SUCCESS;
}

void SendQueue::post_empty_write() noexcept {
  if (room_ + room_set_aside_ == 0 || refused_ || next_ == first_) return;
  resume();
  ibv_send_wr request{};
  request.wr_id = WorkId(Kind::empty_write, queue_.owner, 0).value();
  request.opcode = IBV_WR_RDMA_WRITE;
  request.send_flags = IBV_SEND_SIGNALED;
  submit(request);
  post_backlog();
}

void SendQueue::complete(WorkId id, ibv_wc_status status) noexcept {
  if (phase_ == Phase::failed) {
    --outstanding_;
    return;
  }
  const WorkQueue& requests = host_.requests();
  if (status != IBV_WC_SUCCESS) [[unlikely]] {
    fail();
    --outstanding_;
    if (status == IBV_WC_WR_FLUSH_ERR || id.kind() == Kind::empty_write) {
      owner_.flushed();
    } else if (id.number() == requests.head()) {
      host_.complete_request(request_status(status));
    } else {
      host_.ended(Outcome::broken, ibv_wc_status_str(status));
    }
    return;
  }

  if (id.kind() == Kind::request) {
    if (precedes(finished_, id.number() + 1)) finished_ = id.number() + 1;
    if (id.number() == requests.head()) {
      do {
        host_.complete_request(DAT_DTO_SUCCESS);
      } while (precedes(requests.head(), finished_) &&
               requests.front().operation != Operation::read);
    }
  }
  if (phase_ != Phase::sending) {
    --outstanding_;
    return;
  }
  ++room_;
  if (next_ != requests.tail()) post_backlog();
}

}  // namespace dapl::verbs
