// The completion queues of one worker. Queue pairs share them, and more are added as needed.
#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/abandoned.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/work_request.hpp"

namespace dapl::verbs {

class QueuePair;
class SharedReceives;

class Completions {
  struct Queue;

 public:
  /// Reserves an entry of a completion queue for every work request that one queue pair can have
  /// outstanding, so that no queue ever overflows, and routes the completions to that queue pair.
  class CqReservation {
   public:
    /// Throws Error.
    CqReservation(Completions& all, QueuePair& pair, const ibv_qp_cap& size,
                  const ConnectionSpec& spec);
    CqReservation(const CqReservation&) = delete;
    CqReservation& operator=(const CqReservation&) = delete;
    ~CqReservation();

    ibv_cq* send_queue() const noexcept { return queue_.handle.get(); }
    ibv_cq* receive_queue() const noexcept {
      return (solicited_only_ ? *solicited_only_ : queue_).handle.get();
    }

    WorkId::Owner owner() const noexcept { return owner_; }
    /// The completion of an SRQ's receive names its queue pair only by this number.
    void set_queue_number(std::uint32_t number);
    /// Delivers every completion that is now in this queue pair's queues, those of other queue
    /// pairs included. Must not be called while a completion is being delivered.
    void drain() noexcept;
    void share_with(AbandonedConnect& connect) const noexcept;

   private:
    /// The queue pair's SRQ, if it has one and its receives complete on `queue_`.
    const SharedReceives* srq_on_main_queue() const noexcept {
      return solicited_only_ ? nullptr : shared_;
    }

    Completions& all_;
    const SharedReceives* shared_;
    /// A private queue for the receives, if only solicited messages are to wake the consumer. A
    /// completion does not say whether it was solicited; only the event of a queue armed so does.
    std::unique_ptr<Queue> solicited_only_;
    std::uint32_t entries_;
    Queue& queue_;
    WorkId::Owner owner_;
    std::uint32_t queue_number_ = 0;
  };

  Completions(Device& device, TransportHost& host);

  bool poll() noexcept;
  void set_armed(bool armed) noexcept;
  /// As CqReservation::drain, for every queue.
  void drain_all() noexcept;

 private:
  struct Queue {
    ~Queue() {
      // An abandoned connect may keep the device's queue alive, and its events must not lead here.
      if (handle.get() != nullptr) handle->cq_context = nullptr;
    }

    Counted<ibv_cq> handle;
    /// Set if the queue is private to that queue pair, and always armed for solicited completions.
    QueuePair* solicited_only_for = nullptr;
    std::uint32_t size = 0;
    std::uint32_t room = 0;
    /// How many of this queue's queue pairs use each SRQ. Room for an SRQ is reserved only once.
    std::unordered_map<const SharedReceives*, std::uint32_t> srq_users;
    std::uint32_t idle_polls = 0;
    bool armed = false;
    bool busy = false;
  };

  /// An entry of the table that leads from a WorkId to its queue pair.
  struct Slot {
    QueuePair* pair;
    WorkId::Owner owner;
    std::uint32_t next_free;
  };

  Queue& queue_with_room(std::uint32_t entries, const SharedReceives* shared);
  /// With `wanted` entries, or as few as `needed` if the device has no room for more.
  void create(Queue& queue, std::uint32_t wanted, std::uint32_t needed);
  std::unique_ptr<Queue> create_solicited_only(QueuePair& pair, std::uint32_t size);
  void release_unused_queues() noexcept;
  void add_free_slot();
  void drain(Queue& queue) noexcept;
  int deliver_batch(Queue& queue) noexcept;
  QueuePair* recipient(const ibv_wc& completion) const noexcept;
  void arm(Queue& queue) noexcept;
  void take_cq_event() noexcept;

  Device& device_;
  TransportHost& host_;
  std::shared_ptr<ibv_comp_channel> channel_;
  std::list<Queue> queues_;
  /// The queues that poll() reads. The others are parked: armed, until an event puts them back.
  std::vector<Queue*> busy_;
  /// An unsolicited completion raises no event on these, so each poll() reads one of them too.
  std::vector<Queue*> solicited_only_;
  std::size_t next_solicited_only_ = 0;
  std::vector<Slot> slots_;
  std::uint32_t first_free_ = 0;  // the size of the table if there is none
  std::unordered_map<std::uint32_t, QueuePair*> by_queue_number_;
  Watch watch_;
  Timer release_timer_;
  bool armed_ = false;
};

}  // namespace dapl::verbs
