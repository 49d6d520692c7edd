#include "providers/verbs/queue_pair.hpp"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;
using Kind = WorkId::Kind;

/// Even a shallow endpoint may post a write that goes in many pieces.
constexpr std::uint32_t least_send_depth = 7, least_send_segments = 4;
/// Lack of memory for a queue deeper than this is met with a shallower one.
constexpr std::uint32_t modest_depth = 1023;

ibv_qp_cap size_for(const QueueLimits& limits, const ConnectionSpec& spec) {
  const bool shared = spec.shared_queue != nullptr;
  return {std::min(std::max(spec.request_depth, least_send_depth), limits.send_depth),
          shared ? 0 : std::min(spec.receive_depth, limits.receive_depth),
          std::min(std::max(spec.send_segments, least_send_segments), limits.segments),
          shared ? 0 : spec.receive_segments, limits.inline_size};
}

/// Gives up something that the consumer will not miss. False if nothing of the kind would help.
bool shrink(ibv_qp_cap& size, int refusal, const ConnectionSpec& spec) {
  const std::uint32_t deepest = std::max(size.max_send_wr, size.max_recv_wr);
  const auto halve = [&] {
    size.max_send_wr = std::min(size.max_send_wr, deepest / 2);
    size.max_recv_wr = std::min(size.max_recv_wr, deepest / 2);
  };
  if (refusal != EINVAL && refusal != ENOMEM) return false;
  if (deepest > modest_depth) {
    halve();
  } else if (refusal == ENOMEM) {
    return false;
  } else if (size.max_inline_data != 0 || size.max_send_sge > spec.send_segments) {
    size.max_inline_data = 0;
    size.max_send_sge = spec.send_segments;
  } else {
    halve();
  }
  return deepest > 1;
}

ibv_qp_type type_for(Service service) {
  if (service == Service::reliable) return IBV_QPT_RC;
  return service == Service::unreliable ? IBV_QPT_UC : IBV_QPT_UD;
}

bool precedes(Sequence one, Sequence other) { return static_cast<std::int32_t>(one - other) < 0; }

unsigned flags_for(const Work& work) {
  return IBV_SEND_SIGNALED | (work.solicited() ? IBV_SEND_SOLICITED : 0) |
         (work.fenced() ? IBV_SEND_FENCE : 0);
}

Arrival arrival_of(const ibv_wc& completion) {
  Arrival arrival{completion.byte_len};
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    arrival.value = be32toh(completion.imm_data);
    arrival.kind = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? Arrival::Kind::write_immediate
                                                                  : Arrival::Kind::send_immediate;
  } else if ((completion.wc_flags & IBV_WC_WITH_INV) != 0) {
    arrival.value = completion.invalidated_rkey;
    arrival.kind = Arrival::Kind::send_invalidate;
  }
  return arrival;
}

}  // namespace

