#include "dapl/event/evd.hpp"

#include <algorithm>

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/endpoint/service_point.hpp"
#include "dapl/event/extension_events.hpp"
#include "dat/base/names.hpp"

namespace dapl {
namespace {

/// Many consumers never read their async EVD, so it must not grow without end on their behalf.
constexpr std::uint32_t max_unread_async_events = 16384;

/// The kinds of event that only the home worker queues.
constexpr std::uint32_t control_flags =
    DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_ASYNC_FLAG;

bool is_request(const DAT_EVENT& event) {
  return event.event_number == DAT_CONNECTION_REQUEST_EVENT ||
         event.event_number == event_number(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
}

bool is_completion(const DAT_EVENT& event) {
  return event.event_number == DAT_DTO_COMPLETION_EVENT ||
         event.event_number == event_number(DAT_IB_DTO_EVENT);
}

bool is_connection_event(const DAT_EVENT& event) {
  const DAT_EVENT_NUMBER number = event.event_number;
  return (number >= DAT_CONNECTION_EVENT_ESTABLISHED &&
          number <= DAT_CONNECTION_EVENT_UNREACHABLE) ||
         (number >= event_number(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED) &&
          number <= event_number(DAT_IB_UD_CONNECTION_ERROR_EVENT));
}

/// Watermarks borrow the remaining number, and are no failures.
bool is_async_error(const DAT_EVENT& event) {
  return event.event_number >= DAT_ASYNC_ERROR_EVD_OVERFLOW &&
         event.event_number < DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR;
}

bool is_good_news(const DAT_EVENT& event) {
  return event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED ||
         event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED ||
         event.event_number == event_number(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
}

}  // namespace

/// Marks the EVD as having a waiter, unless the wait has outlived it.
class Evd::Blocked {
 public:
  Blocked(Evd& evd, Waiter& waiter, std::uint32_t threshold) noexcept : evd_(evd), waiter_(waiter) {
    evd.waiter_ = &waiter;
    evd.threshold_ = threshold;
    evd.observed_ = true;
  }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked() {
    if (waiter_.orphaned()) return;
    evd_.waiter_ = nullptr;
    evd_.spin_history_ = waiter_.history();
    evd_.update_observed();
  }

 private:
  Evd& evd_;
  Waiter& waiter_;
};

Evd::Evd(Adapter& adapter, DAT_COUNT length, std::uint32_t flags, Cno* cno)
    : Object(adapter, (flags & control_flags) != 0 ? &adapter.workers().home() : nullptr),
      poller_(&worker().poller()),
      queue_(static_cast<std::uint32_t>(length)),
      traffic_((flags & DAT_EVD_DTO_FLAG) != 0 ? Traffic::data : Traffic::control),
      length_(length),
      flags_(flags) {
  set_cno(cno);
}

Evd::~Evd() {
  if (waiter_ != nullptr) waiter_->orphan();
  while (!queue_.empty()) {
    const QueuedEvent& lost = queue_.pop();
    if (DAT_COUNT* unreaped = lost.chores.unreaped()) --*unreaped;
    if (!is_request(lost.event)) continue;
    // Nobody can answer this request now, so do not leave its sender waiting.
    auto* request =
        adapter().find<ConnectionRequest>(lost.event.event_data.cr_arrival_event_data.cr_handle);
    if (request != nullptr) adapter().destroy(*request);
  }
  if (cno_ && cno_->users() == 1) cno_->release_waiters();
}

void Evd::moved_from(Worker& /*former*/) noexcept {
  poller_ = &worker().poller();
  if (waiter_ != nullptr) std::exchange(waiter_, nullptr)->evict();
  update_observed();
}

void Evd::post(const DAT_EVENT& event) noexcept {
  post(event.event_number, true, [&](QueuedEvent& queued) {
    queued.event = event;
    queued.event.evd_handle = handle();
  });
}

DAT_EVD_PARAM Evd::parameters() const noexcept {
  const int state = (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                    (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE);
  return {.ia_handle = adapter().consumer_handle(),
          .evd_qlen = length_,
          .evd_state = static_cast<DAT_EVD_STATE>(state),
          .cno_handle = handle_of(cno_.get()),
          .evd_flags = static_cast<DAT_EVD_FLAGS>(flags_)};
}

std::uint64_t Evd::taken() const noexcept {
  return counters_.dequeues_at_once + counters_.dequeues_after_poll + counters_.waits;
}

void Evd::forget(const DAT_COUNT* unreaped) noexcept {
  for (QueuedEvent& queued : queue_.events()) {
    if (queued.chores.unreaped() == unreaped) queued.chores = {nullptr, queued.chores.inspect()};
  }
}

bool Evd::make_room() noexcept {
  const bool is_async = this == adapter().async_evd();
  const auto usual_limit = is_async ? max_unread_async_events : std::uint32_t{max_evd_length};
  if (queue_.make_room(std::max(usual_limit, static_cast<std::uint32_t>(length_)))) return true;
  if (std::exchange(taken_at_overflow_, taken()) != taken()) {
    dat::log(dat::Topic::error, "%s: EVD %p has overflowed with %u events; dequeue them sooner",
             adapter().label(), handle(), queue_.size());
    if (!is_async) adapter().raise(DAT_ASYNC_ERROR_EVD_OVERFLOW, *this, DAT_EVD_OVERFLOW_ERROR);
  }
  return false;
}

DAT_RETURN Evd::post_software_event(DAT_PVOID pointer) noexcept {
  const auto fill = [pointer](QueuedEvent& queued) {
    queued.event.event_data.software_event_data.pointer = pointer;
  };
  if (queue_.size() < static_cast<std::uint32_t>(length_) && post(DAT_SOFTWARE_EVENT, true, fill)) {
    return DAT_SUCCESS;
  }
  return dat::fail(
      dat::error(DAT_QUEUE_FULL),
      "%s: cannot post a software event: the EVD holds %u events, and its length is %d",
      adapter().label(), queue_.size(), length_);
}

void Evd::notify() noexcept {
  if (waiter_ != nullptr) {
    if (queue_.size() >= threshold_) waiter_->wake(Wake::ready);
  } else if (upcalls_enabled()) {
    adapter().dispatcher().schedule(*this);
  } else {
    cno_->trigger(handle());
  }
}

void Evd::update_observed() noexcept {
  observed_ = waiter_ != nullptr || (cno_ && enabled_) || upcalls_enabled();
}

void Evd::trigger_cno_if_due() noexcept {
  if (cno_ && enabled_ && waiter_ == nullptr && !queue_.empty()) cno_->trigger(handle());
}

void Evd::inspect(const QueuedEvent& queued, DAT_EVENT& event) noexcept {
  if (event.event_number >= DAT_EXTENSION_EVENT) {
    std::ranges::copy(queued.event.event_extension_data, event.event_extension_data);
  }

  if (is_completion(event)) {
    const auto& data = event.event_data.dto_completion_event_data;
    if (data.status == DAT_DTO_SUCCESS) return;
    explain(adapter().find<Endpoint>(data.ep_handle), dat::name_of(data.status));
  } else if (is_request(event)) {
    --queued_requests_;
  } else if (is_connection_event(event)) {
    auto& data = event.event_data.connect_event_data;
    auto* endpoint = adapter().find<Endpoint>(data.ep_handle);
    // Private data dies when its endpoint is freed or reset, which may have happened since.
    if (endpoint == nullptr || !endpoint->connector().holds_private_data(data.private_data)) {
      data.private_data = nullptr;
      data.private_data_size = 0;
    }
    if (!is_good_news(event)) explain(endpoint, dat::name_of(event.event_number));
  } else if (event.event_number == DAT_RMR_BIND_COMPLETION_EVENT) {
    const Status status = event.event_data.rmr_completion_event_data.status;
    if (status != DAT_DTO_SUCCESS) explain(nullptr, dat::name_of(status));
  } else if (is_async_error(event)) {
    const auto* endpoint =
        adapter().find<Endpoint>(event.event_data.asynch_error_event_data.dat_handle);
    explain(endpoint, dat::name_of(event.event_number));
  }
}

std::optional<DAT_RETURN> Evd::wait(DAT_TIMEOUT& timeout, DAT_COUNT threshold, DAT_EVENT& event,
                                    DAT_COUNT& more) {
  const char* const label = adapter().label();
  const auto unwaitable = [label] {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_EVD_UNWAITABLE),
                     "%s: cannot wait: the EVD has been made unwaitable", label);
  };
  if (!waitable_) return unwaitable();
  if (threshold > 1 && silent_streams_ != 0) {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_EVD_CONFIG_NOTIFY),
                     "%s: cannot wait for %d events: an endpoint feeds this EVD unsignalled or "
                     "solicited completions, so the threshold must be 1",
                     label, threshold);
  }

