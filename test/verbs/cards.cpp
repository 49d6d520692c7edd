#include "test/verbs/cards.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace verbs_test {
namespace {

constexpr std::uint32_t largest_message_in_cqe = 32;
constexpr std::uint64_t huge_page = 2 << 20;
constexpr std::uint8_t irdma_max_ird = 127;

}  // namespace

std::string CardModel::damage() const {
  const std::lock_guard lock(mutex_);
  return damage_;
}

void CardModel::describe(ibv_device_attr& attributes) const {
  attributes.vendor_id = card_.vendor;
  attributes.vendor_part_id = card_.part;
  if (!card_.advertises_windows) {
    attributes.device_cap_flags &= ~(IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
  }
}

bool CardModel::has(ibv_qp_type type) const {
  return type == IBV_QPT_RC || (type == IBV_QPT_UC ? card_.has_uc : card_.has_ud);
}

void CardModel::registered(const ibv_mr& region, std::uint64_t iova, unsigned access) {
  const std::lock_guard lock(mutex_);
  access_by_key_[region.lkey] = access;
  const auto address = reinterpret_cast<std::uintptr_t>(region.addr);
  if (card_.ignores_iova_alignment && (address - iova) % huge_page != 0) {
    damage_ += "peers would reach the start of the huge page instead of the region\n";
  }
}

void CardModel::deregistering(const ibv_mr& region) {
  const std::lock_guard lock(mutex_);
  access_by_key_.erase(region.lkey);
}

int CardModel::posting(const ibv_qp& pair, const ibv_send_wr& request) {
  const std::lock_guard lock(mutex_);
  if (request.opcode == IBV_WR_BIND_MW && request.bind_mw.bind_info.length > card_.largest_window) {
    return EOPNOTSUPP;
  }
  if (card_.is_iwarp() && request.opcode == IBV_WR_RDMA_READ) {
    for (const ibv_sge& sink : std::span(request.sg_list, request.num_sge)) {
      if ((access_by_key_[sink.lkey] & IBV_ACCESS_REMOTE_WRITE) != 0) continue;
      damage_ += "a read into memory without remote write would break the connection\n";
    }
  }
  // A software device finishes a read too soon for a test to lose this race.
  if ((request.send_flags & IBV_SEND_FENCE) != 0) {
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      damage_ += "inline data would be copied before the fence has been passed\n";
    }
    if (card_.fences_only_sends && request.opcode != IBV_WR_SEND) {
      damage_ += "a fenced read or write would start at once\n";
    }
  }
  ++pairs_[pair.qp_num].outstanding;
  return 0;
}

void CardModel::posting(const ibv_qp& pair, const ibv_recv_wr& receive) {
  const std::lock_guard lock(mutex_);
  QueuePair& state = pairs_[pair.qp_num];
  ++state.outstanding;
  if (receive.num_sge != 0) state.receive_keys[receive.wr_id] = receive.sg_list->lkey;
}

int CardModel::polled(const ibv_cq& queue, std::span<ibv_wc> completions) {
  const std::lock_guard lock(mutex_);
  if (queues_with_stale_completions_.contains(&queue)) {
    damage_ += "ibv_poll_cq would follow a pointer to a destroyed queue pair\n";
  }
  int count = 0;
  for (const ibv_wc& completion : completions) {
    const auto found = pairs_.find(completion.qp_num);
    if (found == pairs_.end()) continue;
    QueuePair& pair = found->second;
    if (!pair.has_srq) --pair.outstanding;
    const auto receive = pair.receive_keys.extract(completion.wr_id);
    if (card_.scatters_to_cqe && receive && completion.status == IBV_WC_SUCCESS &&
        completion.byte_len <= largest_message_in_cqe &&
        !access_by_key_.contains(receive.mapped())) {
      damage_ += "ibv_poll_cq would copy a message into memory whose LMR has been freed\n";
    }
    completions[count++] = completion;
  }
  return count;
}

void CardModel::created(const ibv_qp& pair) {
  const std::lock_guard lock(mutex_);
  pairs_[pair.qp_num] = {.has_srq = pair.srq != nullptr};
}

void CardModel::modifying(const ibv_qp& pair, ibv_qp_state state) {
  const std::lock_guard lock(mutex_);
  if (state == IBV_QPS_RTR) pairs_[pair.qp_num].active = true;
  if (state == IBV_QPS_ERR) stopping(pairs_[pair.qp_num]);
}

void CardModel::destroying(const ibv_qp& pair) {
  const std::lock_guard lock(mutex_);
  QueuePair& state = pairs_[pair.qp_num];
  stopping(state);
  if (card_.leaves_completions && state.active && state.outstanding > 0) {
    queues_with_stale_completions_.insert({pair.send_cq, pair.recv_cq});
  }
  pairs_.erase(pair.qp_num);
}

void CardModel::destroying(const ibv_cq& queue) {
  const std::lock_guard lock(mutex_);
  queues_with_stale_completions_.erase(&queue);
}

void CardModel::stopping(QueuePair& pair) {
  if (std::exchange(pair.has_open_stream, false)) {
    damage_ += "the TCP connection would be reset, and its last sends could be lost\n";
  }
}

void CardModel::connecting(const rdma_cm_id& id, std::uint32_t queue_number) {
  const std::lock_guard lock(mutex_);
  queue_numbers_[&id] = queue_number;
}

void CardModel::translate(rdma_cm_event& event) {
  if (!card_.is_iwarp()) return;
  const std::lock_guard lock(mutex_);
  rdma_conn_param& depths = event.param.conn;
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && card_.request_has_own_limits) {
    depths.initiator_depth = irdma_max_ird;
    depths.responder_resources = 0;
  } else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
    if (card_.reply_has_ord_first) std::swap(depths.initiator_depth, depths.responder_resources);
    QueuePair& pair = pairs_[queue_numbers_[event.id]];
    pair.active = pair.has_open_stream = true;
  } else if (event.event == RDMA_CM_EVENT_DISCONNECTED) {
    end_stream(*event.id);
  }
}

void CardModel::disconnecting(const rdma_cm_id& id) {
  const std::lock_guard lock(mutex_);
  end_stream(id);
}

void CardModel::end_stream(const rdma_cm_id& id) {
  const auto pair = pairs_.find(queue_numbers_[&id]);
  if (pair != pairs_.end()) pair->second.has_open_stream = false;
}

}  // namespace verbs_test
