#include "providers/shm/region.hpp"

#include <algorithm>

#include "providers/shm/direct_access.hpp"
#include "providers/shm/scheduler.hpp"

namespace dapl::shm {

Region::~Region() {
  for (const auto& [scheduler, index] : grantees_) {
    if (Channel* channel = scheduler->channel(index)) revoke_grant(channel->peer(), local_key());
  }
  for (Scheduler* scheduler : schedulers_) scheduler->withdraw(local_key());
  Region::resume();
}

bool Region::quiesce() noexcept {
  bool quiet = true;
  for (const auto& [scheduler, index] : grantees_) {
    if (Channel* channel = scheduler->channel(index)) quiet &= scheduler->suspend(*channel);
  }
  for (Scheduler* scheduler : schedulers_) quiet &= scheduler->suspend_users_of(spec());
  return quiet;
}

void Region::resume() noexcept {
  for (Scheduler* scheduler : schedulers_) scheduler->resume();
}

bool Region::add_grantee(ChannelId channel) noexcept try {
  if (parent_ != nullptr && !parent_->add_grantee(channel)) return false;
  const std::lock_guard adding(adding_);
  if (std::ranges::find(grantees_, channel) == grantees_.end()) grantees_.push_back(channel);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace dapl::shm
