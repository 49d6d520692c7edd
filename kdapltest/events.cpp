#include "kdapltest/events.hpp"

#include <dat2/dat_ib_extensions.h>
#include <fmt/core.h>
#include <sched.h>

#include <utility>

#include "kdapltest/clock.hpp"

namespace kdapltest {
namespace {

/// Throws once a stop is requested, or no event has arrived for too long.
class Watchdog {
 public:
  Watchdog(std::string_view awaited, const WaitLimits& wait_limits)
      : awaited_(awaited), wait_limits_(wait_limits) {}

  void check(uint64_t arrivals) {
    if (wait_limits_.stop.stop_requested()) throw Stopped();
    const Clock::time_point now = Clock::now();
    if (std::exchange(arrivals_, arrivals) != arrivals) last_change_ = now;
    if (wait_limits_.silence.count() != 0 && now - last_change_ >= wait_limits_.silence) {
      throw Failure(fmt::format("waiting for {}", awaited_), "DAT_TIMEOUT_EXPIRED",
                    fmt::format("the peer has been silent for {} s (--timeout)",
                                wait_limits_.silence.count()));
    }
  }

 private:
  std::string_view awaited_;
  const WaitLimits& wait_limits_;
  uint64_t arrivals_ = 0;
  Clock::time_point last_change_ = Clock::now();
};

}  // namespace

Events::Watch::Watch(Events& events, Step step) : events_(events), step_(std::move(step)) {
  finished_ = step_();
  if (finished_) return;
  const DAT_UPCALL_OBJECT object{this, upcall};
  require(dat_evd_modify_upcall(events_.evd(), DAT_UPCALL_SINGLE_INSTANCE, &object,
                                DAT_UPCALL_INVOC_ANY),
          "dat_evd_modify_upcall");
  enabled_ = true;
}

Events::Watch::~Watch() {
  if (enabled_)
    dat_evd_modify_upcall(events_.evd(), DAT_UPCALL_TEARDOWN, nullptr, DAT_UPCALL_INVOC_NEW);
}

void Events::Watch::upcall(DAT_PVOID watch, const DAT_EVENT* event, DAT_BOOLEAN) noexcept {
  Watch& self = *static_cast<Watch*>(watch);
  // There is one writer, so this needs no locked instruction.
  self.arrivals_.store(self.arrivals_.load(std::memory_order_relaxed) + 1,
                       std::memory_order_relaxed);
  try {
    self.events_.dispatch(*event);
    if (!self.finished_ && self.step_()) self.finish(nullptr);
  } catch (...) {
    if (!self.finished_) self.finish(std::current_exception());
  }
}

void Events::Watch::finish(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  finished_ = true;
  changed_.notify_one();
}

void Events::Watch::wait(std::string_view awaited, const WaitLimits& wait_limits) {
  using namespace std::chrono_literals;
  const std::chrono::milliseconds tick = wait_limits.silence.count() != 0 ? 250ms : 1h;
  Watchdog watchdog(awaited, wait_limits);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, wait_limits.stop, tick, [this] { return finished_; })) {
    watchdog.check(arrivals_.load(std::memory_order_relaxed));
  }
  if (failure_) std::rethrow_exception(failure_);
}

Events::Events(const Adapter& adapter, size_t length) : evd_(create_evd(adapter, length)) {}

Events::~Events() {
  // Freeing the EVD would leave the requests in it unanswered.
  for (DAT_EVENT event; dat_evd_dequeue(evd(), &event) == DAT_SUCCESS;) {
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      const ConnectionRequest rejected(event.event_data.cr_arrival_event_data);
    }
  }
}

void Events::drive(std::string_view awaited, const WaitLimits& wait_limits, Step step) {
  Watch(*this, std::move(step)).wait(awaited, wait_limits);
}

void Events::poll(std::string_view awaited, const WaitLimits& wait_limits, const Step& step) {
  constexpr uint64_t polls_per_check = 1024;
  // With more pollers than processors, the peer may need this one.
  constexpr uint64_t misses_per_yield = 256;
  Watchdog watchdog(awaited, wait_limits);
  uint64_t arrivals = 0;
  uint64_t misses = 0;
  bool finished = step();
  for (uint64_t polls = 1; !finished; ++polls) {
    if (polls % polls_per_check == 0) watchdog.check(arrivals);
    DAT_EVENT event;
    const DAT_RETURN result = dat_evd_dequeue(evd(), &event);
    if (DAT_GET_TYPE(result) == DAT_QUEUE_EMPTY) {
      if (++misses % misses_per_yield == 0) sched_yield();
      continue;
    }
    require(result, "dat_evd_dequeue");
    ++arrivals;
    misses = 0;
    dispatch(event);
    finished = step();
  }
}

ConnectionRequest Events::take_request() {
  ConnectionRequest request = std::move(requests_.front());
  requests_.pop_front();
  return request;
}

void Events::dispatch(const DAT_EVENT& event) {
  const DAT_EVENT_DATA& data = event.event_data;
  if (event.event_number == DAT_DTO_COMPLETION_EVENT ||
      event.event_number == static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT)) {
    observers_.at(data.dto_completion_event_data.ep_handle)
        ->on_completion(data.dto_completion_event_data);
  } else if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
    requests_.emplace_back(data.cr_arrival_event_data);
  } else {
    observers_.at(data.connect_event_data.ep_handle)
        ->on_connection(event.event_number, data.connect_event_data);
  }
}

Handle create_evd(const Adapter& adapter, size_t length) {
  constexpr auto flags =
      static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG);
  const DAT_UPCALL_OBJECT none{};
  return create_handle("dat_evd_kcreate", dat_evd_free, [&](DAT_HANDLE* evd) {
    return dat_evd_kcreate(adapter.ia(), static_cast<DAT_COUNT>(length), DAT_UPCALL_DISABLE, &none,
                           flags, evd);
  });
}

}  // namespace kdapltest
