#include "providers/verbs/queue_pair.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "providers/verbs/shared_queue.hpp"
#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;

/// Even a shallow endpoint may post a write that goes in many pieces.
constexpr std::uint32_t least_send_depth = 7;
/// Lack of memory for a queue deeper than this is met with a shallower one.
constexpr std::uint32_t least_depth_when_short_of_memory = 1023;

// A card takes microseconds to flush a queue pair in the error state. The first limit is short,
// because an unknown driver may never raise the event.
constexpr auto longest_wait_for_last_wqe = 20ms, longest_flush = 200ms;

ibv_qp_cap size_for(const QueueLimits& limits, const ConnectionSpec& spec) {
  const bool shared = spec.shared_queue != nullptr;
  return {std::min(std::max(spec.request_depth, least_send_depth), limits.send_depth),
          shared ? 0 : std::min(spec.receive_depth, limits.receive_depth),
          std::min(std::max(spec.send_segments, least_send_segments), limits.segments),
          shared ? 0 : spec.receive_segments, limits.inline_size};
}

/// After the device has refused `size`, lowers what a backlog or a plain send can make up for.
/// False if no smaller size would help. On iWARP a message that finds its receive in the backlog
/// breaks the connection, so there the receive queue keeps its depth.
bool shrink(ibv_qp_cap& size, int refusal, bool iwarp) {
  if (refusal != EINVAL && refusal != ENOMEM) return false;
  const std::uint32_t deepest = std::max(size.max_send_wr, iwarp ? 0 : size.max_recv_wr);
  if (deepest <= least_depth_when_short_of_memory) {
    if (refusal == ENOMEM) return false;
    if (std::exchange(size.max_inline_data, 0) != 0) return true;
  }
  size.max_send_wr = std::min(size.max_send_wr, deepest / 2);
  if (!iwarp) size.max_recv_wr = std::min(size.max_recv_wr, deepest / 2);
  return deepest > 1;
}

ibv_qp_type type_for(Service service) {
  if (service == Service::reliable) return IBV_QPT_RC;
  return service == Service::unreliable ? IBV_QPT_UC : IBV_QPT_UD;
}

}  // namespace

