#include "providers/shm/transport.hpp"

#include <cstdlib>

#include "providers/shm/connection.hpp"
#include "providers/shm/listener.hpp"
#include "providers/shm/region.hpp"

namespace dapl::shm {
namespace {

/// For a sandbox that kills a process for a forbidden system call instead of failing the call.
bool direct_copies_wanted() {
  const char* setting = secure_getenv("DAPL_SHM_DIRECT");
  const std::string_view value = setting == nullptr ? "" : setting;
  if (value.empty() || value == "1") return true;
  if (value == "0") return false;
  throw Error(dat::error(DAT_INVALID_PARAMETER), "DAPL_SHM_DIRECT is \"%s\"; it must be 0 or 1",
              dat::escaped(value).c_str());
}

}  // namespace

Transport::Transport(TransportHost& host, std::shared_ptr<soft::Keys> keys)
    : soft::Transport(std::move(keys)),
      host_(host),
      copies_directly_(direct_copies_wanted()),
      scheduler_(host),
      schedulers_(std::make_shared<std::vector<Scheduler*>>(1, &scheduler_)) {}

Transport::Transport(TransportHost& host, const Transport& first)
    : soft::Transport(first.shared_keys()),
      host_(host),
      copies_directly_(first.copies_directly_),
      scheduler_(host),
      schedulers_(first.schedulers_) {
  schedulers_->push_back(&scheduler_);
}

Capabilities Transport::capabilities() const {
  Capabilities result = soft::capabilities("shm", "shm", Address::loopback());
  result.max_connect_data = result.max_accept_data = result.max_reject_data = max_private_data;
  result.polls_per_turn = tuning::polls_per_turn;
  return result;
}

std::unique_ptr<dapl::Region> Transport::create_region(const RegionSpec& spec) {
  soft::require_accessible(spec);
  return std::make_unique<Region>(keys(), *schedulers_, spec, nullptr, 0);
}

std::unique_ptr<dapl::Region> Transport::create_window(dapl::Region& parent, const RegionSpec& spec,
                                                       dapl::Connection* only_for) {
  return std::make_unique<Region>(keys(), *schedulers_, spec, static_cast<Region*>(&parent),
                                  id_of(only_for));
}

std::unique_ptr<dapl::Listener> Transport::listen(ListenerHost& host,
                                                  std::optional<Qualifier> qualifier) {
  return std::make_unique<Listener>(host_, host, qualifier);
}

std::unique_ptr<dapl::Connection> Transport::create_connection(ConnectionHost& host,
                                                               const ConnectionSpec& spec) {
  return std::make_unique<Connection>(*this, host, spec);
}

}  // namespace dapl::shm
