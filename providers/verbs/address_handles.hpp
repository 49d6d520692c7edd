// The address handles of an IA. Each belongs to the endpoint that met the peer, and serves every
// endpoint of its zone, on any worker.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "providers/verbs/device.hpp"

namespace dapl::verbs {

class AddressHandles {
 public:
  /// Returns the name by which the consumer knows it.
  void* add(Counted<ibv_ah> handle, const Connection& owner) {
    void* const name = handle.get();
    const std::lock_guard guard(mutex_);
    handles_.emplace(name, Entry{std::move(handle), &owner});
    return name;
  }

  /// Null if the consumer made the name up, has freed it, or had it in another zone.
  std::shared_ptr<ibv_ah> find(void* name, const ibv_pd* zone) const noexcept {
    const std::shared_lock guard(mutex_);
    const auto found = handles_.find(name);
    if (found == handles_.end() || found->second.handle->pd != zone) return nullptr;
    return found->second.handle.share();
  }

  void remove(void* name) noexcept {
    const std::lock_guard guard(mutex_);
    handles_.erase(name);
  }
  void remove_all_of(const Connection& owner) noexcept {
    const std::lock_guard guard(mutex_);
    std::erase_if(handles_, [&](const auto& entry) { return entry.second.owner == &owner; });
  }

 private:
  struct Entry {
    Counted<ibv_ah> handle;
    const Connection* owner;
  };

  mutable std::shared_mutex mutex_;
  std::unordered_map<void*, Entry> handles_;
};

}  // namespace dapl::verbs
