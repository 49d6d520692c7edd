// Stands between the provider and the real libibverbs and librdmacm, to make calls fail and to give
// the guest's devices the faults of real ones.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <cstdint>

namespace verbs_test {

/// In force while it lives. Make it before any adapter, and only one at a time.
struct Interposer {
  Interposer();
  Interposer(const Interposer&) = delete;
  Interposer& operator=(const Interposer&) = delete;
  ~Interposer();

  /// Queue pairs that are wider, deeper or have more inline room are refused with EINVAL, whatever
  /// the device advertises.
  std::uint32_t true_segments = UINT32_MAX;
  std::uint32_t true_depth = UINT32_MAX;
  std::uint32_t true_inline_size = UINT32_MAX;
  /// A create reports capacities that it would not take as input.
  bool inflates_capacities = false;
  /// What the device advertises, if not 0.
  int max_completions = 0;
  /// More queue pairs than this are refused with ENOMEM.
  std::atomic<int> queue_pairs_left = INT32_MAX;

  /// As a card does, the device says a little later that a queue pair in the error state has
  /// flushed its shared receives. Those that are destroyed before that lose some.
  bool flushes_slowly = false;
  std::atomic<ibv_qp*> flushing = nullptr;
  std::atomic<int> flushes_awaited = 0;

  /// Each call in which Soft-iWARP may write to its socket acts as if the peer had gone.
  bool raises_sigpipe = false;

  /// The next requester's word that it is ready waits until the test calls rdma_establish itself.
  std::atomic<bool> delays_ready = false;
  std::atomic<rdma_cm_id*> delayed = nullptr;
  /// The next accepting side never gets that word.
  std::atomic<bool> loses_ready = false;
  /// Calls of rdma_notify.
  std::atomic<int> notices = 0;

  /// Counts down with each call that can fail; the one that brings it to 0 fails.
  std::atomic<int> calls_until_failure = 0;
  std::atomic<const char*> failed_call = nullptr;

  /// Of all kinds, made less destroyed.
  std::atomic<int> live_objects = 0;
  std::atomic<int> completion_queues = 0;
  std::atomic<int> polls = 0;
  std::atomic<ibv_qp_type> last_type = IBV_QPT_DRIVER;
};

}  // namespace verbs_test
