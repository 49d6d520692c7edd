// The IA's one source of completions: as many completion queues as its queue pairs need.
#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/device.hpp"

namespace dapl::verbs {

class QueuePair;
class SharedReceives;

/// The wr_id of a work request. A failed completion's opcode means nothing, so this says all.
class WorkId {
 public:
  enum class Kind : std::uint8_t {
    request,  // or the last piece of one
    piece,
    nudge,
    receive,
    shared_receive,  // names no queue pair
  };

  /// A slot in the table of queue pairs, and its generation.
  using Owner = std::uint32_t;
  static constexpr unsigned slot_bits = 21, owner_bits = 29;

  explicit constexpr WorkId(std::uint64_t value) noexcept : value_(value) {}
  constexpr WorkId(Kind kind, Owner owner, std::uint32_t number) noexcept
      : value_(static_cast<std::uint64_t>(kind) << (32 + owner_bits) | std::uint64_t{owner} << 32 |
               number) {}

  constexpr std::uint64_t value() const noexcept { return value_; }
  constexpr Kind kind() const noexcept { return static_cast<Kind>(value_ >> (32 + owner_bits)); }
  constexpr Owner owner() const noexcept { return (value_ >> 32) % (1U << owner_bits); }
  /// The work's Sequence, or its slot in a shared queue.
  constexpr std::uint32_t number() const noexcept { return static_cast<std::uint32_t>(value_); }

 private:
  std::uint64_t value_;
};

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
  void add_free_slot();
  void drain(Queue& queue) noexcept;
  int deliver_batch(Queue& queue) noexcept;
  QueuePair* recipient(const ibv_wc& completion) const noexcept;
  void arm(Queue& queue) noexcept;
  void take_notices() noexcept;

  Device& device_;
  TransportHost& host_;
  Owned<ibv_comp_channel> channel_;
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
  bool armed_ = false;
};

}  // namespace dapl::verbs
