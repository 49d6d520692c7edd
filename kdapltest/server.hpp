// The server: takes clients, each on a thread of its own, until one asks it to quit.
#pragma once

#include <stop_token>

#include "kdapltest/command.hpp"

namespace kdapltest {

/// Throws if it cannot start. After that, what goes wrong with a client is only logged.
/// A request to quit lets the running tests finish; `stop` does not.
void serve(const Command& command, const std::stop_token& stop);

}  // namespace kdapltest
