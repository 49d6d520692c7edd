// What a server's clients share.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "kdapltest/plan.hpp"

namespace kdapltest {

/// The threads, endpoints and memory that all tests together may hold.
class Budget {
 public:
  class Reservation {
   public:
    /// Waits up to `grace` for other tests to make room, since a client can ask for its next test
    /// before its last one has been cleared away. Then throws BadInput, naming the limit.
    Reservation(Budget& budget, const Demand& demand, std::chrono::milliseconds grace);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

   private:
    Budget& budget_;
    Demand demand_;
  };

  explicit Budget(const Demand& limit) : limit_(limit) {}

 private:
  Demand limit_;
  std::mutex mutex_;
  std::condition_variable released_;
  Demand used_;
};

/// Hands out runs of qualifiers for tests, starting after the server's own as dapltest does, and
/// never including it. Another program may hold some of a run: the caller then asks again.
class Qualifiers {
 public:
  explicit Qualifiers(uint64_t control) : control_(control), next_(control + 1) {}

  uint32_t take(uint64_t count);

 private:
  uint64_t control_;
  std::mutex mutex_;
  uint64_t next_;
};

}  // namespace kdapltest
