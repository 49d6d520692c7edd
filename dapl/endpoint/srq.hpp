#pragma once

#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "dapl/memory/pz.hpp"

namespace dapl {

/// An endpoint that has a message and no receive for it.
class SrqWaiter : public Link<SrqWaiter> {
 public:
  /// Its turn has come: the SRQ has a receive, which it must take at once.
  virtual void receive_available() noexcept = 0;

 protected:
  ~SrqWaiter() = default;
};

/// A shared receive queue. A device picks receives itself and names them by slot; otherwise
/// endpoints take the oldest.
class Srq final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_SRQ;

  Srq(Adapter& adapter, Pz& pz, DAT_COUNT depth, DAT_COUNT segments);
  ~Srq() override;

  Pz& pz() const noexcept { return *pz_; }
  SharedQueue* device_queue() const noexcept { return device_queue_.get(); }
  DAT_COUNT depth() const noexcept { return depth_; }
  DAT_COUNT segments() const noexcept { return segments_; }
  std::size_t queue_bytes() const noexcept { return slots_.capacity() * sizeof(Work); }
  DAT_SRQ_PARAM parameters() const noexcept;

  DAT_RETURN post(Scatter scatter, DAT_DTO_COOKIE cookie);
  /// The short path's post(). False, with nothing changed, if it is in any doubt.
  [[gnu::always_inline]] bool try_post(const DAT_LMR_TRIPLET& triplet,
                                       DAT_DTO_COOKIE cookie) noexcept {
    std::uint64_t address = 0;
    if (first_free_ == none || available_ >= depth_ || !waiters_.empty() ||
        triplet.segment_length - 1 >= short_length_ ||
        !adapter().keys().resolve_one(triplet, pz_, Direction::sink, recent_key_, address))
        [[unlikely]] {
      return false;
    }
    Work& work = slots_[first_free_];
    work.only_segment.address = address;
    fill_short(work, Operation::receive, triplet, cookie, 0);
    enqueue(use_free_slot());
    return true;
  }
  DAT_RETURN resize(DAT_COUNT depth);
  /// Arms one event.
  void set_low_watermark(DAT_COUNT mark) noexcept;
  /// True the first time. Needs no lock of this SRQ's.
  bool note_failure() noexcept { return !failed_.exchange(true); }

  /// Moves the oldest receive into `work`, or puts the endpoint in line for the next one.
  bool take_oldest(Work& work, SrqWaiter& endpoint) noexcept {
    if (oldest_ == none) [[unlikely]] {
      if (!endpoint.is_linked()) waiters_.push_back(endpoint);
      return false;
    }
    take(std::exchange(oldest_, next_[oldest_]), work);
    return true;
  }
  void take(std::uint32_t slot, Work& work) noexcept {
    work = slots_[slot];
    slots_[slot].segment_count = 0;
    next_[slot] = std::exchange(first_free_, slot);
    if (--available_ < armed_watermark_) [[unlikely]] {
      report_low_watermark();
    }
  }
  /// Counts a receive until the consumer has dequeued its completion, or never will.
  DAT_COUNT& unreaped() noexcept { return outstanding_; }

 private:
  static constexpr std::uint32_t none = ~std::uint32_t{0};

  void reserve(DAT_COUNT depth);
  std::uint32_t use_free_slot() noexcept {
    ++available_;
    ++outstanding_;
    return std::exchange(first_free_, std::exchange(next_[first_free_], none));
  }
  void enqueue(std::uint32_t slot) noexcept {
    (oldest_ == none ? oldest_ : next_[newest_]) = slot;
    newest_ = slot;
  }
  [[gnu::cold]] void report_low_watermark() noexcept;

  Ref<Pz> pz_;
  DAT_COUNT depth_;
  DAT_COUNT segments_;
  DAT_COUNT available_ = 0;
  DAT_COUNT outstanding_ = 0;
  DAT_COUNT low_watermark_ = 0;
  /// The watermark until its event has been raised, and then 0.
  DAT_COUNT armed_watermark_ = 0;
  std::atomic<bool> failed_ = false;
  /// The longest receive that try_post() takes; 0 if the device has to be told of each.
  std::uint32_t short_length_ = 0;
  RecentKey recent_key_;

  /// Reserved for the whole depth, and touched only as far as needed. A free slot has no segments.
  std::vector<Work> slots_;
  /// Links both the free slots and, without a device queue, the posted ones from the oldest on.
  std::vector<std::uint32_t> next_;
  std::uint32_t first_free_ = none;
  std::uint32_t oldest_ = none;
  std::uint32_t newest_ = none;

  /// Served in turn, so that no connection can keep the receives from the others.
  List<SrqWaiter> waiters_;
  std::unique_ptr<SharedQueue> device_queue_;
};

}  // namespace dapl
