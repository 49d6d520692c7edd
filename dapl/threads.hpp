#pragma once

#include <pthread.h>

#include <functional>
#include <thread>

#include "dat/base/cancel_state.hpp"

namespace dapl {

/// Starts a thread that takes none of the consumer's signals. Throws Error.
std::thread start_thread(const char* name, std::function<void()> body);

using dat::CancelState;

}  // namespace dapl
