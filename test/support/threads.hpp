// What the kernel tells of this process's threads.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace support {

struct ThreadStatus {
  bool asleep = false;
  std::uint64_t context_switches = 0;
  /// Signal n is bit n - 1.
  std::uint64_t blocked_signals = 0;
};

std::vector<pid_t> thread_ids();

/// A thread that has ended is not asleep, and has made no switch.
ThreadStatus thread_status(pid_t id);

}  // namespace support
