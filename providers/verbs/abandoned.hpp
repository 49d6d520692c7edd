// An iWARP connect cannot be withdrawn. Destroying its queue pair or its identifier blocks until
// the peer answers or the kernel gives up, which takes Soft-iWARP 10 s.
#pragma once

#include <memory>

#include "providers/verbs/handles.hpp"

namespace dapl::verbs {

/// The identifier and queue pair of such a connect, with every object that they depend on. Members
/// are destroyed from the last to the first, which is the order that verbs demands.
struct AbandonedConnect {
  /// rdma_destroy_id runs under the process-wide fork fence, so it must not block. rdma_disconnect
  /// waits for the same answer from the peer, and needs no fence, so it goes first.
  struct DestroySlowly {
    void operator()(rdma_cm_id* id) const noexcept {
      rdma_disconnect(id);
      Destroy()(id);
    }
  };

  std::shared_ptr<ibv_context> context;
  std::shared_ptr<rdma_event_channel> event_channel;
  std::shared_ptr<ibv_comp_channel> completion_channel;
  std::shared_ptr<ibv_cq> send_completions, receive_completions;
  std::shared_ptr<ibv_pd> zone, zone_of_shared_queue;
  std::shared_ptr<ibv_srq> shared_queue;
  std::unique_ptr<rdma_cm_id, DestroySlowly> id;
  std::shared_ptr<ibv_qp> pair;
};

/// Destroys it on a thread of its own, which may outlive the IA; failing that, on this one.
void dispose_of(AbandonedConnect connect) noexcept;

}  // namespace dapl::verbs
