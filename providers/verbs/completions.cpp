#include "providers/verbs/completions.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "dat/base/cancel_state.hpp"
#include "providers/verbs/queue_pair.hpp"
#include "providers/verbs/shared_queue.hpp"
#include "providers/verbs/usage.hpp"

namespace dapl::verbs {
namespace {

constexpr int batch_size = 16;
constexpr std::uint32_t smallest_queue = 1023;
constexpr std::uint32_t idle_polls_before_parking = 4096;
constexpr std::uint32_t slot_count = 1U << WorkId::slot_bits;
/// An unused queue is kept this long, so that short-lived connections do not each create one.
constexpr std::chrono::milliseconds unused_queue_lifetime{500};

/// The most entries that a queue gets ahead of need. A card pins its queues, so a sixteenth of the
/// locked-memory limit is as much as one may take from the consumer's regions.
std::uint32_t largest_growth() {
  constexpr std::uint64_t bytes_per_entry = 64, most = 1 << 18;
  const std::uint64_t affordable = pinned_bytes_limit().value_or(UINT64_MAX) / 16 / bytes_per_entry;
  return std::clamp<std::uint64_t>(affordable, smallest_queue + 1, most) - 1;
}

}  // namespace

Completions::CqReservation::CqReservation(Completions& all, QueuePair& pair, const ibv_qp_cap& size,
                                          const ConnectionSpec& spec)
    : all_(all),
      shared_(static_cast<const SharedReceives*>(spec.shared_queue)),
      solicited_only_(spec.solicited_only && !all.device_.quirks().lacks_solicited_events
                          ? all.create_solicited_only(pair, shared_ != nullptr
                                                                ? shared_->device_depth()
                                                                : size.max_recv_wr)
                          : nullptr),
      entries_(size.max_send_wr + (solicited_only_ ? 0 : size.max_recv_wr)),
      queue_(all.queue_with_room(entries_, srq_on_main_queue())) {
  if (all.first_free_ == all.slots_.size()) all.add_free_slot();
  if (srq_on_main_queue() != nullptr && queue_.srq_users[shared_]++ == 0)
    queue_.room -= shared_->device_depth();
  if (solicited_only_) all.solicited_only_.push_back(solicited_only_.get());
  queue_.room -= entries_;
  Slot& slot = all.slots_[all.first_free_];
  all.first_free_ = slot.next_free;
  slot.pair = &pair;
  owner_ = slot.owner;
}

Completions::CqReservation::~CqReservation() {
  const std::uint32_t index = owner_ % slot_count;
  all_.slots_[index] = {nullptr, (owner_ + slot_count) % (1U << WorkId::owner_bits),
                        all_.first_free_};
  all_.first_free_ = index;
  queue_.room += entries_;
  if (all_.queues_.size() > 1 && !all_.release_timer_.running())
    all_.release_timer_.start(unused_queue_lifetime);
  if (solicited_only_) std::erase(all_.solicited_only_, solicited_only_.get());
  if (shared_ != nullptr) all_.by_queue_number_.erase(queue_number_);
  if (srq_on_main_queue() == nullptr || --queue_.srq_users.find(shared_)->second != 0) return;
  queue_.srq_users.erase(shared_);
  queue_.room += shared_->device_depth();
}

void Completions::CqReservation::set_queue_number(std::uint32_t number) {
  if (shared_ == nullptr) return;
  all_.by_queue_number_[number] = all_.slots_[owner_ % slot_count].pair;
  queue_number_ = number;
}

void Completions::CqReservation::drain() noexcept {
  if (solicited_only_) all_.drain(*solicited_only_);
  all_.drain(queue_);
}

void Completions::CqReservation::share_with(AbandonedConnect& connect) const noexcept {
  connect.completion_channel = all_.channel_;
  connect.send_completions = queue_.handle.share();
  if (solicited_only_) connect.receive_completions = solicited_only_->handle.share();
}

Completions::Completions(Device& device, TransportHost& host)
    : device_(device),
      host_(host),
      channel_(open_completion_channel(device.context())),
      watch_(host.reactor(), [this](std::uint32_t) { take_cq_event(); }),
      release_timer_(host.reactor(), [this] { release_unused_queues(); }) {
  if (!channel_) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create a completion channel");
  }
  watch_.start(channel_->fd, EPOLLIN);
}

Completions::Queue& Completions::queue_with_room(std::uint32_t entries,
                                                 const SharedReceives* shared) {
  const std::uint32_t with_shared = entries + (shared != nullptr ? shared->device_depth() : 0);
  for (Queue& queue : queues_) {
    if (queue.room >= (queue.srq_users.contains(shared) ? entries : with_shared)) return queue;
  }

  const std::uint32_t grown =
      queues_.empty() ? smallest_queue : std::min(4 * queues_.back().size + 3, largest_growth());
  const std::uint32_t needed = std::min(with_shared, device_.max_completions());
  busy_.reserve(queues_.size() + 1);
  std::list<Queue> fresh(1);
  Queue& queue = fresh.front();
  create(queue, std::clamp(grown, needed, device_.max_completions()), needed);
  queue.busy = true;
  queues_.splice(queues_.end(), fresh);
  busy_.push_back(&queue);
  if (armed_) arm(queue);
  return queue;
}

