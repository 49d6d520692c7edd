// The IA's one source of completions: as many completion queues as its queue pairs need.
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
  /// Room in one completion queue for all that a queue pair can have outstanding, so that none ever
  /// overflows, and the name under which its completions find it.
  class Seat {
   public:
    /// Throws Error.
    Seat(Completions& all, QueuePair& pair, const ibv_qp_cap& size, const ConnectionSpec& spec);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    ibv_cq* send_queue() const noexcept { return queue_.handle.get(); }
    ibv_cq* receive_queue() const noexcept {
      return (selective_ ? *selective_ : queue_).handle.get();
    }

    WorkId::Owner owner() const noexcept { return owner_; }
    /// A shared queue's completions carry only this number.
    void set_queue_number(std::uint32_t number);
    /// Delivers what the queue holds now, whoever it is for. Not to be called during a delivery.
    void drain() noexcept;
    void share_with(AbandonedConnect& connect) const noexcept;

   private:
    /// The shared queue whose completions go to `queue_`, if any.
    const SharedReceives* sharing() const noexcept { return selective_ ? nullptr : shared_; }

    Completions& all_;
    const SharedReceives* shared_;
    /// For the receives alone, if only solicited ones notify: a completion does not tell which
    /// were.
    std::unique_ptr<Queue> selective_;
    std::uint32_t entries_;
    Queue& queue_;
    WorkId::Owner owner_;
    std::uint32_t queue_number_ = 0;
  };

  Completions(Device& device, TransportHost& host);

  bool poll() noexcept;
  void set_armed(bool armed) noexcept;

 private:
  struct Queue {
    ~Queue() {
      // An abandoned connect may keep the handle.
      if (handle.get() != nullptr) handle->cq_context = nullptr;
    }

    Counted<ibv_cq> handle;
    /// Set if it is that pair's own, and always armed for solicited completions.
    QueuePair* selective_for = nullptr;
    std::uint32_t size = 0;
    std::uint32_t room = 0;
    /// How many queue pairs here use each shared queue, whose room is set aside once.
    std::unordered_map<const SharedReceives*, std::uint32_t> sharers;
    std::uint32_t idle_polls = 0;
    bool armed = false;
    bool busy = false;
  };

  struct Slot {
    QueuePair* pair;
    WorkId::Owner owner;
    std::uint32_t next_free;
  };

  Queue& queue_with_room(std::uint32_t entries, const SharedReceives* shared);
  void create(Queue& queue, std::uint32_t size);
  std::unique_ptr<Queue> create_selective(QueuePair& pair, std::uint32_t size);
  void release_vacant_queues() noexcept;
  void add_free_slot();
  void drain(Queue& queue) noexcept;
  int deliver_batch(Queue& queue) noexcept;
  QueuePair* recipient(const ibv_wc& completion) const noexcept;
  void arm(Queue& queue) noexcept;
  void take_notices() noexcept;

  Device& device_;
  TransportHost& host_;
  std::shared_ptr<ibv_comp_channel> channel_;
  std::list<Queue> queues_;
  /// Those that poll() looks at. The rest are armed, and come back by way of the channel.
  std::vector<Queue*> busy_;
  /// Unsolicited completions raise no notice, so poll() looks at these too, one at a time.
  std::vector<Queue*> selective_;
  std::size_t next_selective_ = 0;
  std::vector<Slot> slots_;
  std::uint32_t first_free_ = 0;  // the size of the table if there is none
  std::unordered_map<std::uint32_t, QueuePair*> by_queue_number_;
  Watch watch_;
  Timer vacancy_;
  bool armed_ = false;
};

}  // namespace dapl::verbs
