#include "dapl/ia/open_adapters.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "dapl/os/immortal.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

/// A lock, and the IA that it serves at present. Berths are reused and never freed.
struct Berth {
  Lock lock;
  Adapter* adapter = nullptr;  // guarded by `lock`
  bool taken = false;          // guarded by `berths_mutex`
  bool inherited = false;      // by a child of fork, where the lock's holder may not exist
};

constinit std::mutex berths_mutex;
constinit Immortal<std::vector<std::unique_ptr<Berth>>> berths;

Berth& take_berth() {
  const std::lock_guard guard(berths_mutex);
  const auto vacant = std::ranges::find_if(
      *berths, [](const auto& berth) { return !berth->taken && !berth->inherited; });
  Berth& berth =
      vacant != berths->end() ? **vacant : *berths->emplace_back(std::make_unique<Berth>());
  berth.taken = true;
  return berth;
}

void vacate(const Lock& lock) noexcept {
  const std::lock_guard guard(berths_mutex);
  Berth& berth = **std::ranges::find(*berths, &lock, [](const auto& each) { return &each->lock; });
  berth.adapter = nullptr;
  berth.taken = false;
}

Berth* berth_at(std::size_t index) noexcept {
  const std::lock_guard guard(berths_mutex);
  return index < berths->size() ? (*berths)[index].get() : nullptr;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { berths_mutex.lock(); }, [] { berths_mutex.unlock(); },
                 [] {
                   for (const auto& berth : *berths) berth->inherited = true;
                   berths_mutex.unlock();
                 });
}

/// A completed send must survive an exit straight after it. Nothing is destroyed, since other
/// threads and other libraries' destructors may still be making calls.
[[gnu::destructor]] void linger_at_exit() {
  const dat::CancelState no_cancel;
  const Deadline deadline = Clock::now() + linger_time;
  for (std::size_t index = 0; Berth* berth = berth_at(index); ++index) {
    // A signal handler may have called exit() on the very thread that holds the lock.
    if (berth->inherited || !berth->lock.try_lock_until(Clock::now() + std::chrono::seconds(1))) {
      continue;
    }
    if (berth->adapter != nullptr) berth->adapter->linger(deadline);
    berth->lock.unlock();
  }
}

}  // namespace

std::pair<DAT_IA_HANDLE, DAT_EVD_HANDLE> open_adapter(const Provider& provider,
                                                      const Adapter::AsyncEvdChoice& async) {
  Berth& berth = take_berth();
  const std::lock_guard locked(berth.lock);
  try {
    auto adapter = std::make_unique<Adapter>(provider, berth.lock);
    adapter->start(async);
    berth.adapter = adapter.release();
  } catch (...) {
    vacate(berth.lock);
    throw;
  }
  return {berth.adapter->handle(), berth.adapter->async_evd_handle()};
}

void close_adapter(Adapter& adapter) noexcept {
  const Lock& lock = adapter.lock();
  delete &adapter;
  vacate(lock);
}

}  // namespace dapl
