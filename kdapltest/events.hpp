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

namespace kdapltest {

class Link;

/// When to stop waiting for a peer.
struct Patience {
  std::stop_token stop;
  /// The longest time with no event; zero for no limit.
  std::chrono::seconds silence{0};
};

/// Rejects the request unless it has been answered.
class ConnectionRequest {
 public:
  explicit ConnectionRequest(const DAT_CR_ARRIVAL_EVENT_DATA& arrival);

  [[nodiscard]] DAT_CONN_QUAL qualifier() const { return qualifier_; }
  /// The requester's address, for messages.
  [[nodiscard]] std::string peer() const;

  /// `ep` is null for a request that came to a reserved service point.
  void accept(DAT_EP_HANDLE ep);
  void reject(std::string reason);

 private:
  Handle request_;
  DAT_CONN_QUAL qualifier_;
};

/// One EVD for every event of some links and service points.
///
/// Its upcall is single-instance, and enabled only while a Watch exists. So the links, and whatever
/// a step touches, belong to the upcall for that time and to the owning thread otherwise, and need
/// no lock. Events that arrive between two watches wait in the queue.
class Events {
 public:
  /// Does whatever the events so far allow, without blocking. Returns true once it has finished.
  using Step = std::function<bool()>;

  /// Runs `step` now and then in the upcall of each event, until it finishes or throws.
  class Watch {
   public:
    Watch(Events& events, Step step);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Rethrows what the step threw. `awaited` names it in a time-out's message.
    void wait(std::string_view awaited, const Patience& patience);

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
  void drive(std::string_view awaited, const Patience& patience, Step step);
  /// The same, with this thread spinning on the queue instead.
  void poll(std::string_view awaited, const Patience& patience, const Step& step);

  /// The link must outlive every later watch and poll.
  void enrol(DAT_EP_HANDLE ep, Link& link) { links_[ep] = &link; }

  [[nodiscard]] bool has_request() const { return !requests_.empty(); }
  ConnectionRequest take_request();

 private:
  void dispatch(const DAT_EVENT& event);

  Handle evd_;
  std::unordered_map<DAT_EP_HANDLE, Link*> links_;
  std::deque<ConnectionRequest> requests_;
};

/// An EVD for connection requests, connection events and completions, with upcalls off.
Handle create_evd(const Adapter& adapter, size_t length);

/// A qualifier of 0 is replaced by a free one.
Handle listen_publicly(const Adapter& adapter, const Events& events, DAT_CONN_QUAL& qualifier);
Handle listen_reserved(const Adapter& adapter, const Events& events, DAT_CONN_QUAL qualifier,
                       DAT_EP_HANDLE ep);
bool is_qualifier_in_use(const Failure& failure);

}  // namespace kdapltest