void Completions::create(Queue& queue, std::uint32_t wanted, std::uint32_t needed) {
  for (std::uint32_t size = wanted;; size = std::max(size / 2, needed)) {
    ibv_cq* created =
        ibv_create_cq(&device_.context(), static_cast<int>(size), &queue, channel_.get(), 0);
    if (created == nullptr && size > needed) continue;
    queue.handle = device_.own(created, Resource::completion_queue);
    queue.size = queue.room = size;
    return;
  }
}

std::unique_ptr<Completions::Queue> Completions::create_solicited_only(QueuePair& pair,
                                                                       std::uint32_t size) {
  solicited_only_.reserve(solicited_only_.size() + 1);
  auto queue = std::make_unique<Queue>();
  queue->solicited_only_for = &pair;
  create(*queue, size, size);
  arm(*queue);
  return queue;
}

// A card's queues take locked memory, so all but the first are destroyed once they are unused.
void Completions::release_unused_queues() noexcept {
  const auto unused = [this](const Queue& queue) {
    return queue.room == queue.size && &queue != &queues_.front();
  };
  std::erase_if(busy_, [&](const Queue* queue) { return unused(*queue); });
  queues_.remove_if(unused);
}

void Completions::add_free_slot() {
  const auto index = static_cast<std::uint32_t>(slots_.size());
  if (index == slot_count) {
    throw Error(dat::no_resources(DAT_RESOURCE_TEP), "a worker holds at most %u connections",
                index);
  }
  slots_.push_back({nullptr, index, index + 1});
}

bool Completions::poll() noexcept {
  bool progress = false;
  for (std::size_t index = 0; index < busy_.size();) {
    Queue& queue = *busy_[index];
    // A queue is parked only if it is still empty after it has been armed, or a completion could
    // be missed. The only busy queue is never parked: that would save nothing and cost an event.
    const bool parking = busy_.size() > 1 && queue.idle_polls++ >= idle_polls_before_parking;
    if (parking) arm(queue);
    if (deliver_batch(queue) > 0) {
      progress = true;
      queue.idle_polls = 0;
    } else if (parking) {
      queue.busy = false;
      busy_[index] = busy_.back();
      busy_.pop_back();
      continue;
    }
    ++index;
  }
  if (!solicited_only_.empty()) [[unlikely]] {
    next_solicited_only_ = (next_solicited_only_ + 1) % solicited_only_.size();
    progress |= deliver_batch(*solicited_only_[next_solicited_only_]) > 0;
  }
  return progress;
}

void Completions::drain_all() noexcept {
  for (Queue& queue : queues_) drain(queue);
  for (Queue* queue : solicited_only_) drain(*queue);
}

void Completions::drain(Queue& queue) noexcept {
  // Other queue pairs may keep filling it, so stop after as many as it could hold at the start.
  for (std::uint32_t taken = 0; taken < queue.size; taken += batch_size) {
    if (deliver_batch(queue) < batch_size) break;
  }
}

int Completions::deliver_batch(Queue& queue) noexcept {
  std::array<ibv_wc, batch_size> batch;
  const int count = ibv_poll_cq(queue.handle.get(), batch_size, batch.data());
  if (count < 0) [[unlikely]]
    host_.device_failed("a completion queue cannot be read");
  for (int index = 0; index < count; ++index) {
    if (QueuePair* pair = recipient(batch[index])) pair->complete(batch[index]);
  }
  return count;
}

QueuePair* Completions::recipient(const ibv_wc& completion) const noexcept {
  const WorkId id(completion.wr_id);
  if (id.kind() == WorkId::Kind::shared_receive) {
    const auto found = by_queue_number_.find(completion.qp_num);
    return found != by_queue_number_.end() ? found->second : nullptr;
  }
  const std::uint32_t index = id.owner() % slot_count;
  return index < slots_.size() && slots_[index].owner == id.owner() ? slots_[index].pair : nullptr;
}

void Completions::set_armed(bool armed) noexcept {
  armed_ = armed;
  if (!armed) return;
  for (Queue* queue : busy_) arm(*queue);
}

void Completions::arm(Queue& queue) noexcept {
  if (queue.armed) return;
  queue.armed = true;
  // Polling is not shielded from cancellation, and some drivers arm a queue with write().
  const dat::CancelState no_cancel;
  if (ibv_req_notify_cq(queue.handle.get(), queue.solicited_only_for != nullptr ? 1 : 0) != 0) {
    host_.device_failed("a completion queue cannot be armed");
  }
}

void Completions::take_cq_event() noexcept {
  // One event for each call: the reactor calls again while the channel has more.
  ibv_cq* handle = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &handle, &context) != 0) {
    if (errno == EAGAIN || errno == EINTR) return;
    watch_.stop();
    host_.device_failed("its completion channel has closed");
    return;
  }
  ibv_ack_cq_events(handle, 1);
  if (context == nullptr) return;
  Queue& queue = *static_cast<Queue*>(context);
  queue.armed = false;
  if (queue.solicited_only_for != nullptr) {
    arm(queue);
    drain(queue);
    queue.solicited_only_for->solicit();
    return;
  }
  queue.idle_polls = 0;
  if (!std::exchange(queue.busy, true)) busy_.push_back(&queue);
  if (armed_) arm(queue);
}

}  // namespace dapl::verbs
