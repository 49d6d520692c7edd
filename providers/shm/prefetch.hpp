// Moves a cache line between cores before it is needed.
//
// A store to a line that the peer has read waits a whole round trip between the cores, and so does
// the next fence or lock.
#pragma once

namespace dapl::shm {

enum class Intent : bool { read, write };

/// This, and any function that only calls it, must always be inlined: GCC takes such a function for
/// one without effect, and drops its calls.
template <Intent intent>
[[gnu::always_inline]] inline void prefetch(const void* line) noexcept {
#if defined(__x86_64__)
  // The builtin would fetch for reading, unless the whole build assumed a recent processor.
  if constexpr (intent == Intent::write) {
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
    return;
  }
#endif
  __builtin_prefetch(line, intent == Intent::write ? 1 : 0);
}

}  // namespace dapl::shm
