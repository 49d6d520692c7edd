// Imitations of real cards, for the Interposer to impose on a software device. Each trait was read
// from the card's driver in rdma-core or Linux; doc/verbs.md names the functions.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <ostream>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace verbs_test {

struct Card {
  const char* name;
  /// The software device that stands in for it.
  const char* adapter;
  std::uint32_t vendor, part;

  bool has_uc = false, has_ud = false;
  bool advertises_windows = false, has_windows = false;
  bool raises_last_wqe = false;
  bool posts_by_system_call = false;
  /// Small messages are copied to their receives by ibv_poll_cq.
  bool scatters_to_cqe = false;
  std::uint64_t largest_window = UINT64_MAX;
  /// A region's page size suits its virtual address, whatever address it is registered at.
  bool ignores_iova_alignment = false;
  /// ibv_destroy_qp leaves completions that point to the queue pair. The others remove them.
  bool leaves_completions = false;

  // iWARP alone.
  bool query_omits_depths = false;
  bool request_has_own_limits = false;
  /// A reply's initiator_depth is this side's ORD. Soft-iWARP puts its IRD there.
  bool reply_has_ord_first = false;
  bool fences_only_sends = false;

  bool is_iwarp() const { return adapter == std::string("siw0"); }
};

inline std::ostream& operator<<(std::ostream& out, const Card& card) { return out << card.name; }

inline constexpr Card mlx5{.name = "mlx5",
                           .adapter = "rxe0",
                           .vendor = 0x02c9,
                           .part = 4123,
                           .has_uc = true,
                           .has_ud = true,
                           .advertises_windows = true,
                           .has_windows = true,
                           .raises_last_wqe = true,
                           .scatters_to_cqe = true,
                           .largest_window = std::uint64_t{1} << 31};
inline constexpr Card mlx4{.name = "mlx4",
                           .adapter = "rxe0",
                           .vendor = 0x02c9,
                           .part = 4099,
                           .has_uc = true,
                           .has_ud = true,
                           .advertises_windows = true,
                           .has_windows = true,
                           .raises_last_wqe = true,
                           .ignores_iova_alignment = true};
inline constexpr Card hfi1{.name = "hfi1",
                           .adapter = "rxe0",
                           .vendor = 0x1175,
                           .part = 0x24f0,
                           .has_uc = true,
                           .has_ud = true,
                           .raises_last_wqe = true,
                           .posts_by_system_call = true};
inline constexpr Card bnxt_re{.name = "bnxt_re",
                              .adapter = "rxe0",
                              .vendor = 0x14e4,
                              .part = 0x16d7,
                              .has_ud = true,
                              .advertises_windows = true,
                              .raises_last_wqe = true};
inline constexpr Card irdma_roce{
    .name = "irdma_roce", .adapter = "rxe0", .vendor = 0x8086, .part = 0x1592, .has_ud = true};
inline constexpr Card qedr_roce{.name = "qedr_roce",
                                .adapter = "rxe0",
                                .vendor = 0x1077,
                                .part = 0x8070,
                                .leaves_completions = true};
inline constexpr Card irdma_iwarp{.name = "irdma_iwarp",
                                  .adapter = "siw0",
                                  .vendor = 0x8086,
                                  .part = 0x1592,
                                  .query_omits_depths = true,
                                  .request_has_own_limits = true};
inline constexpr Card qedr_iwarp{.name = "qedr_iwarp",
                                 .adapter = "siw0",
                                 .vendor = 0x1077,
                                 .part = 0x8070,
                                 .leaves_completions = true};
inline constexpr Card cxgb4{.name = "cxgb4",
                            .adapter = "siw0",
                            .vendor = 0x1425,
                            .part = 0x6407,
                            .raises_last_wqe = true,
                            .posts_by_system_call = true,
                            .query_omits_depths = true,
                            .reply_has_ord_first = true,
                            .fences_only_sends = true};

inline constexpr std::array iwarp_cards{irdma_iwarp, qedr_iwarp, cxgb4};
inline constexpr std::array all_cards{mlx5,      mlx4,        hfi1,       bnxt_re, irdma_roce,
                                      qedr_roce, irdma_iwarp, qedr_iwarp, cxgb4};

/// Follows the provider's calls, changes them as the card would, and notes those that would crash,
/// corrupt or lose something there. Any thread may call it.
class CardModel {
 public:
  explicit CardModel(const Card& card) : card_(card) {}

  const Card& card() const { return card_; }
  /// Empty while the provider has done nothing that the card would punish.
  std::string damage() const;

  void describe(ibv_device_attr& attributes) const;
  bool has(ibv_qp_type type) const;

  void registered(const ibv_mr& region, std::uint64_t iova, unsigned access);
  void deregistering(const ibv_mr& region);

  /// Returns 0, or the errno with which the card refuses it.
  int posting(const ibv_qp& pair, const ibv_send_wr& request);
  void posting(const ibv_qp& pair, const ibv_recv_wr& receive);
  /// Returns how many of the completions the card gives, which it has moved to the front.
  int polled(const ibv_cq& queue, std::span<ibv_wc> completions);

  void created(const ibv_qp& pair);
  void modifying(const ibv_qp& pair, ibv_qp_state state);
  void destroying(const ibv_qp& pair);
  void destroying(const ibv_cq& queue);

  void connecting(const rdma_cm_id& id, std::uint32_t queue_number);
  void translate(rdma_cm_event& event);
  void disconnecting(const rdma_cm_id& id);

 private:
  struct QueuePair {
    /// Whether the card has taken on its work: from RTR, or once an iWARP connection is up.
    bool active = false;
    bool has_open_stream = false;
    bool has_srq = false;
    int outstanding = 0;
    /// The key of each receive's first segment, by wr_id.
    std::map<std::uint64_t, std::uint32_t> receive_keys;
  };

  void stopping(QueuePair& pair);
  void end_stream(const rdma_cm_id& id);

  const Card card_;
  mutable std::mutex mutex_;
  std::string damage_;
  std::map<std::uint32_t, unsigned> access_by_key_;
  std::map<std::uint32_t, QueuePair> pairs_;
  std::map<const rdma_cm_id*, std::uint32_t> queue_numbers_;
  std::set<const ibv_cq*> queues_with_stale_completions_;
};

}  // namespace verbs_test
