// The workers of one IA: which objects each has, and how a call takes all their locks.
//
// The first worker is the home. It has the listeners, and every object that is not on the data
// path. An endpoint shares a worker with its completion EVDs and its SRQ. Such a group starts on
// the worker that has the fewest endpoints, and when two groups come to share something, one worker
// absorbs the other.
#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "dapl/ia/worker.hpp"

namespace dapl {

class Object;

/// Every member needs all the locks, unless it says otherwise.
class Workers {
 public:
  /// Makes the home, whose lock is held. Throws Error.
  Workers(Adapter& adapter, PooledLock homes_lock);
  /// Leaves the home's lock held.
  ~Workers();

  // Any one lock is enough for these.
  Worker& home() const noexcept { return *home_; }
  ProgressThread& thread() noexcept { return thread_; }
  bool own(const Lock* lock) const noexcept;
  std::size_t count() const noexcept;
  void break_connections_soon(const char* cause) const noexcept;

  /// With the home's lock held, takes the others. If one stays busy, this takes none and returns
  /// it, so that a thread which is stalled in a copy holds up no other worker.
  Lock* lock_others() noexcept;
  void unlock_others() noexcept;

  /// Puts the objects, of which any may be null, on one worker. Throws Error.
  Worker& join(std::initializer_list<Object*> objects) { return gather(objects, nullptr); }
  /// The same, on the home.
  Worker& join_home(std::initializer_list<Object*> objects) { return gather(objects, home_); }
  /// Puts everything on the home, now and from now on. Throws Error.
  void unite();

  // For closing

  /// Ends every wait. Afterwards only the home's lock is held, so that a call which is under way on
  /// another worker can find out that its handle is stale.
  void stop() noexcept;
  /// Takes the other locks again.
  void await_others() noexcept;
  void linger() noexcept;

 private:
  Worker& gather(std::initializer_list<Object*> objects, Worker* target);
  Worker& merge(Worker& one, Worker& other);
  Worker& least_busy() noexcept;
  void add_worker();

  Adapter& adapter_;
  ProgressThread thread_;
  std::vector<std::unique_ptr<Worker>> workers_;
  Worker* home_;
  /// The most that there will be.
  std::size_t limit_;
};

}  // namespace dapl
