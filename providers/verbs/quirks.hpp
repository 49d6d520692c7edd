// The one table of what the provider decides by vendor. Whatever a device can be asked, or can
// cheaply be made to show, is probed instead; see Device::probe. doc/verbs.md names the source of
// each entry.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace dapl::verbs {

/// How an iWARP driver puts the read depths into an event of the connection manager.
enum class DepthReport : std::uint8_t {
  missing,        // zeros, or the device's own limits
  as_documented,  // initiator_depth is how many reads this side may have outstanding
  swapped,        // responder_resources is
};

/// The defaults are those for an unknown device: what the verbs specification demands, or where
/// it leaves drivers free, whatever is safe on all of them.
struct Quirks {
  // Posting.

  /// ibv_post_send makes no system call, so a thread cannot be cancelled in it.
  bool posts_in_user_space = false;
  /// ibv_post_send writes to a socket on the caller's thread, which can raise SIGPIPE.
  bool posts_to_a_socket = false;
  /// IBV_SEND_FENCE is ignored or refused on these operations.
  bool cannot_fence_reads = false, cannot_fence_writes = false;
  /// A receive or a read needs a segment even if it has no bytes.
  bool needs_a_segment = false;

  // Completions.

  /// ibv_poll_cq copies a small message from the completion into its receive, and checks no key.
  bool copies_messages_when_polled = false;
  /// ibv_destroy_qp leaves completions behind that ibv_poll_cq follows to the freed queue pair.
  bool must_flush_before_destroy = false;
  bool lacks_last_wqe_event = false;
  /// A completion queue cannot be armed for solicited messages alone.
  bool lacks_solicited_events = false;
  /// A send with invalidate is marked with the kernel's flag instead of IBV_WC_WITH_INV.
  bool reports_kernel_invalidate_flag = false;

  // Memory.

  /// A region that is registered at address 0 does not give peers the memory that it should.
  bool lacks_zero_based_regions = false;
  std::uint64_t largest_window = UINT64_MAX;
  /// A receive of an SRQ is checked against the queue pair's protection domain, not the SRQ's.
  bool checks_srq_against_queue_pair = false;

  // iWARP alone.

  DepthReport depths_in_request = DepthReport::missing, depths_in_reply = DepthReport::missing;
  /// The reply grants whatever read depth the requester asked for.
  bool grants_any_read_depth = false;
  /// The memory that a read fills needs only the local write right.
  bool reads_into_local_memory = false;
  /// Set-up has no ready-to-receive message, so early data can race with it.
  bool lacks_ready_to_receive = false;
  /// Destroying a queue pair closes its TCP connection in good order instead of resetting it.
  bool destroy_closes_in_order = false;
};

struct QuirksRow {
  const char* driver;
  /// As ibv_query_device gives them.
  std::uint32_t vendor, first_part, last_part;
  Quirks quirks;
};

inline constexpr std::uint32_t any_part = UINT32_MAX;
inline constexpr Quirks mlx4_quirks{.posts_in_user_space = true, .lacks_zero_based_regions = true};

/// The first row that matches counts.
inline constexpr auto quirks_table = std::to_array<QuirksRow>({
    {"mlx4", 0x0002c9, 0x1002, 0x1010, mlx4_quirks},
    {"mlx4", 0x0002c9, 0x6340, 0x676e, mlx4_quirks},
    {"mlx5",
     0x0002c9,
     0,
     any_part,
     {.posts_in_user_space = true,
      .copies_messages_when_polled = true,
      .largest_window = std::uint64_t{1} << 31}},
    {"irdma",
     0x8086,
     0,
     any_part,
     {.posts_in_user_space = true, .depths_in_reply = DepthReport::swapped}},
    // Its library rings the doorbell through the kernel while the card's doorbell FIFO is full.
    {"cxgb4",
     0x1425,
     0,
     any_part,
     {.cannot_fence_reads = true,
      .cannot_fence_writes = true,
      .depths_in_request = DepthReport::as_documented,
      .depths_in_reply = DepthReport::as_documented}},
    {"bnxt_re", 0x14e4, 0, any_part, {.posts_in_user_space = true}},
    {"qedr",
     0x1077,
     0,
     any_part,
     {.posts_in_user_space = true,
      .must_flush_before_destroy = true,
      .lacks_last_wqe_event = true,
      .depths_in_request = DepthReport::as_documented,
      .depths_in_reply = DepthReport::swapped}},
    {"hfi1", 0x001175, 0, any_part, {}},
    {"rxe",
     0xffffff,
     0,
     any_part,
     {.lacks_last_wqe_event = true,
      .reports_kernel_invalidate_flag = true,
      .checks_srq_against_queue_pair = true}},
    {"siw",
     0x626d74,
     0,
     any_part,
     {.posts_to_a_socket = true,
      .cannot_fence_reads = true,
      .needs_a_segment = true,
      .lacks_last_wqe_event = true,
      .lacks_solicited_events = true,
      .lacks_zero_based_regions = true,
      .depths_in_request = DepthReport::as_documented,
      .depths_in_reply = DepthReport::swapped,
      .grants_any_read_depth = true,
      .reads_into_local_memory = true,
      .lacks_ready_to_receive = true,
      .destroy_closes_in_order = true}},
});

constexpr QuirksRow quirks_of(std::uint32_t vendor, std::uint32_t part) noexcept {
  const auto* found = std::ranges::find_if(quirks_table, [=](const QuirksRow& row) {
    return row.vendor == vendor && row.first_part <= part && part <= row.last_part;
  });
  return found != quirks_table.end() ? *found : QuirksRow{"unknown", vendor, part, part, {}};
}

}  // namespace dapl::verbs
