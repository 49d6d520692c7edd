#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "dapl/event/cno.hpp"
#include "dapl/event/event_queue.hpp"
#include "dapl/ia/adapter.hpp"
#include "dat/base/native.hpp"

namespace dapl {

inline constexpr DAT_COUNT max_evd_length = 1 << 20;

/// An event dispatcher.
///
/// Real consumers feed thousands of operations into an EVD of a few entries, so the queue grows
/// past its length, up to `max_evd_length`. Only software events and the backlog stop at the
/// length.
class Evd final : public Object, public Caller {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_EVD;

  struct Counters {
    std::uint64_t waits, blocked_waits, notified_waits;
    std::uint64_t dequeues_at_once, dequeues_after_poll, empty_dequeues;
  };

  Evd(Adapter& adapter, DAT_COUNT length, std::uint32_t flags, Cno* cno);
  ~Evd() override;

  bool takes(std::uint32_t flags) const noexcept { return (flags_ & flags) != 0; }
  DAT_COUNT length() const noexcept { return length_; }
  std::size_t queue_bytes() const noexcept { return queue_.bytes(); }
  DAT_EVD_PARAM parameters() const noexcept;
  const Counters& counters() const noexcept { return counters_; }

  // For whoever produces events

  /// Queues an event that `fill(QueuedEvent&)` completes. False if the queue has overflowed.
  template <class Fill>
  bool post(DAT_EVENT_NUMBER number, bool notifies, Fill&& fill) noexcept {
    if (!has_room() && !make_room()) [[unlikely]] {
      return false;
    }
    QueuedEvent& queued = queue_.spare();
    queued.chores = {nullptr, true};
    queued.event.event_number = number;
    queued.event.evd_handle = handle();
    std::forward<Fill>(fill)(queued);
    queue_.push();
    if (observed_ && notifies) notify();
    return true;
  }

  /// Queues a whole event, which notifies.
  void post(const DAT_EVENT& event) noexcept;

  bool has_room() const noexcept { return queue_.has_room(); }
  /// The short path's post(), which needs room. See DequeueChores for `unreaped`.
  [[gnu::always_inline]] void post_success(DAT_EP_HANDLE endpoint, std::uint64_t cookie,
                                           std::uint32_t length, DAT_DTOS operation,
                                           DAT_COUNT* unreaped) noexcept {
    QueuedEvent& queued = queue_.spare();
    queued.chores = {unreaped, false};
    queued.event.event_number = DAT_DTO_COMPLETION_EVENT;
    queued.event.evd_handle = handle();
    queued.event.event_data.dto_completion_event_data = {
        endpoint, {.as_64 = cookie}, DAT_DTO_SUCCESS, length, operation, 0};
    queue_.push();
    if (observed_) [[unlikely]] {
      notify();
    }
  }

  /// An SRQ is being destroyed, and `unreaped` with it.
  void forget(const DAT_COUNT* unreaped) noexcept;

  /// An event that was queued silently should have notified.
  void notify_late() noexcept {
    if (observed_ && !queue_.empty()) notify();
  }

  /// Makes sure that the next post succeeds, or throws.
  void reserve_one() {
    if (!has_room() && !make_room()) throw std::bad_alloc();
  }

  DAT_RETURN post_software_event(DAT_PVOID pointer) noexcept;

  bool backlog_full() const noexcept { return queued_requests_ >= length_; }
  void count_request() noexcept { ++queued_requests_; }

  /// Counts the streams that can queue an event without notifying.
  void count_silent_streams(int change) noexcept { silent_streams_ += change; }

  // For the consumer

  bool has_waiter() const noexcept { return waiter_ != nullptr; }

  Poller& poller() const noexcept { return *poller_; }

  /// The short path's dequeue(). False, with nothing changed, unless the next event is a plain one,
  /// which is no more than its head.
  [[gnu::always_inline]] bool try_dequeue(void* head) noexcept {
    if (queue_.empty() || has_waiter()) return false;
    QueuedEvent& queued = queue_.front();
    if (queued.chores.none()) [[likely]] {
      if (!poller_->try_note_call()) return false;
    } else {
      if (queued.chores.inspect() || !poller_->try_note_call()) return false;
      --*queued.chores.unreaped();
    }
    ++counters_.dequeues_at_once;
    queue_.pop(queued);
    std::memcpy(head, &queued.event, dat::event_head_size);
    return true;
  }

  /// Polls once if the queue is empty; false if it still is.
  bool dequeue(DAT_EVENT& event) noexcept {
    if (!queue_.empty()) {
      poller_->note_call();
      ++counters_.dequeues_at_once;
    } else if (poller_->poll(traffic_); !queue_.empty()) {
      ++counters_.dequeues_after_poll;
    } else {
      ++counters_.empty_dequeues;
      return false;
    }
    take(event);
    return true;
  }

  /// The EVD may be gone when this returns. Empty if it has moved to another worker: wait again
  /// there, for what is left in `timeout`.
  std::optional<DAT_RETURN> wait(DAT_TIMEOUT& timeout, DAT_COUNT threshold, DAT_EVENT& event,
                                 DAT_COUNT& more);

  DAT_RETURN resize(DAT_COUNT length);
  /// Throws Error.
  void set_cno(Cno* cno);
  void set_enabled(bool enabled) noexcept;
  void set_waitable(bool waitable) noexcept;

  dat::UpcallPolicy upcall_policy() const noexcept { return policy_; }
  dat::Upcall upcall() const noexcept { return upcall_; }
  void set_upcall(dat::UpcallPolicy policy, const dat::Upcall* upcall, bool include_queued);

 private:
  class Blocked;

  void take(DAT_EVENT& event) noexcept {
    const QueuedEvent& queued = queue_.pop();
    std::memcpy(&event, &queued.event, offsetof(DAT_EVENT, event_extension_data));
    if (DAT_COUNT* unreaped = queued.chores.unreaped()) --*unreaped;
    if (queued.chores.inspect()) inspect(queued, event);
  }
  void inspect(const QueuedEvent& queued, DAT_EVENT& event) noexcept;

  std::uint64_t taken() const noexcept;
  [[gnu::cold]] bool make_room() noexcept;
  void notify() noexcept;
  bool upcalls_enabled() const noexcept;
  void update_observed() noexcept;
  void trigger_cno_if_due() noexcept;
  void dispatch(Dispatcher& dispatcher) override;
  void moved_from(Worker& former) noexcept override;

  Poller* poller_;
  EventQueue queue_;
  /// Whether a waiter, a CNO or an upcall may care about an arrival.
  bool observed_ = false;
  Traffic traffic_;
  Waiter* waiter_ = nullptr;
  std::uint32_t threshold_ = 0;
  Counters counters_{};
  SpinHistory spin_history_;

  DAT_COUNT length_;
  std::uint32_t flags_;
  DAT_COUNT queued_requests_ = 0;
  int silent_streams_ = 0;
  bool enabled_ = true;
  bool waitable_ = true;
  /// An overflow is reported again only if the consumer has taken events since the last.
  std::uint64_t taken_at_overflow_ = ~std::uint64_t{0};
  Ref<Cno> cno_;
  dat::UpcallPolicy policy_ = dat::UpcallPolicy::disable;
  dat::Upcall upcall_{};
};

}  // namespace dapl
