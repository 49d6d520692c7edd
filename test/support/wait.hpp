// Waiting for a condition, with a deadline.
#pragma once

#include <chrono>
#include <functional>

#include "test/support/failure.hpp"

namespace support {

using Duration = std::chrono::microseconds;

/// How long to wait for what ought to happen: 30 s, since a loaded machine can stall for seconds.
Duration patience();
void set_patience(Duration limit);

/// Polls, making no DAT call of its own, until the condition holds.
void eventually(const std::function<bool()>& condition, Where where = {});

}  // namespace support
