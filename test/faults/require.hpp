#pragma once

#include <string>
#include <string_view>

#include "test/support/codes.hpp"

namespace faults {

/// Unlike GoogleTest's assertions, this works in a child process and on any thread.
inline void require(bool holds, std::string_view complaint, support::Where where = {}) {
  if (!holds) throw support::Failure(std::string(complaint), where);
}

}  // namespace faults
