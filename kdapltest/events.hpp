// Runs a test from the upcalls of one EVD.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string_view>
#include <unordered_map>

#include "kdapltest/adapter.hpp"
#include "kdapltest/service_point.hpp"

namespace kdapltest {

/// Takes the events of one endpoint.
class EndpointObserver {
 public:
  virtual void on_completion(const DAT_DTO_COMPLETION_EVENT_DATA& completion) = 0;
  virtual void on_connection(DAT_EVENT_NUMBER event, const DAT_CONNECTION_EVENT_DATA& data) = 0;

 protected:
  ~EndpointObserver() = default;
};

/// What ends a wait for the peer.
struct WaitLimits {
  std::stop_token stop;
  /// The longest time with no event; zero for no limit.
  std::chrono::seconds silence{0};
};

/// One EVD for every event of some endpoints and service points.
///
/// Its upcall is single-instance, and enabled only while a Watch exists. So the endpoints, and
/// whatever a step touches, belong to the upcall for that time and to the owning thread otherwise,
/// and need no lock. Events that arrive while there is none wait in the queue.
class Events {
 public:
  /// Does whatever the events so far allow, without blocking. Returns true once it has finished.
  using Step = std::function<bool()>;

  /// Runs `step` once at the start, and again in the upcall of each event, until it finishes or
  /// throws.
  class Watch {
   public:
    Watch(Events& events, Step step);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Rethrows what the step threw. `awaited` names it in a time-out's message.
    void wait(std::string_view awaited, const WaitLimits& wait_limits);

   private:
    static void upcall(DAT_PVOID watch, const DAT_EVENT* event, DAT_BOOLEAN more_events) noexcept;
    void finish(std::exception_ptr failure);

    Events& events_;
    Step step_;
    bool enabled_ = false;
    std::atomic<uint64_t> arrivals_ = 0;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    bool finished_ = false;
    std::exception_ptr failure_;
  };

  Events(const Adapter& adapter, size_t length);
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events();

  [[nodiscard]] DAT_EVD_HANDLE evd() const { return evd_.get(); }

  /// Runs `step` to its end in upcalls, while this thread sleeps.
  void drive(std::string_view awaited, const WaitLimits& wait_limits, Step step);
  /// The same, with this thread spinning on the queue instead.
  void poll(std::string_view awaited, const WaitLimits& wait_limits, const Step& step);

  /// The observer must outlive every later Watch and poll.
  void add_observer(DAT_EP_HANDLE ep, EndpointObserver& observer) { observers_[ep] = &observer; }

  [[nodiscard]] bool has_request() const { return !requests_.empty(); }
  ConnectionRequest take_request();

 private:
  void dispatch(const DAT_EVENT& event);

  Handle evd_;
  std::unordered_map<DAT_EP_HANDLE, EndpointObserver*> observers_;
  std::deque<ConnectionRequest> requests_;
};

/// An EVD for connection requests, connection events and completions, with upcalls off.
Handle create_evd(const Adapter& adapter, size_t length);

}  // namespace kdapltest
