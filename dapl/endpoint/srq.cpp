#include "dapl/endpoint/srq.hpp"

#include "dapl/event/evd.hpp"

namespace dapl {

Srq::Srq(Adapter& adapter, Pz& pz, DAT_COUNT depth, DAT_COUNT segments)
    : Object(adapter), pz_(&pz), depth_(depth), segments_(segments) {
  reserve(depth);
  device_queue_ = adapter.transport().create_shared_queue(
      pz.zone(), static_cast<std::uint32_t>(depth), static_cast<std::uint32_t>(segments));
  if (!device_queue_) short_length_ = adapter.capabilities().max_message_size;
}

Srq::~Srq() {
  if (outstanding_ != available_) {
    for (Object& evd : adapter().inventory()[DAT_HANDLE_TYPE_EVD].objects) {
      static_cast<Evd&>(evd).forget(&outstanding_);
    }
  }
  for (const Work& work : slots_) adapter().keys().release(work);
}

void Srq::reserve(DAT_COUNT depth) {
  slots_.reserve(static_cast<std::size_t>(depth));
  next_.reserve(static_cast<std::size_t>(depth));
}

DAT_SRQ_PARAM Srq::parameters() const noexcept {
  return {.ia_handle = adapter().consumer_handle(),
          .srq_state = failed_ ? DAT_SRQ_STATE_ERROR : DAT_SRQ_STATE_OPERATIONAL,
          .pz_handle = pz_->handle(),
          .max_recv_dtos = depth_,
          .max_recv_iov = segments_,
          .low_watermark = low_watermark_,
          .available_dto_count = available_,
          .outstanding_dto_count = outstanding_};
}

DAT_RETURN Srq::post(Scatter scatter, DAT_DTO_COOKIE cookie) {
  KeySpace& keys = adapter().keys();
  KeySpace::Resolved resolved;
  if (const DAT_RETURN refusal =
          keys.resolve(adapter().label(), scatter, segments_, "the SRQ's max_recv_iov", pz_.get(),
                       Direction::sink, resolved)) {
    return refusal;
  }
  if (available_ >= depth_) {
    return dat::fail(dat::no_resources(DAT_RESOURCE_SRQ),
                     "%s: cannot post a receive: the SRQ holds its max_recv_dtos of %d; enlarge it "
                     "with dat_srq_resize",
                     adapter().label(), depth_);
  }
  resolved.truncate(adapter().capabilities().max_message_size);

  if (first_free_ == none) {
    first_free_ = static_cast<std::uint32_t>(slots_.size());
    slots_.emplace_back();
    next_.push_back(none);
  }
  const std::uint32_t slot = first_free_;
  Work work{.cookie = cookie.as_64, .operation = Operation::receive};
  keys.store(resolved, work);
  try {
    if (device_queue_ && !failed_) device_queue_->post(slot, work);
  } catch (...) {
    keys.release(work);
    throw;
  }
  slots_[slot] = work;
  use_free_slot();
  if (device_queue_) return DAT_SUCCESS;

  enqueue(slot);
  if (!waiters_.empty()) {
    SrqWaiter& first = waiters_.front();
    waiters_.pop_front();
    first.receive_available();
  }
  return DAT_SUCCESS;
}

DAT_RETURN Srq::resize(DAT_COUNT depth) {
  if (depth < outstanding_ || depth < low_watermark_) {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_SRQ_IN_USE),
                     "%s: cannot shrink the SRQ to %d: %d receives are outstanding and its low "
                     "watermark is %d",
                     adapter().label(), depth, outstanding_, low_watermark_);
  }
  reserve(depth);
  if (device_queue_) device_queue_->resize(static_cast<std::uint32_t>(depth));
  depth_ = depth;
  return DAT_SUCCESS;
}

void Srq::set_low_watermark(DAT_COUNT mark) noexcept {
  low_watermark_ = armed_watermark_ = mark;
  if (available_ < mark) report_low_watermark();
}

// DAT defines the reason but no event number for watermarks.
void Srq::report_low_watermark() noexcept {
  armed_watermark_ = 0;
  adapter().raise(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, *this, DAT_SRQ_LOW_WATERMARK_EVENT);
}

}  // namespace dapl
