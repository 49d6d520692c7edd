// The locks of workers. A thread may take one through a handle that is being destroyed, so they are
// reused and never freed.
#pragma once

#include <chrono>
#include <memory>

#include "dapl/progress/lock.hpp"

namespace dapl {

class Worker;

struct WorkerLock : Lock {
  /// The one that it serves at present, if any. Guarded by the lock.
  Worker* worker = nullptr;
};

struct ReturnToPool {
  void operator()(WorkerLock* lock) const noexcept;
};
/// It may go back to the pool while it is held.
using PooledLock = std::unique_ptr<WorkerLock, ReturnToPool>;

/// Returns it locked.
PooledLock take_pooled_lock();

/// How long a close or an exit waits for a peer that takes none of the completed sends.
inline constexpr std::chrono::seconds linger_time{5};

}  // namespace dapl
