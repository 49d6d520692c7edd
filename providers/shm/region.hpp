#pragma once

#include <mutex>
#include <vector>

#include "providers/shm/scheduled.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::shm {

/// Memory that a peer may be copying to or from on its own.
class Region final : public soft::Region {
 public:
  /// `schedulers` are those of all the IA's workers. `parent` is null unless this is a window.
  Region(soft::Keys& keys, const std::vector<Scheduler*>& schedulers, const RegionSpec& spec,
         Region* parent, std::uint64_t only_for)
      : soft::Region(keys, spec, only_for), schedulers_(schedulers), parent_(parent) {}
  ~Region() override;

  bool quiesce() noexcept override;
  void resume() noexcept override;

  /// The channel's peer is about to get a Grant for the key. False if there is no memory to note
  /// it.
  bool add_grantee(ChannelId channel) noexcept;

 private:
  const std::vector<Scheduler*>& schedulers_;
  Region* parent_;
  /// Workers add grantees side by side. All else is done with every worker's lock.
  std::mutex adding_;
  /// Those of the region's windows too, since a copy may outlive the window that it began through.
  std::vector<ChannelId> grantees_;
};

}  // namespace dapl::shm