QueuePair::QueuePair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : adapter_(adapter),
      host_(host),
      zone_(spec.zone),
      shared_(static_cast<SharedReceives*>(spec.shared_queue)),
      port_(adapter.device().port()),
      partition_(adapter.device().partition()),
      size_(size_for(adapter.device().limits(), spec)),
      cq_(adapter.completions(), *this, size_, spec),
      events_(*this, adapter.events()),
      pair_(create(spec)),
      requests_(*this, host, adapter.device(), {pair(), cq_.owner(), size_.max_send_wr}, size_),
      receives_(*this, host, adapter.device(), {pair(), cq_.owner(), size_.max_recv_wr}, shared_),
      flush_timer_(adapter.host().reactor(), [this] {
        process_pending();
        host_.ended(Outcome::broken, "the device put the queue pair into the error state");
      }) {
  cq_.set_queue_number(pair_->qp_num);

  ibv_qp_attr initial{};
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = port_;
  initial.pkey_index = partition_;
  initial.qkey = adapter.manager().datagram_q_key();
  // rdma_cm would allow writes only along with reads.
  initial.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (spec.service == Service::reliable && spec.reads_in != 0) {
    initial.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (adapter.device().has_atomics()) initial.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  modify(initial, IBV_QP_STATE | IBV_QP_PORT |
                      (adapter.device().is_iwarp() ? 0 : IBV_QP_PKEY_INDEX) |
                      (spec.service == Service::datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
  // Last, since only close() undoes it.
  events_.inbox.attach(*pair(), events_);
}

/// Leaves in `size_` what the device took.
Counted<ibv_qp> QueuePair::create(const ConnectionSpec& spec) {
  Device& device = adapter_.device();
  ibv_qp* created = nullptr;
  do {
    // The device writes its own capacities into this, and may refuse them as input.
    ibv_qp_init_attr wanted{.send_cq = cq_.send_queue(),
                            .recv_cq = cq_.receive_queue(),
                            .srq = shared_ != nullptr ? shared_->get() : nullptr,
                            .cap = size_,
                            .qp_type = type_for(spec.service)};
    created = ibv_create_qp(ProtectionDomain::of(spec.zone), &wanted);
  } while (created == nullptr && shrink(size_, errno, device.is_iwarp()));
  if (created == nullptr && errno == EINVAL && device.is_iwarp()) {
    throw Error(dat::no_resources(DAT_RESOURCE_TEP),
                "%s refuses a queue pair with %u receives of %u segments; lower max_recv_dtos",
                device.name(), size_.max_recv_wr, size_.max_recv_sge);
  }
  return device.own(created, Resource::queue_pair);
}

QueuePair::~QueuePair() { close(); }

void QueuePair::close() noexcept {
  if (std::exchange(closing_, true)) return;
  // A card takes on no work before then, and so has none to flush.
  const bool was_active = reporting_ || reached_rtr_;
  requests_.stop();
  receives_.stop();
  if (!reporting_) {
    receives_.discard();
    report_completions();
  }
  // Most devices drop a queue pair's completions when it is destroyed. The error state keeps it
  // from acknowledging a message whose completion would come too late for the drain below.
  const bool flushing = receives_.has_started() && enter_error_state() && was_active;
  if (flushing && shared_ != nullptr) await_last_wqe();
  events_.inbox.detach(*pair());
  windows_.clear_and_dispose([](Window* window) { window->close(); });
  cq_.drain();
  if (flushing && adapter_.device().quirks().must_flush_before_destroy && !await_flush()) {
    AbandonedConnect unflushed;
    share_with(unflushed);
    adapter_.keep_until_close(std::move(unflushed));
  }
  pair_.reset();
  // Other devices leave the completions, which would take up room that is no longer reserved.
  cq_.drain();
}

void QueuePair::close_into(AbandonedConnect& connect) noexcept {
  share_with(connect);
  // This leaves it in the error state, so a late reply cannot connect it to the consumer's memory.
  close();
}

void QueuePair::share_with(AbandonedConnect& connect) noexcept {
  events_.inbox.detach(*pair());
  connect.context = adapter_.device().share_context();
  cq_.share_with(connect);
  connect.zone = ProtectionDomain::share(zone_);
  if (shared_ != nullptr) shared_->share_with(connect);
  connect.pair = pair_.share();
}

bool QueuePair::enter_error_state() noexcept {
  ibv_qp_attr failed{};
  failed.qp_state = IBV_QPS_ERR;
  const SigpipeGuard guard(pair()->context);
  return ibv_modify_qp(pair(), &failed, IBV_QP_STATE) == 0;
}

// The error state makes the device flush any shared receive that it has begun to fill. Were the
// queue pair destroyed before that completion is polled, the receive would be lost for good.
void QueuePair::await_last_wqe() noexcept {
  if (adapter_.device().quirks().lacks_last_wqe_event) return;
  const Deadline deadline = Clock::now() + longest_wait_for_last_wqe;
  while (!events_.last_wqe_reached && Clock::now() < deadline) events_.inbox.await();
}

bool QueuePair::await_flush() noexcept {
  const Deadline deadline = Clock::now() + longest_flush;
  while (requests_.has_work_on_device() || receives_.has_work_on_device()) {
    const bool overdue = Clock::now() >= deadline;
    cq_.drain();
    if (overdue) break;
  }
  return !requests_.has_work_on_device() && !receives_.has_work_on_device();
}

// The kernel refuses a path through any other port than the queue pair's own.
void QueuePair::move_to_port(std::uint8_t port, std::uint16_t partition) {
  if (port == port_ && partition == partition_) return;
  modify({.qp_state = IBV_QPS_INIT, .pkey_index = partition, .port_num = port},
         IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX);
  port_ = port;
  partition_ = partition;
}

void QueuePair::modify(ibv_qp_attr attributes, int mask) {
  check(ibv_modify_qp(pair(), &attributes, mask), "cannot set up the queue pair");
  reached_rtr_ |= attributes.qp_state == IBV_QPS_RTR;
}

void QueuePair::complete(const ibv_wc& completion) noexcept {
  const WorkId id(completion.wr_id);
  if (!reporting_) [[unlikely]] {
    hold_back(completion);
  } else if (id.kind() < WorkId::Kind::receive) {
    requests_.complete(id, completion.status);
  } else if (receives_.complete(id, completion) && requests_.is_waiting()) [[unlikely]] {
    first_message_arrived();
  }
}

// A message that overtakes the handshake is meant to prompt rdma_notify, which is not called here:
// if the peer's disconnect followed at once, Linux would go on repeating its reply, and
// rdma_destroy_id would block for over a minute.
void QueuePair::hold_back(const ibv_wc& completion) noexcept {
  try {
    held_back_.push_back(completion);
  } catch (const std::bad_alloc&) {
    receives_.discard();
    receives_.complete(WorkId(completion.wr_id), completion);
    host_.ended(Outcome::broken, "there is no memory for a message that came early");
  }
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

// A flushed work request does not say what failed. The reason comes as a completion of the other
// queue, an asynchronous event or, on iWARP, word that the peer has disconnected; the timer is for
// when none does.
void QueuePair::flushed() noexcept {
  if (closing_ || flush_timer_.running()) return;
  flush_timer_.start(adapter_.device().is_iwarp() ? 2000ms : 10ms);
}

void QueuePair::process_pending() noexcept {
  cq_.drain();
  events_.inbox.take();
}

void QueuePair::device_error(std::string_view cause) noexcept {
  // A failed completion says more, and what succeeded before it must not be flushed.
  cq_.drain();
  host_.device_error();
  host_.ended(Outcome::broken, cause);
}

}  // namespace dapl::verbs
