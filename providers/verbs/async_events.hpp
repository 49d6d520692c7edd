// The asynchronous events of a device. They come on one descriptor for all of an IA's workers, and
// any worker may have to read it at once, so the reader leaves each in the inbox of the worker that
// it is for.
#pragma once

#include <atomic>
#include <mutex>

#include "dapl/os/bell.hpp"
#include "dapl/os/list.hpp"
#include "dapl/provider/transport.hpp"
#include "providers/verbs/device.hpp"

namespace dapl::verbs {

class QueuePair;

/// The part that the workers share.
class AsyncEvents {
 public:
  class Inbox;

  /// The `qp_context` of a queue pair that has a connection.
  struct Recipient : Link<Recipient> {
    Recipient(QueuePair& owner, Inbox& its_inbox) noexcept : pair(owner), inbox(its_inbox) {}

    QueuePair& pair;
    Inbox& inbox;
    /// The queue pair holds no more receives of its SRQ.
    std::atomic<bool> last_wqe_reached = false;
    /// Why the queue pair has failed, while it is in the inbox.
    const char* failure = nullptr;
  };

  explicit AsyncEvents(const Device& device) noexcept : device_(device) {}

 private:
  const Device& device_;
  /// Guards the inboxes and every `qp_context`. No other lock is taken under it.
  std::mutex mutex_;
};

/// One worker's part.
class AsyncEvents::Inbox {
 public:
  /// Throws Error.
  Inbox(AsyncEvents& all, TransportHost& host);

  /// Makes this worker the one that reads events as they come. Throws Error.
  void watch_device();

  /// Reads the device's pending events, and reports those of this worker.
  void take() noexcept;
  /// As take(), after waiting up to a millisecond for one.
  void await() noexcept;

  void attach(ibv_qp& pair, Recipient& recipient) noexcept;
  /// No further event reaches the queue pair's Recipient.
  void detach(ibv_qp& pair) noexcept;

 private:
  /// False, with errno set, if there is none.
  bool read_event() noexcept;
  void route(const ibv_async_event& event) noexcept;
  void report_failed_pairs() noexcept;

  AsyncEvents& all_;
  TransportHost& host_;
  List<Recipient> failed_;
  Bell bell_;
  Watch bell_watch_, device_watch_;
};

}  // namespace dapl::verbs
