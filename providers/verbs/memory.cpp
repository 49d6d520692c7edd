#include "providers/verbs/memory.hpp"

#include <unistd.h>

#include "providers/soft/keys.hpp"

namespace dapl::verbs {
namespace {

unsigned remote_access(const Device& device, Rights rights) {
  unsigned access = 0;
  if (rights.remote_read) access |= IBV_ACCESS_REMOTE_READ;
  if (rights.remote_write) access |= IBV_ACCESS_REMOTE_WRITE;
  if (rights.remote_atomic && device.has_atomics()) access |= IBV_ACCESS_REMOTE_ATOMIC;
  return access;
}

unsigned local_access(Rights rights) {
  const bool written = rights.local_write || rights.remote_write || rights.remote_atomic;
  return written ? IBV_ACCESS_LOCAL_WRITE : 0;
}

std::uint64_t start_of(const RegionSpec& spec) {
  return reinterpret_cast<std::uintptr_t>(spec.address);
}

Counted<ibv_mr> register_at(std::uint64_t base, Device& device, const RegionSpec& spec,
                            unsigned access) {
  return device.own(ibv_reg_mr_iova2(ProtectionDomain::of(*spec.zone), spec.address, spec.length,
                                     base, access | local_access(spec.rights)),
                    Resource::region, spec.length);
}

Counted<ibv_mr> register_for_window(Device& device, const RegionSpec& spec) {
  // The device would refuse only the bind, which breaks the connection.
  if (const std::uint64_t limit = device.quirks().largest_window; spec.length > limit) {
    throw Error(dat::error(DAT_LENGTH_ERROR),
                "cannot bind %ju bytes for one endpoint: %s takes %ju; use an RMR of the whole PZ",
                std::uintmax_t{spec.length}, device.name(), std::uintmax_t{limit});
  }
  return register_at(start_of(spec), device, spec, IBV_ACCESS_MW_BIND);
}

}  // namespace

Registration::Registration(Adapter& adapter, const RegionSpec& spec) {
  Device& device = adapter.device();
  // The kernel checks the pages as it pins them, but Linux 6.1 forces its way into read-only
  // regions, which would let a peer read a page that this process may not.
  if (local_access(spec.rights) == 0) soft::require_accessible(spec);
  if (device.quirks().copies_messages_when_polled && spec.rights.local_write) {
    writer_ = &adapter;
  }
  const unsigned remote = remote_access(device, spec.rights);
  if (!spec.zero_based || remote == 0) {
    region_ = register_at(start_of(spec), device, spec, remote);
    set_keys(region_->lkey, region_->rkey);
    return;
  }
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  if (start_of(spec) % page != 0) {
    throw Error(dat::not_supported(),
                "Linux lets a device count from 0 only at the start of a page; align the "
                "zero-based memory at %p to %u bytes",
                static_cast<void*>(spec.address), static_cast<unsigned>(page));
  }
  // A read names its sink by the local key. This key is never given out, and grants no more than
  // the zero-based one does.
  const unsigned for_reads =
      device.read_sinks_need_remote_write() ? remote & IBV_ACCESS_REMOTE_WRITE : 0;
  region_ = register_at(start_of(spec), device, spec, for_reads);
  zero_based_ = register_at(0, device, spec, remote);
  set_keys(region_->lkey, zero_based_->rkey);
}

bool Registration::quiesce() noexcept {
  if (writer_ != nullptr) writer_->drain_all();
  return true;
}

Window::Window(Device& device, const RegionSpec& spec)
    : region_(register_for_window(device, spec)),
      window_(device.own(ibv_alloc_mw(ProtectionDomain::of(*spec.zone), IBV_MW_TYPE_2),
                         Resource::window)),
      access_(remote_access(device, spec.rights) | (spec.zero_based ? IBV_ACCESS_ZERO_BASED : 0)) {
  set_keys(region_->lkey, ibv_inc_rkey(window_->rkey));
}

bool Window::describe_bind(ibv_send_wr& request) const noexcept {
  request.bind_mw.mw = window_.get();
  request.bind_mw.rkey = remote_key();
  request.bind_mw.bind_info = {region_.get(), reinterpret_cast<std::uintptr_t>(region_->addr),
                               region_->length, access_};
  return window_.get() != nullptr;
}

}  // namespace dapl::verbs
