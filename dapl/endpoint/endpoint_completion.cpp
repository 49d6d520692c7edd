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

bool goes_short(const Work& work, const Evd* evd) {
  return (work.flags & short_path_flag) != 0 && evd != nullptr && evd->has_room();
}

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
  update_short_limits();
  if (status == DAT_DTO_SUCCESS || status == DAT_DTO_ERR_FLUSHED) return DAT_DTO_ERR_FLUSHED;
  std::array<char, 96> cause{};
  std::snprintf(cause.data(), cause.size(), "an operation failed with %s", dat::name_of(status));
  ended(Outcome::broken, cause.data());
  return status;
}

void Endpoint::complete_request(Status status) noexcept {
  const Work& work = requests_.front();
  if (status != DAT_DTO_SUCCESS || !goes_short(work, short_.request_evd)) [[unlikely]] {
    return complete_any_request(status);
  }
  requests_.pop();
  complete_short(work.operation, work.cookie, work.length, work.flags);
}

[[gnu::noinline]] void Endpoint::complete_any_request(Status status) noexcept {
  if (status != DAT_DTO_SUCCESS || requests_failed_) [[unlikely]] {
    status = note_status(status, requests_failed_);
  }
  retire_request(requests_.front(), status);
  requests_.pop();
  if (requests_.empty() && (state_ == states::draining || !held_.empty())) {
    worker().settle_later(connector_);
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
  Work& work = receives_.spare();
  if (!links_.srq || !links_.srq->take_oldest(work, *this)) {
    connector_.note_lack_of_receive();
    return nullptr;
  }
  receives_.push();
  check_watermarks();
  return &work;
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
  if (status != DAT_DTO_SUCCESS || arrival.kind != Arrival::Kind::send ||
      short_.receive_evd == nullptr) {
    return complete_any_receive(status, arrival);
  }
  Endpoint::complete_plain_receive(receives_.front(), arrival.length);
}

void Endpoint::complete_plain_receive(const Work& receive, std::uint32_t length) noexcept {
  Evd* const evd = short_.receive_evd;
  if (!goes_short(receive, evd)) [[unlikely]] {
    return complete_any_receive(DAT_DTO_SUCCESS, {.length = length});
  }
  receives_.pop();
  completed_.succeeded[Operation::receive].add(receive.length);
  completed_.arrived[Arrival::Kind::send].add(length);
  evd->post_success(handle(), receive.cookie, length, DAT_DTO_RECEIVE, short_.unreaped);
}

[[gnu::noinline]] void Endpoint::complete_any_receive(Status status, Arrival arrival) noexcept {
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
        if (links_.srq) queued.chores = {&links_.srq->unreaped(), true};
        describe(queued.event, handle(), work, status, announcement, arrival.length, arrival.value);
      });
  if (!queued_event && links_.srq) --links_.srq->unreaped();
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
