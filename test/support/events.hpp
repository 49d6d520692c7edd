// Waiting, always with a deadline. A wait that ends without what it expected throws Failure.
#pragma once

#include <dat2/udat.h>

#include <chrono>
#include <cstdint>
#include <optional>

#include "test/support/codes.hpp"
#include "test/support/wait.hpp"

namespace support {

using Completion = DAT_DTO_COMPLETION_EVENT_DATA;

constexpr DAT_TIMEOUT timeout_of(Duration time) { return static_cast<DAT_TIMEOUT>(time.count()); }

/// The next event, or nothing if none comes in time.
std::optional<DAT_EVENT> event_within(DAT_EVD_HANDLE evd, Duration limit, Where where = {});

DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where = {});
DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, Where where = {});

/// As next_event, by dat_evd_dequeue alone.
DAT_EVENT poll_event(DAT_EVD_HANDLE evd, Where where = {});

/// The next completion, of any status. Those of the IB extension count.
Completion next_completion(DAT_EVD_HANDLE evd, Where where = {});
Completion next_completion(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS expected,
                           Where where = {});
Completion next_success(DAT_EVD_HANDLE evd, Where where = {});

/// The event that ends an established connection: DISCONNECTED or BROKEN.
DAT_EVENT_NUMBER next_ending(DAT_EVD_HANDLE evd, Where where = {});

/// Throws if an event is queued, or comes within `watch`.
void must_be_empty(DAT_EVD_HANDLE evd, Duration watch = {}, Where where = {});

}  // namespace support