  ++counters_.waits;
  const auto wanted = static_cast<std::uint32_t>(threshold);
  Wake wake = Wake::ready;
  if (queue_.size() >= wanted) {
    poller_->note_call();
  } else if (timeout == 0) {
    poller_->poll(traffic_);
    if (queue_.size() < wanted) wake = Wake::timed_out;
  } else {
    ++counters_.blocked_waits;
    // OpenFabrics uDAPL waits for other events than completions in a call that SA_RESTART restarts.
    using enum SignalRule::OnRestart;
    Waiter waiter(traffic_, takes(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG) ? end : go_on,
                  spin_history_);
    const Blocked blocked(*this, waiter, wanted);
    const Deadline deadline = deadline_after(timeout);
    wake = worker().waiters().wait(waiter, deadline);
    if (wake == Wake::moved) {
      timeout = timeout_until(deadline);
      return std::nullopt;
    }
    if (wake == Wake::aborted) {
      return dat::fail(dat::error(DAT_ABORT), "the wait ended: its EVD was freed or its IA closed");
    }
    if (waiter.orphaned()) {
      more = 0;
      return wake == Wake::interrupted ? interrupted() : unwaitable();
    }
    counters_.notified_waits += wake == Wake::ready ? 1 : 0;
  }

  if (wake == Wake::ready) take(event);
  more = static_cast<DAT_COUNT>(queue_.size());
  switch (wake) {
    case Wake::ready: return DAT_SUCCESS;
    case Wake::unwaitable: return unwaitable();
    case Wake::interrupted: return interrupted();
    default: return DAT_TIMEOUT_EXPIRED;  // Bare: consumers compare it without masking.
  }
}

