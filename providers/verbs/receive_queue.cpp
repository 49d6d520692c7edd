#include "providers/verbs/receive_queue.hpp"

#include <endian.h>

#include "providers/verbs/maps.hpp"

namespace dapl::verbs {
namespace {

/// Soft-RoCE passes on the kernel's own value for IBV_WC_WITH_INV.
constexpr unsigned kernel_invalidated_flag = 1 << 2;

}  // namespace

ReceiveQueue::ReceiveQueue(QueueOwner& owner, ConnectionHost& host, const Device& device,
                           DeviceQueue queue, SharedReceives* shared) noexcept
    : owner_(owner),
      host_(host),
      queue_(queue),
      shared_(shared),
      invalidated_flag_(
          IBV_WC_WITH_INV |
          (device.quirks().reports_kernel_invalidate_flag ? kernel_invalidated_flag : 0)),
      all_solicited_(device.quirks().lacks_solicited_events),
      needs_a_segment_(device.quirks().needs_a_segment) {}

void ReceiveQueue::start() {
  started_ = true;
  next_ = host_.receives().head();
  end_ = next_ + queue_.depth;
  while (has_room() && next_ != host_.receives().tail()) {
    const int result = submit_any(host_.receives()[next_]);
    if (result != 0) --next_;
    check(result, "cannot post a receive");
  }
}

void ReceiveQueue::stop() noexcept {
  stopped_ = true;
  end_ = next_;
}

bool ReceiveQueue::has_work_on_device() const noexcept {
  return started_ && shared_ == nullptr &&
         precedes(after_failures_.value_or(host_.receives().head()), next_);
}

int ReceiveQueue::submit_any(const Work& work) noexcept {
  ibv_recv_wr receive{.sg_list = as_verbs(work.segments().data()), .num_sge = work.segment_count};
  if (work.segment_count == 0 && needs_a_segment_) add_empty_segment(receive);
  return submit(receive);
}

void ReceiveQueue::post_any(const Work& work) noexcept {
  if (has_room() && submit_any(work) != 0) refused();
}

void ReceiveQueue::refused() noexcept {
  --next_;
  stop();  // A later receive must not take the message that was meant for the refused one.
  owner_.flushed();
}

Arrival ReceiveQueue::arrival_of(const ibv_wc& completion) const noexcept {
  Arrival arrival{.length = completion.byte_len, .solicited = all_solicited_};
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    arrival.value = be32toh(completion.imm_data);
    arrival.kind = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? Arrival::Kind::write_immediate
                                                                  : Arrival::Kind::send_immediate;
  } else if ((completion.wc_flags & invalidated_flag_) != 0) {
    arrival.value = completion.invalidated_rkey;
    arrival.kind = Arrival::Kind::send_invalidate;
  }
  return arrival;
}

bool ReceiveQueue::complete(WorkId id, const ibv_wc& completion) noexcept {
  const Status status = failed_ ? DAT_DTO_ERR_FLUSHED : receive_status(completion.status);
  failed_ = status != DAT_DTO_SUCCESS;
  if (shared_ != nullptr) {
    shared_->receive_completed();
    host_.claim_shared_receive(id.number());
  }
  if (failed_) [[unlikely]] {
    after_failures_ = id.number() + 1;
    if (shared_ == nullptr && status == DAT_DTO_ERR_FLUSHED) {
      owner_.flushed();
    } else {
      host_.complete_receive(status, {});
    }
    return false;
  }
  host_.complete_receive(status, arrival_of(completion));
  if (shared_ == nullptr && !stopped_) {
    ++end_;
    if (next_ != host_.receives().tail()) post(host_.receives()[next_]);
  }
  return true;
}

}  // namespace dapl::verbs
