#include "providers/verbs/adapter.hpp"

#include "providers/verbs/rdma_cm/manager.hpp"
#include "providers/verbs/scm/manager.hpp"

namespace dapl::verbs {
namespace {

std::unique_ptr<ConnectionManager> create_manager(TransportHost& host, Device& device,
                                                  Location& location) {
  if (location.setup() == Setup::scm) return std::make_unique<scm::SocketManager>(host, device);
  return std::make_unique<CmManager>(host, device, location);
}

}  // namespace

Adapter::Adapter(TransportHost& host, Location location)
    : host_(host),
      shared_(std::make_shared<Shared>(location)),
      manager_(create_manager(host, device(), location)),
      completions_(device(), host),
      events_(shared_->events, host) {
  events_.watch_device();
  shared_->workers.push_back(*this);
}

Adapter::Adapter(TransportHost& host, Adapter& first)
    : host_(host),
      shared_(first.shared_),
      manager_(first.manager_->create_worker(host)),
      completions_(device(), host),
      events_(shared_->events, host) {
  shared_->workers.push_back(*this);
}

Capabilities Adapter::capabilities() const {
  Capabilities can = device().capabilities();
  manager_->describe(can);
  return can;
}

void Adapter::drain_all() noexcept {
  for (Adapter& worker : shared_->workers) worker.completions_.drain_all();
}

void Adapter::keep_until_close(AbandonedConnect unflushed) noexcept {
  dat::log(dat::Topic::warning,
           "%s: %s did not flush a queue pair, which stays until the IA closes",
           host_.name().c_str(), device().name());
  try {
    unflushed_.push_back(std::move(unflushed));
  } catch (const std::bad_alloc&) {
    host_.device_failed("there is no memory to keep a queue pair that it did not flush");
  }
}

}  // namespace dapl::verbs
