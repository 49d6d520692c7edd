// From finished operations to events.

#include <array>
#include <cstdio>

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/event/extension_events.hpp"
#include "dat/base/names.hpp"

namespace dapl {
namespace {

/// How a completion is announced: as a standard event, or as one of the IB extension.
struct Announcement {
  // Not std::optional: GCC copies that through the stack, which stalls every completion.
  static constexpr int standard = -1;

  int operation;
  int extension = standard;  // or a DAT_IB_EXT_TYPE
};

constexpr Announcement announcement_of(Operation operation) {
  switch (operation) {
    case Operation::write: return {DAT_DTO_RDMA_WRITE};
    case Operation::read: return {DAT_DTO_RDMA_READ};
    case Operation::write_immediate: return {DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED};
    case Operation::fetch_add: return {DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD};
    case Operation::compare_swap: return {DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP};
    case Operation::send_datagram: return {DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND};
    default: return {DAT_DTO_SEND};
  }
}

constexpr Announcement announcement_of(Arrival::Kind kind, Service service) {
  const bool datagram = service == Service::datagram;
  switch (kind) {
    case Arrival::Kind::send_invalidate: return {DAT_DTO_RECEIVE_WITH_INVALIDATE};
    case Arrival::Kind::write_immediate:
      return {DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA};
    case Arrival::Kind::send_immediate:
      if (datagram) return {DAT_IB_DTO_RECV_UD_IMMED, DAT_IB_UD_RECV};
      return {DAT_IB_DTO_RECV_MSG_IMMED, DAT_IB_RECV_IMMED_DATA};
    case Arrival::Kind::send: break;
  }
  if (datagram) return {DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV};
  return {DAT_DTO_RECEIVE};
}

constexpr DAT_EVENT_NUMBER event_of(const Announcement& announcement) {
  return announcement.extension == Announcement::standard ? DAT_DTO_COMPLETION_EVENT
                                                          : event_number(DAT_IB_DTO_EVENT);
}

bool has_flag(const Work& work, DAT_COMPLETION_FLAGS flag) { return (work.flags & flag) != 0; }

bool is_reported(const Work& work, Status status) {
  return status != DAT_DTO_SUCCESS || !has_flag(work, DAT_COMPLETION_SUPPRESS_FLAG);
}

bool notifies(const Work& work, Status status) {
  return status != DAT_DTO_SUCCESS || !has_flag(work, DAT_COMPLETION_UNSIGNALLED_FLAG);
}

[[gnu::always_inline]] inline void describe(DAT_EVENT& event, DAT_EP_HANDLE endpoint,
                                            const Work& work, Status status,
                                            const Announcement& announcement, std::uint32_t length,
                                            std::uint32_t value) {
  const bool invalidated = announcement.operation == DAT_DTO_RECEIVE_WITH_INVALIDATE;
  event.event_data.dto_completion_event_data = {
      .ep_handle = endpoint,
      .user_cookie = {.as_64 = work.cookie},
      .status = status,
      .transfered_length = status == DAT_DTO_SUCCESS ? length : 0,
      .operation = static_cast<DAT_DTOS>(announcement.operation),
      .rmr_context = invalidated ? value : 0};
  if (announcement.extension != Announcement::standard) [[unlikely]] {
    auto data = extension_data(static_cast<DAT_IB_EXT_TYPE>(announcement.extension),
                               status == DAT_DTO_SUCCESS);
    data.val.immed.data = value;
    attach(event, data);
  }
}

}  // namespace

inline bool Endpoint::takes_simply(const Evd* evd) const noexcept {
  return evd != nullptr && !silenced_ && evd->takes_push();
}

template <class Fill>
[[gnu::always_inline]] inline bool Endpoint::report(Evd* evd, DAT_EVENT_NUMBER number,
                                                    bool notifies, Fill&& fill) noexcept {
  if (evd == nullptr || silenced_) return false;
  if (evd->post(number, notifies, std::forward<Fill>(fill))) return true;
  ended(Outcome::broken, "a completion was lost, because its EVD overflowed");
  return false;
}

Status Endpoint::note_status(Status status, bool& queue_failed) noexcept {
  queue_failed = true;
  if (status == DAT_DTO_SUCCESS || status == DAT_DTO_ERR_FLUSHED) return DAT_DTO_ERR_FLUSHED;
  std::array<char, 96> cause{};
  std::snprintf(cause.data(), cause.size(), "an operation failed with %s", dat::name_of(status));
  ended(Outcome::broken, cause.data());
  return status;
}

// The two completions first try the usual case, which needs no call and no stack frame.
void Endpoint::complete_request(Status status) noexcept {
  const Work& work = requests_.front();
  Evd* const evd = links_.request_evd.get();
  const bool simple = status == DAT_DTO_SUCCESS && !requests_failed_ && simple_requests_ != 0 &&
                      (work.operation == Operation::send || work.operation == Operation::write) &&
                      work.segment_count <= 1 && takes_simply(evd);
  if (!simple) [[unlikely]] {
    return complete_any_request(status);
  }
  requests_.pop();
  completed_.succeeded[work.operation].add(work.length);
  if (!is_reported(work, status)) return;
  describe(evd->push(DAT_DTO_COMPLETION_EVENT).event, handle(), work, status,
           announcement_of(work.operation), work.length, 0);
}

[[gnu::noinline]] void Endpoint::complete_any_request(Status status) noexcept {
  if (status != DAT_DTO_SUCCESS || requests_failed_) [[unlikely]] {
    status = note_status(status, requests_failed_);
  }
  retire_request(requests_.front(), status);
  requests_.pop();
  // A drain, or a held request, may have been waiting for this.
  if (simple_requests_ == 0 && requests_.empty()) [[unlikely]] {
    adapter().settle_later(connector_);
  }
}

void Endpoint::retire_request(const Work& work, Status status) noexcept {
  (status == DAT_DTO_SUCCESS ? completed_.succeeded : completed_.failed)[work.operation].add(
      work.length);
  if (work.operation == Operation::bind) [[unlikely]] {
    return retire_rebinding(work, status);
  }
  if (is_reported(work, status)) {
    const Announcement announcement = announcement_of(work.operation);
    report(links_.request_evd.get(), event_of(announcement), notifies(work, status),
           [&](QueuedEvent& queued) {
             describe(queued.event, handle(), work, status, announcement, work.length, 0);
           });
  }
  adapter().keys().release(work);
}

void Endpoint::retire_rebinding(const Work& work, Status status) noexcept {
  const std::unique_ptr<Rebinding> rebinding(static_cast<Rebinding*>(work.bind.core_data));
  if (rebinding->closed) rebinding->closed->revoke_soon();
  if (rebinding->opened && status != DAT_DTO_SUCCESS) rebinding->opened->revoke_soon();
  if (!is_reported(work, status)) return;

  Evd* const evd = links_.request_evd.get();
  if (rebinding->kind == Rebinding::Kind::bind) {
    report(evd, DAT_RMR_BIND_COMPLETION_EVENT, notifies(work, status), [&](QueuedEvent& queued) {
      queued.event.event_data.rmr_completion_event_data = {
          rebinding->subject, {.as_64 = work.cookie}, status};
    });
    return;
  }
  if (status == DAT_RMR_OPERATION_FAILED) status = DAT_DTO_ERR_LOCAL_MM_ERROR;
  const bool registered = rebinding->kind == Rebinding::Kind::fast_register;
  report(evd, DAT_DTO_COMPLETION_EVENT, notifies(work, status), [&](QueuedEvent& queued) {
    describe(queued.event, handle(), work, status,
             {registered ? DAT_DTO_LMR_FMR : DAT_DTO_LMR_INVALIDATE}, 0, 0);
  });
}

const Work* Endpoint::claim_from_shared_queue() noexcept {
  if (!links_.srq || !links_.srq->take_oldest(receives_.spare(), *this)) return nullptr;
  receives_.push();
  check_watermarks();
  return &receives_.front();
}

void Endpoint::claim_shared_receive(std::uint32_t slot) noexcept {
  links_.srq->take(slot, receives_.spare());
  receives_.push();
  check_watermarks();
}

void Endpoint::receive_available() noexcept {
  claim_receive();
  connector_.connection()->receive_available();
}

void Endpoint::complete_receive(Status status, const Arrival& arrival) noexcept {
  const Work& work = receives_.front();
  Evd* const evd = links_.receive_evd.get();
  const bool simple = status == DAT_DTO_SUCCESS && !receives_failed_ && simple_receives_ != 0 &&
                      state_ == states::connected && arrival.kind == Arrival::Kind::send &&
                      work.segment_count <= 1 && attributes_.service() != Service::datagram &&
                      takes_simply(evd);
  if (!simple) [[unlikely]] {
    return complete_any_receive(status, arrival);
  }
  receives_.pop();
  completed_.succeeded[Operation::receive].add(work.length);
  completed_.arrived[Arrival::Kind::send].add(arrival.length);
  describe(evd->push(DAT_DTO_COMPLETION_EVENT).event, handle(), work, status, {DAT_DTO_RECEIVE},
           arrival.length, 0);
}

[[gnu::noinline]] void Endpoint::complete_any_receive(Status status,
                                                      const Arrival& arrival) noexcept {
  connector_.announce_establishment();
  if (status != DAT_DTO_SUCCESS || receives_failed_) [[unlikely]] {
    status = note_status(status, receives_failed_);
  }
  if (arrival.kind == Arrival::Kind::send_invalidate) [[unlikely]] {
    if (Binding* binding = adapter().keys().bindings().find(arrival.value)) binding->revoke_soon();
  }
  retire_receive(receives_.front(), status, arrival);
  receives_.pop();
}

void Endpoint::solicit() noexcept {
  if (links_.receive_evd) links_.receive_evd->notify_late();
}

void Endpoint::retire_receive(const Work& work, Status status, const Arrival& arrival) noexcept {
  const bool succeeded = status == DAT_DTO_SUCCESS;
  (succeeded ? completed_.succeeded : completed_.failed)[Operation::receive].add(work.length);
  if (succeeded) completed_.arrived[arrival.kind].add(arrival.length);

  const bool unsolicited = succeeded && !arrival.solicited && attributes_.wakes_only_if_solicited();
  const Announcement announcement = announcement_of(arrival.kind, attributes_.service());
  const bool queued_event = report(
      links_.receive_evd.get(), event_of(announcement), notifies(work, status) && !unsolicited,
      [&](QueuedEvent& queued) {
        queued.srq = handle_of(links_.srq.get());
        describe(queued.event, handle(), work, status, announcement, arrival.length, arrival.value);
      });
  if (!queued_event && links_.srq) links_.srq->count_reaped();
  adapter().keys().release(work);
}

void Endpoint::flush() noexcept {
  for (; !requests_.empty(); requests_.pop())
    retire_request(requests_.front(), DAT_DTO_ERR_FLUSHED);
  for (; !held_.empty(); held_.pop_front()) retire_request(held_.front(), DAT_DTO_ERR_FLUSHED);
  for (; !receives_.empty(); receives_.pop()) {
    retire_receive(receives_.front(), DAT_DTO_ERR_FLUSHED, {});
  }
  requests_failed_ = receives_failed_ = false;
}

}  // namespace dapl
