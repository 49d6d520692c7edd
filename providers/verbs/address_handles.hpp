// The address handles of an IA. Each belongs to the endpoint that met the peer, and serves every
// endpoint of its zone.
#pragma once

#include <memory>
#include <unordered_map>

#include "providers/verbs/device.hpp"

namespace dapl::verbs {

class AddressHandles {
 public:
  /// Returns the name by which the consumer knows it.
  void* add(Counted<ibv_ah> handle, const Connection& owner) {
    void* const name = handle.get();
    handles_.emplace(name, Entry{std::move(handle), &owner});
    return name;
  }

  /// Null if the consumer made the name up, has freed it, or had it in another zone.
  std::shared_ptr<ibv_ah> find(void* name, const ibv_pd* zone) const noexcept {
    const auto found = handles_.find(name);
    if (found == handles_.end() || found->second.handle->pd != zone) return nullptr;
    return found->second.handle.share();
  }

  void remove(void* name) noexcept { handles_.erase(name); }
  void remove_all_of(const Connection& owner) noexcept {
    std::erase_if(handles_, [&](const auto& entry) { return entry.second.owner == &owner; });
  }

 private:
  struct Entry {
    Counted<ibv_ah> handle;
    const Connection* owner;
  };

  std::unordered_map<void*, Entry> handles_;
};

}  // namespace dapl::verbs
