// Keeps the checkers that consumers run from blaming them for what the library does.
#pragma once

#include "dat/base/export.hpp"

namespace dapl::checkers {

/// Whether valgrind's memcheck is running. It cannot see what another process writes into this one,
/// and objects to a system call that sends bytes which the consumer never initialised.
DAPPLE_EXPORT bool memcheck() noexcept;
/// Holds back memcheck's reports on this thread, or lets them through again.
DAPPLE_EXPORT void mute_memcheck(bool muted) noexcept;

/// Whether the consumer was built with ThreadSanitizer and the library was not. It then sees the
/// library's calls of memcpy, but neither its locks nor the order that a message gives.
bool foreign_thread_sanitizer() noexcept;
/// Between these two, ThreadSanitizer ignores the thread's accesses, as it cannot see a card's.
/// Whatever one thread did before entering precedes what another does after leaving.
void enter_library() noexcept;
void leave_library() noexcept;

}  // namespace dapl::checkers
