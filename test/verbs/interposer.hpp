// Stands between the provider and the real libibverbs and librdmacm, to make calls fail and to give
// the guest's devices the faults of real ones.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "test/verbs/cards.hpp"

namespace verbs_test {

/// In force while it lives. Make it before any adapter, and only one at a time.
struct Interposer {
  Interposer();
  explicit Interposer(const Card& imitated);
  Interposer(const Interposer&) = delete;
  Interposer& operator=(const Interposer&) = delete;
  ~Interposer();

  /// Reports an event of the connection manager after the next real one.
  void inject(rdma_cm_id& id, rdma_cm_event_type type, int status = 0);
  /// From now on the address is on port 2 of the device, as after the fail-over of a bond.
  void fail_over();

  std::optional<CardModel> card;

  /// Queue pairs that are wider, deeper or have more inline room are refused with EINVAL, whatever
  /// the device advertises.
  std::uint32_t true_segments = UINT32_MAX;
  std::uint32_t true_depth = UINT32_MAX;
  std::uint32_t true_inline_size = UINT32_MAX;
  /// A create reports capacities that it would not take as input.
  bool inflates_capacities = false;
  /// What the device advertises, if not 0.
  int max_completions = 0;
  std::uint32_t max_message_size = 0;
  /// Larger completion queues and SRQs are refused with ENOMEM, as for lack of locked memory.
  int affordable_entries = INT32_MAX;
  /// Only so much of a region is registered, whatever its length says.
  std::size_t pins_at_most = SIZE_MAX;
  /// The port is one of InfiniBand, with this LID and with `second_partition` in its P_Key table.
  std::uint16_t lid = 0;
  static constexpr std::uint16_t second_partition = 0x8123;
  /// The device is of a type, such as EFA's, that has no connection manager.
  bool has_unknown_transport = false;
  /// The kernel is too old to copy registered memory at a fork.
  bool has_old_kernel = false;
  std::atomic<bool> is_fork_safe = false;
  /// More queue pairs than this are refused with ENOMEM.
  std::atomic<int> queue_pairs_left = INT32_MAX;

  /// The queue pair that the card's next last-WQE event is for, and how many of those were taken.
  std::atomic<ibv_qp*> flushing = nullptr;
  std::atomic<int> flushes_awaited = 0;
  std::atomic<int> async_event_reads = 0;
  /// If set, no other thread finds a completion.
  std::atomic<std::thread::id> sole_poller{};
  /// Called with each queue pair that a request is about to be posted to.
  std::function<void(ibv_qp&)> before_post;
  /// An asynchronous event for the next thread that reads them.
  std::atomic<const ibv_async_event*> next_async_event = nullptr;
  /// Called once, just before the next queue pair is put in the error state or destroyed.
  std::function<void()> before_next_stop;

  /// Each call in which Soft-iWARP may write to its socket acts as if the peer had gone.
  bool raises_sigpipe = false;

  /// The next requester's word that it is ready waits until the test calls rdma_establish itself.
  std::atomic<bool> delays_ready = false;
  std::atomic<rdma_cm_id*> delayed = nullptr;
  /// The next accepting side never gets that word.
  std::atomic<bool> loses_ready = false;
  /// The next rdma_disconnect waits, in `delayed`, until the test makes the call itself.
  std::atomic<bool> delays_disconnect = false;
  /// What the connection manager proposes, as Linux 6.12 does on RoCE.
  static constexpr std::uint8_t kernels_ack_timer = 17;
  /// So many calls of rdma_resolve_route time out.
  std::atomic<int> route_timeouts = 0;
  struct Resolutions {
    std::atomic<int> count = 0, timeout_ms = 0;
  } addresses, routes;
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
  std::atomic<int> largest_completion_queue = 0;

  /// What the device last accepted. Read them only while no connection is being set up.
  ibv_qp_cap last_size{};
  ibv_qp_attr last_init{}, last_rtr{}, last_rts{};
  ibv_ah_attr last_address{};

  // The interposer's own.
  std::mutex mutex;
  std::deque<rdma_cm_event> injected;
  std::atomic<rdma_cm_id*> bound_id = nullptr;
  std::atomic<std::uint8_t> active_port = 1;
  std::map<const ibv_qp*, std::uint8_t> ports;
};

}  // namespace verbs_test
