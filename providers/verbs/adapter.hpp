// What the objects of one worker share. The provider keeps no state outside this.
//
// A worker has completion queues and a channel to the connection manager of its own, so its posts
// and polls of connections take no lock and touch no queue that another worker uses.
#pragma once

#include <list>
#include <memory>

#include "dapl/os/list.hpp"
#include "dapl/provider/transport.hpp"
#include "providers/verbs/address_handles.hpp"
#include "providers/verbs/async_events.hpp"
#include "providers/verbs/completions.hpp"
#include "providers/verbs/device.hpp"
#include "providers/verbs/handshake.hpp"

namespace dapl::verbs {

class Adapter : public Link<Adapter> {
 public:
  Adapter(TransportHost& host, Location location);
  /// Another worker of the same IA, which `first` outlives.
  Adapter(TransportHost& host, Adapter& first);

  TransportHost& host() const noexcept { return host_; }
  Capabilities capabilities() const;
  Device& device() const noexcept { return shared_->device; }
  ConnectionManager& manager() noexcept { return *manager_; }
  Completions& completions() noexcept { return completions_; }
  AddressHandles& address_handles() noexcept { return shared_->address_handles; }
  AsyncEvents::Inbox& events() noexcept { return events_; }

  /// Delivers the completions of every worker. Needs all their locks.
  void drain_all() noexcept;

  /// Keeps a queue pair that is unsafe to destroy while its completion queue is polled.
  void keep_until_close(AbandonedConnect unflushed) noexcept;

 private:
  /// By all the workers.
  struct Shared {
    explicit Shared(Location& location) : device(location) {}

    Device device;
    AddressHandles address_handles;
    AsyncEvents events{device};
    List<Adapter> workers;
  };

  TransportHost& host_;
  std::shared_ptr<Shared> shared_;
  std::unique_ptr<ConnectionManager> manager_;
  Completions completions_;
  std::list<AbandonedConnect> unflushed_;
  AsyncEvents::Inbox events_;
};

}  // namespace dapl::verbs
