// An iWARP connect cannot be withdrawn. Destroying its queue pair or its identifier blocks until
// the peer answers or the kernel gives up, which takes Soft-iWARP 10 s.
#pragma once

#include <memory>

#include "providers/verbs/handles.hpp"

namespace dapl::verbs {

/// Those two, with all that they stand on. Each member needs only those above it.
struct AbandonedConnect {
  /// Destroy keeps the whole process from forking or opening, so it must not be what waits for the
  /// peer. The kernel makes a disconnect wait for the same answer.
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