DAT_RETURN Evd::resize(DAT_COUNT length) {
  const auto capacity = static_cast<std::uint32_t>(length);
  if (capacity < queue_.size() || (waiter_ != nullptr && capacity < threshold_)) {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_EVD_IN_USE),
                     "%s: cannot shrink the EVD to %d: more events than that are queued or awaited",
                     adapter().label(), length);
  }
  queue_.set_capacity(capacity);
  length_ = length;
  return DAT_SUCCESS;
}

void Evd::set_cno(Cno* cno) {
  if (cno != nullptr) adapter().workers().join_home({this});
  cno_ = cno;
  update_observed();
  trigger_cno_if_due();
}

void Evd::set_enabled(bool enabled) noexcept {
  if (std::exchange(enabled_, enabled) == enabled) return;
  update_observed();
  trigger_cno_if_due();
}

void Evd::set_waitable(bool waitable) noexcept {
  waitable_ = waitable;
  if (!waitable && waiter_ != nullptr) waiter_->wake(Wake::unwaitable);
}

bool Evd::upcalls_enabled() const noexcept {
  return upcall_.function != nullptr && policy_ != dat::UpcallPolicy::disable &&
         policy_ != dat::UpcallPolicy::teardown;
}

void Evd::set_upcall(dat::UpcallPolicy policy, const dat::Upcall* upcall, bool include_queued) {
  const dat::Upcall next = upcall != nullptr ? *upcall : upcall_;
  if (next.function != nullptr) {
    adapter().workers().join_home({this});
    adapter().dispatcher().enrol(*this);
  }
  policy_ = policy;
  upcall_ = next;
  update_observed();
  if (!upcalls_enabled()) {
    unschedule();
  } else if (include_queued && !queue_.empty()) {
    adapter().dispatcher().schedule(*this);
  }
}

void Evd::dispatch(Dispatcher& dispatcher) {
  if (queue_.empty() || waiter_ != nullptr) return;
  const dat::Upcall upcall = upcall_;
  if (policy_ == dat::UpcallPolicy::notify) {
    dispatcher.call([&] { upcall.function(upcall.instance_data, nullptr, DAT_TRUE); });
    return;
  }
  DAT_EVENT event{};
  take(event);
  const DAT_BOOLEAN more = queue_.empty() ? DAT_FALSE : DAT_TRUE;
  // To the back of the line, so that one busy EVD does not starve the others.
  if (more == DAT_TRUE) dispatcher.schedule(*this);
  dispatcher.call([&] { upcall.function(upcall.instance_data, &event, more); });
}

}  // namespace dapl