QueuePair::QueuePair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : adapter_(adapter),
      host_(host),
      shared_(static_cast<SharedReceives*>(spec.shared_queue)),
      size_(size_for(adapter.device().limits(), spec)),
      seat_(adapter.completions(), *this, size_, spec),
      next_request_(host.requests().head()),
      next_receive_(host.receives().head()),
      finished_(next_request_),
      first_request_(next_request_),
      max_length_(adapter.device().max_length()),
      verdict_(adapter.host().reactor(), [this] {
        catch_up();
        host_.ended(Outcome::broken, "the device put the queue pair into the error state");
      }) {
  create(spec);
  seat_.set_queue_number(pair_->qp_num);

  ibv_qp_attr initial{};
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = adapter.device().port();
  initial.pkey_index = adapter.device().partition();
  initial.qkey = datagram_key;
  // rdma_cm would allow writes only along with reads.
  initial.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (spec.service == Service::reliable && spec.reads_in != 0) {
    initial.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (adapter.device().has_atomics()) initial.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  modify(initial, IBV_QP_STATE | IBV_QP_PORT |
                      (adapter.device().is_iwarp() ? 0 : IBV_QP_PKEY_INDEX) |
                      (spec.service == Service::datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));

  receive_room_ = size_.max_recv_wr;
  while (receive_room_ != 0 && next_receive_ != host.receives().tail()) {
    check(submit_receive(host.receives()[next_receive_]), "cannot post a receive");
  }
}

void QueuePair::create(const ConnectionSpec& spec) {
  ibv_qp* created = nullptr;
  do {
    // The device writes its own capacities into this, and may refuse them as input.
    ibv_qp_init_attr wanted{.qp_context = this,
                            .send_cq = seat_.send_queue(),
                            .recv_cq = seat_.receive_queue(),
                            .srq = shared_ != nullptr ? shared_->get() : nullptr,
                            .cap = size_,
                            .qp_type = type_for(spec.service)};
    created = ibv_create_qp(Domain::of(spec.zone), &wanted);
  } while (created == nullptr && shrink(size_, errno, spec));
  pair_ = adapter_.device().own(created, Resource::queue_pair);
}

QueuePair::~QueuePair() { close(); }

void QueuePair::close() noexcept {
  if (std::exchange(closing_, true)) return;
  sending_ = false;
  send_room_ = receive_room_ = 0;
  if (shared_ != nullptr) {
    // This makes the device give back a shared receive that it has begun to fill.
    ibv_qp_attr failed{};
    failed.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(pair(), &failed, IBV_QP_STATE);
  }
  if (!reporting_) {
    receives_failed_ = true;
    report_completions();
  }
  windows_.clear_and_dispose([](Window* window) { window->close(); });
  // Some devices drop a queue pair's completions with it, and others leave them to take up room.
  seat_.drain();
  pair_.reset();
  seat_.drain();
}

void QueuePair::modify(ibv_qp_attr attributes, int mask) {
  check(ibv_modify_qp(pair(), &attributes, mask), "cannot set up the queue pair");
}

void QueuePair::start_requests() noexcept {
  if (closing_ || requests_failed_ || std::exchange(sending_, true)) return;
  send_room_ = size_.max_send_wr;
  pump_requests();
}

void QueuePair::post_request(const Work& work) noexcept {
  // The commonest requests, with nothing ahead of them. Only here is data copied inline, because
  // only now is its region known to exist.
  const bool simple = work.operation == Operation::send ||
                      (work.operation == Operation::write &&
                       work.segment_count <= size_.max_send_sge && work.length <= max_length_);
  if (!simple || send_room_ == 0 || next_request_ + 1 != host_.requests().tail()) [[unlikely]] {
    pump_requests();
    return;
  }
  ibv_send_wr request;
  request.wr_id = WorkId(Kind::request, seat_.owner(), next_request_).value();
  request.next = nullptr;
  request.sg_list = as_verbs(work.segments().data());
  request.num_sge = work.segment_count;
  request.opcode = work.operation == Operation::send ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
  request.send_flags =
      flags_for(work) | (work.length - 1 < size_.max_inline_data ? IBV_SEND_INLINE : 0);
  request.wr.rdma.remote_addr = work.remote_address;
  request.wr.rdma.rkey = work.remote_key;
  if (submit(request)) [[likely]] {
    ++next_request_;
  } else {
    pump_requests();
  }
}

inline bool QueuePair::submit(ibv_send_wr& request) noexcept {
  ibv_send_wr* refused;
  if (ibv_post_send(pair(), &request, &refused) != 0) [[unlikely]] {
    // It may be queued all the same, with only the doorbell refused, so it is not tried again.
    post_refused_ = true;
    return false;
  }
  --send_room_;
  return true;
}

void QueuePair::pump_requests() noexcept {
  const WorkQueue& requests = host_.requests();
  while (send_room_ != 0 && next_request_ != requests.tail()) {
    const Status status = post_next(requests[next_request_]);
    if (status == DAT_DTO_SUCCESS) continue;
    // It fails in its turn; the completion of the one before it leads here again.
    if (next_request_ != requests.head()) return;
    if (post_refused_ && adapter_.device().is_iwarp()) {
      flushed();  // which is all that iWARP tells of a peer that has just disconnected
    } else {
      fail_request(status);
    }
    return;
  }
}

Status QueuePair::post_next(const Work& work) noexcept {
  if (post_refused_) return DAT_DTO_ERR_LOCAL_EP;
  ibv_send_wr request{};
  request.wr_id = WorkId(Kind::request, seat_.owner(), next_request_).value();
  request.sg_list = as_verbs(work.segments().data());
  request.num_sge = work.segment_count;
  request.send_flags = flags_for(work);
  switch (work.operation) {
    case Operation::send: request.opcode = IBV_WR_SEND; break;
    case Operation::send_invalidate:
      request.opcode = IBV_WR_SEND_WITH_INV;
      request.invalidate_rkey = work.remote_key;
      break;
    case Operation::send_datagram:
      request.opcode = IBV_WR_SEND;
      request.wr.ud = {route_for(work), work.datagram.queue_number, datagram_key};
      if (request.wr.ud.ah == nullptr) return DAT_DTO_ERR_LOCAL_EP;
      break;
    case Operation::write:
    case Operation::write_immediate:
      request.opcode = IBV_WR_RDMA_WRITE;
      return post_piece(work, request, size_.max_send_sge);
    case Operation::read:
      if (read_status_ != DAT_DTO_SUCCESS) return read_status_;
      request.opcode = IBV_WR_RDMA_READ;
      return post_piece(work, request,
                        std::min(size_.max_send_sge, adapter_.device().limits().read_segments));
    case Operation::fetch_add:
    case Operation::compare_swap:
      if (read_status_ != DAT_DTO_SUCCESS) return read_status_;
      request.opcode = work.operation == Operation::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                              : IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {work.remote_address, work.atomic.add_or_compare, work.atomic.swap,
                           work.remote_key};
      break;
    case Operation::bind: {
      const auto* window = static_cast<const Window*>(work.bind.window->get());
      if (window == nullptr || !window->describe_bind(request)) return DAT_RMR_OPERATION_FAILED;
      request.opcode = IBV_WR_BIND_MW;
      request.num_sge = 0;
      break;
    }
    case Operation::receive: return DAT_DTO_ERR_LOCAL_EP;
  }
  if (!submit(request)) return DAT_DTO_ERR_LOCAL_EP;
  ++next_request_;
  return DAT_DTO_SUCCESS;
}

/// Posts as much more of a read or write as one work request takes.
Status QueuePair::post_piece(const Work& work, ibv_send_wr& request,
                             std::uint32_t max_segments) noexcept {
  const auto segments = work.segments();
  std::array<ibv_sge, most_segments> parts;
  Progress after = progress_;
  std::uint32_t count = 0;
  for (std::uint32_t room = max_length_;
       room != 0 && count < max_segments && after.segment < segments.size(); ++count) {
    const Segment& segment = segments[after.segment];
    const std::uint32_t length = std::min(segment.length - after.offset, room);
    parts[count] = {segment.address + after.offset, length, segment.key};
    room -= length;
    after.bytes += length;
    after.offset += length;
    if (after.offset == segment.length) after = {after.bytes, after.segment + 1, 0};
  }
  // Soft-iWARP takes the length of a read from its first segment, even if there is none.
  if (count == 0 && work.operation == Operation::read && adapter_.device().is_soft_iwarp()) {
    parts[count++] = {};
  }
  request.sg_list = parts.data();
  request.num_sge = static_cast<int>(count);
  request.wr.rdma = {work.remote_address + progress_.bytes, work.remote_key};
  if (progress_.bytes != 0) request.send_flags &= ~IBV_SEND_FENCE;

  const bool last = after.segment == segments.size();
  if (!last) {
    request.wr_id = WorkId(Kind::piece, seat_.owner(), next_request_).value();
  } else if (work.operation == Operation::write_immediate) {
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(work.immediate);
  }
  if (!submit(request)) return DAT_DTO_ERR_LOCAL_EP;
  progress_ = last ? Progress{} : after;
  if (last) ++next_request_;
  return DAT_DTO_SUCCESS;
}

void QueuePair::nudge() noexcept {
  if (send_room_ == 0 || post_refused_ || next_request_ == first_request_) return;
  ibv_send_wr request{};
  request.wr_id = WorkId(Kind::nudge, seat_.owner(), 0).value();
  request.opcode = IBV_WR_RDMA_WRITE;
  request.send_flags = IBV_SEND_SIGNALED;
  submit(request);
}

void QueuePair::post_receive(const Work& work) noexcept {
  // Whenever there is room, nothing is waiting for it.
  if (receive_room_ != 0 && submit_receive(work) != 0) [[unlikely]]
    flushed();
}

inline int QueuePair::submit_receive(const Work& work) noexcept {
  ibv_recv_wr receive{WorkId(Kind::receive, seat_.owner(), next_receive_).value(), nullptr,
                      as_verbs(work.segments().data()), work.segment_count};
  ibv_recv_wr* refused;
  ++next_receive_;
  --receive_room_;
  const int result = ibv_post_recv(pair(), &receive, &refused);
  if (result != 0) [[unlikely]] {
    receive_refused_ = true;
    receive_room_ = 0;
  }
  return result;
}

void QueuePair::complete(const ibv_wc& completion) noexcept {
  const WorkId id(completion.wr_id);
  if (!reporting_) [[unlikely]] {
    hold_back(completion);
  } else if (id.kind() >= Kind::receive) {
    complete_receive(id, completion);
  } else {
    complete_request(id, completion.status);
  }
}

void QueuePair::hold_back(const ibv_wc& completion) noexcept {
  try {
    held_back_.push_back(completion);
  } catch (const std::bad_alloc&) {
    receives_failed_ = true;
    complete_receive(WorkId(completion.wr_id), completion);
    host_.ended(Outcome::broken, "there is no memory for a message that came early");
    return;
  }
  if (completion.status == IBV_WC_SUCCESS && held_back_.size() == 1) heard_from_peer();
}

void QueuePair::report_completions() noexcept {
  reporting_ = true;
  for (const ibv_wc& completion : std::exchange(held_back_, {})) complete(completion);
  if (solicited_early_) host_.solicit();
}

void QueuePair::solicit() noexcept {
  solicited_early_ = !reporting_;
  host_.solicit();
}

void QueuePair::complete_request(WorkId id, ibv_wc_status status) noexcept {
  if (requests_failed_) return;
  const WorkQueue& requests = host_.requests();
  if (status != IBV_WC_SUCCESS) [[unlikely]] {
    if (status == IBV_WC_WR_FLUSH_ERR || id.kind() == Kind::nudge) {
      requests_failed_ = true;
      flushed();
    } else if (id.number() == requests.head()) {
      fail_request(request_status(status));
    } else {
      requests_failed_ = true;
      host_.ended(Outcome::broken, ibv_wc_status_str(status));
    }
    return;
  }

  if (id.kind() == Kind::request) {
    if (precedes(finished_, id.number() + 1)) finished_ = id.number() + 1;
    if (id.number() == requests.head()) {
      do {
        host_.complete_request(DAT_DTO_SUCCESS);
      } while (precedes(requests.head(), finished_) &&
               requests.front().operation != Operation::read);
    }
  }
  if (!sending_) return;
  ++send_room_;
  if (next_request_ != requests.tail()) pump_requests();
}

void QueuePair::fail_request(Status status) noexcept {
  requests_failed_ = true;
  sending_ = false;
  send_room_ = 0;
  host_.complete_request(status);
}

void QueuePair::complete_receive(WorkId id, const ibv_wc& completion) noexcept {
  const Status status = receives_failed_                      ? DAT_DTO_ERR_FLUSHED
                        : completion.status == IBV_WC_SUCCESS ? DAT_DTO_SUCCESS
                                                              : receive_status(completion.status);
  if (id.kind() == Kind::shared_receive) {
    shared_->used_one();
    host_.claim_shared_receive(id.number());
  } else if (status == DAT_DTO_ERR_FLUSHED) {
    receives_failed_ = true;
    flushed();
    return;
  }
  if (status != DAT_DTO_SUCCESS) [[unlikely]] {
    receives_failed_ = true;
    host_.complete_receive(status, {});
    return;
  }
  host_.complete_receive(status, arrival_of(completion));
  if (closing_) return;
  if (!sending_) [[unlikely]]
    heard_from_peer();
  if (shared_ != nullptr || receive_refused_) return;
  ++receive_room_;
  if (next_receive_ != host_.receives().tail()) post_receive(host_.receives()[next_receive_]);
}

// A flush does not say why. The reason comes as a completion of the other queue, an asynchronous
// event or, on iWARP, word that the peer has disconnected; the timer is for when none does.
void QueuePair::flushed() noexcept {
  if (closing_ || verdict_.running()) return;
  verdict_.start(adapter_.device().is_iwarp() ? 2000ms : 10ms);
}

void QueuePair::catch_up() noexcept {
  seat_.drain();
  adapter_.take_events();
}

void QueuePair::device_error(std::string_view cause) noexcept {
  // A failed completion says more, and what succeeded before it must not be flushed.
  seat_.drain();
  host_.device_error();
  host_.ended(Outcome::broken, cause);
}

}  // namespace dapl::verbs
