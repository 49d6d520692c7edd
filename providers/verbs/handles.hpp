// Owners for the objects of libibverbs and librdmacm.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "dapl/provider/address.hpp"
#include "dapl/provider/descriptor.hpp"
#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {

/// Makes a call that takes one of rdma-core's process-wide mutexes. The child of a fork would find
/// that locked for good, and could open no IA. The call must not wait for a peer.
template <class Call, class... Arguments>
auto between_forks(Call call, Arguments... arguments) noexcept {
  const ForkFence fence;
  return call(arguments...);
}

struct Destroy {
  void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
  void operator()(ibv_pd* domain) const noexcept { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const noexcept { ibv_dereg_mr(region); }
  void operator()(ibv_mw* window) const noexcept { ibv_dealloc_mw(window); }
  void operator()(ibv_cq* queue) const noexcept { ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const noexcept {
    const SigpipeGuard guard(pair->context);
    ibv_destroy_qp(pair);
  }
  void operator()(ibv_srq* queue) const noexcept { ibv_destroy_srq(queue); }
  void operator()(ibv_ah* handle) const noexcept { ibv_destroy_ah(handle); }
  void operator()(rdma_cm_id* id) const noexcept {
    const SigpipeGuard guard(id->verbs);
    between_forks(rdma_destroy_id, id);
  }

  // These hold descriptors, and must come from the functions below.
  void operator()(ibv_context* context) const noexcept;
  void operator()(ibv_comp_channel* channel) const noexcept;
  void operator()(rdma_event_channel* channel) const noexcept;
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

// Their descriptors do not block, are closed in the child of a fork, and are never 0, 1 or 2. Null,
// with errno set, on failure.
Owned<ibv_context> open_context(ibv_device& device) noexcept;
Owned<ibv_comp_channel> open_completion_channel(ibv_context& context) noexcept;
Owned<rdma_event_channel> open_event_channel() noexcept;

/// As rdma_bind_addr, which makes librdmacm open the device for itself. Those descriptors are not
/// 0, 1 or 2 either.
int bind_address(rdma_cm_id& id, Address address) noexcept;

/// Throws Error unless `result`, which a verb or a call of librdmacm returned, is 0.
void check(int result, const char* attempt);

}  // namespace dapl::verbs
