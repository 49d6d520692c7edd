#include "test/support/events.hpp"

#include <string>
#include <thread>

namespace support {
namespace {

using Clock = std::chrono::steady_clock;

/// Taking an event that reports a failure makes its cause the thread's last failure.
std::string likely_cause() {
  const char* cause = last_failure();
  return cause != nullptr && *cause != '\0' ? std::string(" (last failure: ") + cause + ")" : "";
}

bool is_completion(const DAT_EVENT& event) {
  return event.event_number == DAT_DTO_COMPLETION_EVENT ||
         event.event_number == DAT_IB_EXTENSION_RANGE_BASE;
}

std::string describe_event(const DAT_EVENT& event) {
  if (!is_completion(event)) return describe(event.event_number);
  const Completion& completion = event.event_data.dto_completion_event_data;
  return "completion " + std::to_string(completion.user_cookie.as_64) + " with status " +
         describe(completion.status);
}

[[noreturn]] void unexpected(const std::string& wanted, const DAT_EVENT& event, Where where) {
  throw Failure("expected " + wanted + ", got " + describe_event(event) + likely_cause(), where);
}

DAT_EVENT await(DAT_EVD_HANDLE evd, const char* wanted, Where where) {
  if (const auto event = event_within(evd, patience(), where)) return *event;
  throw Failure(std::string("timed out waiting for ") + wanted, where);
}

}  // namespace

std::optional<DAT_EVENT> event_within(DAT_EVD_HANDLE evd, Duration limit, Where where) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  DAT_RETURN code = DAT_SUCCESS;
  do {
    code = dat_evd_wait(evd, timeout_of(limit), 1, &event, &more);
  } while (DAT_GET_TYPE(code) == DAT_INTERRUPTED_CALL);
  if (DAT_GET_TYPE(code) == DAT_TIMEOUT_EXPIRED) return std::nullopt;
  must(code, where);
  return event;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where) { return await(evd, "an event", where); }

DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, Where where) {
  const std::string wanted = describe(expected);
  const DAT_EVENT event = await(evd, wanted.c_str(), where);
  if (event.event_number != expected) unexpected(wanted, event, where);
  return event;
}

DAT_EVENT poll_event(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  DAT_RETURN code = DAT_SUCCESS;
  const auto dequeued = [&] {
    code = dat_evd_dequeue(evd, &event);
    return DAT_GET_TYPE(code) != DAT_QUEUE_EMPTY;
  };
  eventually(std::ref(dequeued), where);
  must(code, where);
  return event;
}

Completion next_completion(DAT_EVD_HANDLE evd, Where where) {
  const DAT_EVENT event = await(evd, "a completion", where);
  if (!is_completion(event)) unexpected("a completion", event, where);
  return event.event_data.dto_completion_event_data;
}

Completion next_completion(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS expected, Where where) {
  const DAT_EVENT event = await(evd, "a completion", where);
  const Completion& completion = event.event_data.dto_completion_event_data;
  if (!is_completion(event) || completion.status != expected) {
    unexpected("status " + describe(expected), event, where);
  }
  return completion;
}

Completion next_success(DAT_EVD_HANDLE evd, Where where) {
  return next_completion(evd, DAT_DTO_SUCCESS, where);
}

DAT_EVENT_NUMBER next_ending(DAT_EVD_HANDLE evd, Where where) {
  const DAT_EVENT event = await(evd, "the connection to end", where);
  if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED &&
      event.event_number != DAT_CONNECTION_EVENT_BROKEN) {
    unexpected("DISCONNECTED or BROKEN", event, where);
  }
  return event.event_number;
}

void must_be_empty(DAT_EVD_HANDLE evd, Duration watch, Where where) {
  if (const auto event = event_within(evd, watch, where)) unexpected("no event", *event, where);
}

}  // namespace support
