// Protection domains, regions and windows.
#pragma once

#include <boost/intrusive/list.hpp>

#include "dapl/provider/memory.hpp"
#include "providers/verbs/adapter.hpp"
#include "providers/verbs/device.hpp"

namespace dapl::verbs {

class ProtectionDomain final : public Zone {
 public:
  explicit ProtectionDomain(Device& device)
      : domain_(device.own(ibv_alloc_pd(&device.context()), Resource::zone)) {}

  static ibv_pd* of(const Zone& zone) noexcept {
    return static_cast<const ProtectionDomain&>(zone).domain_.get();
  }
  static std::shared_ptr<ibv_pd> share(const Zone& zone) noexcept {
    return static_cast<const ProtectionDomain&>(zone).domain_.share();
  }

 private:
  Counted<ibv_pd> domain_;
};

/// An LMR, or an RMR that serves a whole zone.
class Registration final : public Region {
 public:
  Registration(Adapter& adapter, const RegionSpec& spec);

  bool quiesce() noexcept override;

 private:
  /// Set if polling for a completion can still write to this memory.
  Adapter* writer_ = nullptr;
  Counted<ibv_mr> region_;
  /// For zero-based memory, a second region that peers address from 0. Local segments always hold
  /// real addresses, and use `region_`.
  Counted<ibv_mr> zero_based_;
};

/// An RMR that serves one connection: a type 2 window.
class Window final : public Region,
                     public boost::intrusive::list_base_hook<
                         boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Window(Device& device, const RegionSpec& spec);

  bool needs_bind() const noexcept override { return true; }

  /// False if the window has been closed.
  bool describe_bind(ibv_send_wr& request) const noexcept;

  /// A queue pair cannot be destroyed while a window is bound through it.
  void close() noexcept { window_.reset(); }

 private:
  /// Covers exactly the window's range, because Soft-RoCE checks an access against the bounds of
  /// the region instead of the window's.
  Counted<ibv_mr> region_;
  Counted<ibv_mw> window_;
  unsigned access_;
};

using WindowList = boost::intrusive::list<Window, boost::intrusive::constant_time_size<false>>;

}  // namespace dapl::verbs
