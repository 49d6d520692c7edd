// The check of a whole fabric.
#pragma once

#include <stop_token>

#include "kdapltest/matrix.hpp"

namespace kdapltest {

/// Has the server of each host stream to that of every other, one pair at a time so that they do
/// not share a link. Returns what it has measured so far if it is stopped.
Matrix measure_fabric(const Command& command, const std::stop_token& stop);

}  // namespace kdapltest
