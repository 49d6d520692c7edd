// The limit tests: how many of an object, or how large a one, an adapter allows.
#pragma once

#include <stop_token>

#include "kdapltest/results.hpp"

namespace kdapltest {

/// Running out is the result; any other failure is thrown. kDAPL has no CNOs, so that test gives 0.
LimitResult find_limit(const Command& command, Resource resource, const std::stop_token& stop);

}  // namespace kdapltest
