#include "dapl/ia/workers.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "dapl/ia/adapter.hpp"

namespace dapl {
namespace {

/// Outlasts one poll of a bulk transfer.
constexpr std::chrono::milliseconds patience_with_a_worker{1};

/// Not a local static, whose guard a fork could catch held.
const std::size_t processors = std::thread::hardware_concurrency();

/// A thread often has two groups, such as one for each direction.
std::size_t useful_workers() noexcept {
  return std::clamp<std::size_t>(2 * processors, 4, max_workers);
}

}  // namespace

Workers::Workers(Adapter& adapter, PooledLock homes_lock)
    : adapter_(adapter), limit_(useful_workers()) {
  workers_.reserve(limit_);
  home_ = workers_.emplace_back(std::make_unique<Worker>(adapter, std::move(homes_lock), thread_))
              .get();
}

Workers::~Workers() {
  thread_.stop();
  for (const auto& worker : workers_) worker->poller().release_absorbed();
  while (workers_.size() > 1) {
    Lock& lock = workers_.back()->lock();
    workers_.pop_back();
    lock.unlock();
  }
}

bool Workers::own(const Lock* lock) const noexcept {
  return std::ranges::any_of(workers_, [lock](const auto& each) { return &each->lock() == lock; });
}

std::size_t Workers::count() const noexcept {
  return workers_.size() - std::ranges::count_if(workers_, &Worker::is_absorbed);
}

void Workers::break_connections_soon(const char* cause) const noexcept {
  for (const auto& worker : workers_) worker->break_connections_soon(cause);
}

Lock* Workers::lock_others() noexcept {
  for (std::size_t index = 1; index < workers_.size(); ++index) {
    Lock& lock = workers_[index]->lock();
    if (lock.try_lock() || lock.try_lock_until(Clock::now() + patience_with_a_worker)) continue;
    while (--index != 0) workers_[index]->lock().unlock();
    return &lock;
  }
  return nullptr;
}

// From the last, so that whatever an absorbed worker still has to settle finds its successor
// locked.
void Workers::unlock_others() noexcept {
  for (std::size_t index = workers_.size(); --index != 0;) workers_[index]->lock().unlock();
}

Worker& Workers::gather(std::initializer_list<Object*> objects, Worker* target) {
  for (const Object* object : objects) {
    if (object == nullptr || !object->is_placed()) continue;
    target = target != nullptr ? &merge(*target, object->worker()) : &object->worker();
  }
  const bool none = std::ranges::count(objects, nullptr) == std::ssize(objects);
  if (target == nullptr) target = none ? home_ : &least_busy();
  for (Object* object : objects) {
    if (object != nullptr && !object->is_placed()) object->move_to(*target);
  }
  return *target;
}

Worker& Workers::merge(Worker& one, Worker& other) {
  if (&one == &other) return one;
  const auto position = [this](const Worker& worker) {
    return std::ranges::find(workers_, &worker, &std::unique_ptr<Worker>::get);
  };
  Worker& earlier = position(one) < position(other) ? one : other;
  Worker& later = &earlier == &one ? other : one;
  later.lock().settle_now();
  // What the later one has sent home must come before whatever it will report directly.
  adapter_.mailbox().deliver();
  earlier.absorb(later);
  for (const auto type : {DAT_HANDLE_TYPE_EP, DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_SRQ}) {
    for (Object& object : adapter_.inventory()[type].objects) {
      if (&object.worker() == &later) object.move_to(earlier);
    }
  }
  return earlier;
}

void Workers::unite() {
  for (const auto& worker : workers_) {
    if (!worker->is_absorbed()) merge(*home_, *worker);
  }
  limit_ = workers_.size();
}

Worker& Workers::least_busy() noexcept {
  Worker* best = home_;
  for (const auto& worker : workers_) {
    if (!worker->is_absorbed() && worker->endpoints() < best->endpoints()) best = worker.get();
  }
  if (best->endpoints() == 0 || workers_.size() == limit_) return *best;
  const std::size_t before = workers_.size();
  try {
    add_worker();
  } catch (const std::exception& failure) {
    dat::log(dat::Topic::warning, "%s: endpoints will share a worker: %s", adapter_.label(),
             failure.what());
  }
  return workers_.size() != before ? *workers_.back() : *best;
}

void Workers::add_worker() {
  adapter_.mailbox().open();
  PooledLock lock = take_pooled_lock();
  std::unique_lock<Lock> held(*lock, std::adopt_lock);
  auto worker = std::make_unique<Worker>(adapter_, std::move(lock), thread_);
  std::unique_ptr<Transport> transport = home_->transport().create_worker(*worker);
  if (!transport) {
    limit_ = workers_.size();
    return;
  }
  worker->start(std::move(transport), adapter_.capabilities().polls_per_turn);
  workers_.push_back(std::move(worker));
  held.release();
}

void Workers::stop() noexcept {
  thread_.stop();
  unlock_others();
  home_->waiters().stop();
  for (std::size_t index = 1; index < workers_.size(); ++index) {
    const std::lock_guard<Lock> held(workers_[index]->lock());
    workers_[index]->waiters().stop();
  }
}

void Workers::await_others() noexcept {
  for (std::size_t index = 1; index < workers_.size(); ++index) workers_[index]->lock().lock();
}

void Workers::linger() noexcept {
  for (const auto& worker : workers_) worker->lock().settle_now();
  for (const auto& worker : workers_) worker->poller().linger(linger_time);
}

}  // namespace dapl
