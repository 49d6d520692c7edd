// Tells ThreadSanitizer that a message is received after it was sent.
//
// When both ends of a connection are in one process, it sees their threads share the consumer's
// buffers, but not the socket or the second mapping that orders them. Other builds get no code.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace dapl::soft {

#ifdef __SANITIZE_THREAD__
inline char any_wire;
inline void before_sending() noexcept { __tsan_release(&any_wire); }
inline void after_receiving() noexcept { __tsan_acquire(&any_wire); }
#else
inline void before_sending() noexcept {}
inline void after_receiving() noexcept {}
#endif

}  // namespace dapl::soft
