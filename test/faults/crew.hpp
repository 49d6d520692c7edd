// Tests with several threads.
#pragma once

#include <functional>
#include <future>
#include <vector>

#include "test/faults/setting.hpp"

namespace faults {

/// Threads whose exceptions come out of join().
class Crew {
 public:
  void start(std::function<void()> job) {
    jobs_.push_back(std::async(std::launch::async, std::move(job)));
  }
  void join() {
    for (auto& job : jobs_) job.get();
  }

 private:
  std::vector<std::future<void>> jobs_;
};

/// Returns once another thread is blocked on the EVD, which a dequeue then refuses.
inline void await_waiter(DAT_EVD_HANDLE evd) {
  eventually([evd] {
    DAT_EVENT event{};
    return DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_INVALID_STATE;
  });
}

}  // namespace faults
