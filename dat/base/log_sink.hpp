// What is logged, and where it goes.
#pragma once

#include <dat2/dapple.h>

#include <cstdint>
#include <optional>

#include "dat/base/export.hpp"

namespace dat {

/// The value of DAT_DBG_TYPE or DAPL_DBG_TYPE: a number in C notation, or a list of topic names.
DAPPLE_EXPORT std::optional<std::uint32_t> parse_topics(const char* setting) noexcept;

/// Once this returns, the previous callback is not running and will not be called again.
DAPPLE_EXPORT void set_log(std::uint32_t topics, DAPPLE_LOG_FUNC callback, void* context) noexcept;

}  // namespace dat
