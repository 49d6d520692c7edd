#pragma once

#include <chrono>

namespace kdapltest {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

}  // namespace kdapltest
