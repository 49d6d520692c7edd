#include "test/verbs/interposer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "dat/base/cancel_state.hpp"

namespace verbs_test {
namespace {

std::atomic<Interposer*> current;

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  static void* const verbs = dlopen("libibverbs.so.1", RTLD_NOW);
  static void* const manager = dlopen("librdmacm.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(name[0] == 'r' ? manager : verbs, name));
}

bool fails(const char* name) {
  Interposer* now = current;
  if (now == nullptr || now->calls_until_failure <= 0 || --now->calls_until_failure != 0)
    return false;
  now->failed_call = name;
  errno = ENOMEM;
  return true;
}

void write_to_socket() {
  const Interposer* now = current;
  if (now != nullptr && now->raises_sigpipe) (void)std::raise(SIGPIPE);
}

void count(int change) {
  if (Interposer* now = current) now->live_objects += change;
}

template <class Function, class... Arguments>
auto* create(Function* ours, const char* name, Arguments... arguments) {
  auto* object = fails(name) ? nullptr : real(ours, name)(arguments...);
  if (object != nullptr) count(1);
  return object;
}

template <class Function, class Object>
int destroy(Function* ours, const char* name, Object* object) {
  const int result = real(ours, name)(object);
  if (result == 0) count(-1);
  return result;
}

/// librdmacm fails with -1, and libibverbs with the errno.
template <class Function, class... Arguments>
int call(Function* ours, const char* name, Arguments... arguments) {
  if (fails(name)) return name[0] == 'r' ? -1 : errno;
  return real(ours, name)(arguments...);
}

CardModel* card() {
  Interposer* now = current;
  return now != nullptr && now->card ? &*now->card : nullptr;
}

/// The data path and some other calls go through tables in each context.
struct Driver {
  ibv_context_ops operations;
  decltype(verbs_context::query_port) query_port;
};

const Driver& driver_of(const ibv_context* context, const Driver* found = nullptr) {
  static std::array<std::optional<Driver>, 2> drivers;
  auto& driver = drivers.at(context->device->transport_type == IBV_TRANSPORT_IWARP ? 1 : 0);
  if (!driver) driver = *found;
  return *driver;
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  if (const Interposer* now = current; now != nullptr && now->before_post) now->before_post(*pair);
  write_to_socket();
  if (fails("ibv_post_send")) return ENOMEM;
  std::optional<dat::CancelState> no_cancellation_point;
  if (CardModel* model = card()) {
    if (const int refusal = model->posting(*pair, *request)) return refusal;
    if (!model->card().posts_by_system_call) no_cancellation_point.emplace();
  }
  return driver_of(pair->context).operations.post_send(pair, request, refused);
}

int post_recv(ibv_qp* pair, ibv_recv_wr* receive, ibv_recv_wr** refused) {
  if (fails("ibv_post_recv")) return ENOMEM;
  if (CardModel* model = card()) model->posting(*pair, *receive);
  return driver_of(pair->context).operations.post_recv(pair, receive, refused);
}

int post_srq_recv(ibv_srq* queue, ibv_recv_wr* receive, ibv_recv_wr** refused) {
  if (fails("ibv_post_srq_recv")) return ENOMEM;
  return driver_of(queue->context).operations.post_srq_recv(queue, receive, refused);
}

int req_notify_cq(ibv_cq* queue, int solicited) {
  if (fails("ibv_req_notify_cq")) return ENOMEM;
  return driver_of(queue->context).operations.req_notify_cq(queue, solicited);
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* completions) {
  if (Interposer* now = current) {
    ++now->polls;
    const std::thread::id poller = now->sole_poller;
    if (poller != std::thread::id() && poller != std::this_thread::get_id()) return 0;
  }
  const int found = driver_of(queue->context).operations.poll_cq(queue, most, completions);
  CardModel* model = card();
  if (model == nullptr || found < 0) return found;
  return model->polled(*queue, {completions, static_cast<std::size_t>(found)});
}

ibv_mw* alloc_mw(ibv_pd* domain, ibv_mw_type type) {
  if (const CardModel* model = card(); model != nullptr && !model->card().has_windows) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  return driver_of(domain->context).operations.alloc_mw(domain, type);
}

int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr* port, std::size_t size) {
  const int result = driver_of(context).query_port(context, number, port, size);
  const Interposer* now = current;
  if (now != nullptr && now->max_message_size != 0) port->max_msg_sz = now->max_message_size;
  if (now != nullptr && now->lid != 0) {
    port->link_layer = IBV_LINK_LAYER_INFINIBAND;
    port->lid = now->lid;
    port->pkey_tbl_len = 2;
  }
  return result;
}

void interpose_on(ibv_context* context) {
  ibv_context_ops& operations = context->ops;
  const Driver found{operations, verbs_get_ctx(context)->query_port};
  driver_of(context, &found);
  operations.post_send = post_send;
  operations.post_recv = post_recv;
  operations.post_srq_recv = post_srq_recv;
  operations.req_notify_cq = req_notify_cq;
  operations.poll_cq = poll_cq;
  operations.alloc_mw = alloc_mw;
  verbs_get_ctx(context)->query_port = query_port;
}

/// Soft-RoCE has one port, and needs a routing header. Every peer is on the same device.
void fit_to_soft_roce(ibv_context* context, ibv_ah_attr& address) {
  address.port_num = 1;
  if (address.is_global != 0) return;
  address.is_global = 1;
  address.grh.hop_limit = 1;
  ibv_query_gid(context, 1, 0, &address.grh.dgid);
}

/// False if the kernel would refuse it, because the path is not through the queue pair's port.
bool record_transition(Interposer& now, const ibv_qp* pair, const ibv_qp_attr& wanted, int mask) {
  const std::lock_guard lock(now.mutex);
  if ((mask & IBV_QP_PORT) != 0) now.ports[pair] = wanted.port_num;
  if ((mask & IBV_QP_AV) != 0 && now.ports[pair] != wanted.ah_attr.port_num) return false;
  if (wanted.qp_state == IBV_QPS_INIT) now.last_init = wanted;
  if (wanted.qp_state == IBV_QPS_RTR) now.last_rtr = wanted;
  if (wanted.qp_state == IBV_QPS_RTS) now.last_rts = wanted;
  return true;
}

void before_stop() {
  Interposer* now = current;
  if (now != nullptr && now->before_next_stop) std::exchange(now->before_next_stop, nullptr)();
  write_to_socket();
}

// Made-up events, which must not be acknowledged to the libraries.
thread_local const ibv_async_event* made_up_async_event;
thread_local rdma_cm_event made_up_cm_event;

bool take_injected(Interposer& now, const rdma_event_channel* channel) {
  const std::lock_guard lock(now.mutex);
  if (now.injected.empty() || now.injected.front().id->channel != channel) return false;
  made_up_cm_event = now.injected.front();
  now.injected.pop_front();
  return true;
}

}  // namespace

Interposer::Interposer() { current = this; }
Interposer::Interposer(const Card& imitated) : card(std::in_place, imitated) { current = this; }
Interposer::~Interposer() { current = nullptr; }

void Interposer::inject(rdma_cm_id& id, rdma_cm_event_type type, int status) {
  const std::lock_guard lock(mutex);
  injected.push_back({.id = &id, .event = type, .status = status});
}

void Interposer::fail_over() {
  active_port = 2;
  inject(*bound_id, RDMA_CM_EVENT_ADDR_CHANGE);
}

}  // namespace verbs_test

using namespace verbs_test;

extern "C" {

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = fails(__func__) ? nullptr : real(ibv_open_device, __func__)(device);
  if (context != nullptr && current != nullptr) interpose_on(context);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  const int result = call(ibv_query_device, __func__, context, attributes);
  const Interposer* now = current;
  if (now != nullptr && now->max_completions != 0) attributes->max_cqe = now->max_completions;
  if (const CardModel* model = card()) model->describe(*attributes);
  return result;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  Interposer* now = current;
  if (now == nullptr) return real(ibv_create_qp, __func__)(domain, wanted);
  // Like bnxt_re's library, it leaves errno alone.
  if (now->card && !now->card->has(wanted->qp_type)) return nullptr;
  ibv_qp_cap& size = wanted->cap;
  if (std::max(size.max_send_sge, size.max_recv_sge) > now->true_segments ||
      std::max(size.max_send_wr, size.max_recv_wr) > now->true_depth ||
      size.max_inline_data > now->true_inline_size) {
    errno = EINVAL;
    return nullptr;
  }
  if (now->queue_pairs_left-- <= 0) {
    errno = ENOMEM;
    return nullptr;
  }
  now->last_type = wanted->qp_type;
  now->last_size = size;
  ibv_qp* pair = create(ibv_create_qp, __func__, domain, wanted);
  if (pair != nullptr && now->card) now->card->created(*pair);
  if (now->inflates_capacities) size = {1U << 30, 1U << 30, 1000, 1000, 1U << 20};
  return pair;
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* owner, ibv_comp_channel* channel,
                      int vector) {
  Interposer* now = current;
  if (now != nullptr && now->max_completions != 0 && size > now->max_completions) {
    errno = EINVAL;
    return nullptr;
  }
  if (now != nullptr && size > now->affordable_entries) {
    errno = ENOMEM;
    return nullptr;
  }
  if (now != nullptr && channel != nullptr) {
    ++now->completion_queues;
    now->largest_completion_queue = std::max<int>(now->largest_completion_queue, size);
  }
  return create(ibv_create_cq, __func__, context, size, owner, channel, vector);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return create(ibv_create_comp_channel, __func__, context);
}
ibv_pd* ibv_alloc_pd(ibv_context* context) { return create(ibv_alloc_pd, __func__, context); }
ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, uint64_t base, unsigned access) {
  const Interposer* now = current;
  const std::size_t pinned = now != nullptr ? std::min(size, now->pins_at_most) : size;
  ibv_mr* region = create(ibv_reg_mr_iova2, __func__, domain, start, pinned, base, access);
  if (region == nullptr) return nullptr;
  region->length = size;
  if (CardModel* model = card()) model->registered(*region, base, access);
  return region;
}
ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const Interposer* now = current;
  if (now != nullptr && std::cmp_greater(wanted->attr.max_wr, now->affordable_entries)) {
    errno = ENOMEM;
    return nullptr;
  }
  return create(ibv_create_srq, __func__, domain, wanted);
}
ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* wanted) {
  if (Interposer* now = current) {
    const std::lock_guard lock(now->mutex);
    now->last_address = *wanted;
  }
  ibv_ah_attr address = *wanted;
  fit_to_soft_roce(domain->context, address);
  return create(ibv_create_ah, __func__, domain, &address);
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* wanted, int mask) {
  Interposer* now = current;
  if (now == nullptr) return real(ibv_modify_qp, __func__)(pair, wanted, mask);
  if (!record_transition(*now, pair, *wanted, mask)) return EINVAL;
  if (wanted->qp_state == IBV_QPS_ERR) {
    before_stop();
    if (now->card && now->card->card().raises_last_wqe && pair->srq != nullptr)
      now->flushing = pair;
  }
  if (now->card) now->card->modifying(*pair, wanted->qp_state);
  ibv_qp_attr attributes = *wanted;
  attributes.port_num = 1;
  attributes.pkey_index = 0;
  if ((mask & IBV_QP_AV) != 0) fit_to_soft_roce(pair->context, attributes.ah_attr);
  return call(ibv_modify_qp, __func__, pair, &attributes, mask);
}

int ibv_query_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* initial) {
  const int result = real(ibv_query_qp, __func__)(pair, attributes, mask, initial);
  if (const CardModel* model = card(); model != nullptr && model->card().query_omits_depths) {
    attributes->max_rd_atomic = attributes->max_dest_rd_atomic = 0;
  }
  return result;
}

int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* key) {
  if (index == 0) return real(ibv_query_pkey, __func__)(context, port, index, key);
  *key = htobe16(Interposer::second_partition);
  return 0;
}

ibv_device** ibv_get_device_list(int* count) {
  ibv_device** list = real(ibv_get_device_list, __func__)(count);
  // The change lasts as long as the process, so a test makes it in a child.
  if (const Interposer* now = current; now != nullptr && now->has_unknown_transport) {
    for (ibv_device** each = list; *each != nullptr; ++each) {
      (*each)->transport_type = IBV_TRANSPORT_UNSPECIFIED;
    }
  }
  return list;
}

ibv_fork_status ibv_is_fork_initialized() {
  const Interposer* now = current;
  if (now == nullptr || !now->has_old_kernel) return real(ibv_is_fork_initialized, __func__)();
  return now->is_fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}
int ibv_fork_init() {
  Interposer* now = current;
  if (now == nullptr) return real(ibv_fork_init, __func__)();
  // libibverbs refuses once memory has been pinned, as a card does for its queues.
  now->is_fork_safe = now->live_objects == 0;
  return now->is_fork_safe ? 0 : EINVAL;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  Interposer* now = current;
  if (now != nullptr) ++now->async_event_reads;
  if (ibv_qp* pair = now != nullptr ? now->flushing.exchange(nullptr) : nullptr) {
    *event = {{.qp = pair}, IBV_EVENT_QP_LAST_WQE_REACHED};
    made_up_async_event = event;
    ++now->flushes_awaited;
    return 0;
  }
  if (const auto* wanted = now != nullptr ? now->next_async_event.exchange(nullptr) : nullptr) {
    *event = *wanted;
    made_up_async_event = event;
    return 0;
  }
  return real(ibv_get_async_event, __func__)(context, event);
}
void ibv_ack_async_event(ibv_async_event* event) {
  if (std::exchange(made_up_async_event, nullptr) != event) {
    real(ibv_ack_async_event, __func__)(event);
  }
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy(ibv_destroy_comp_channel, __func__, channel);
}
int ibv_dealloc_pd(ibv_pd* domain) { return destroy(ibv_dealloc_pd, __func__, domain); }
int ibv_dereg_mr(ibv_mr* region) {
  if (CardModel* model = card()) model->deregistering(*region);
  return destroy(ibv_dereg_mr, __func__, region);
}
int ibv_destroy_cq(ibv_cq* queue) {
  if (CardModel* model = card()) model->destroying(*queue);
  return destroy(ibv_destroy_cq, __func__, queue);
}
int ibv_destroy_qp(ibv_qp* pair) {
  if (Interposer* now = current) now->flushing = nullptr;
  before_stop();
  if (CardModel* model = card()) model->destroying(*pair);
  return destroy(ibv_destroy_qp, __func__, pair);
}
int ibv_destroy_srq(ibv_srq* queue) { return destroy(ibv_destroy_srq, __func__, queue); }
int ibv_destroy_ah(ibv_ah* route) { return destroy(ibv_destroy_ah, __func__, route); }

rdma_event_channel* rdma_create_event_channel() {
  return create(rdma_create_event_channel, __func__);
}
void rdma_destroy_event_channel(rdma_event_channel* channel) {
  real(rdma_destroy_event_channel, __func__)(channel);
  count(-1);
}
int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* owner,
                   rdma_port_space space) {
  return call(rdma_create_id, __func__, channel, id, owner, space);
}
int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  const int result = call(rdma_bind_addr, __func__, id, address);
  if (Interposer* now = current; now != nullptr && result == 0) {
    id->port_num = now->active_port;
    if (id->ps == RDMA_PS_UDP) now->bound_id = id;
  }
  return result;
}
int rdma_listen(rdma_cm_id* id, int backlog) { return call(rdma_listen, __func__, id, backlog); }
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* local, sockaddr* peer, int milliseconds) {
  if (Interposer* now = current) {
    ++now->addresses.count;
    now->addresses.timeout_ms = milliseconds;
  }
  return call(rdma_resolve_addr, __func__, id, local, peer, milliseconds);
}
int rdma_resolve_route(rdma_cm_id* id, int milliseconds) {
  if (Interposer* now = current) {
    ++now->routes.count;
    now->routes.timeout_ms = milliseconds;
    if (now->route_timeouts > 0) {
      --now->route_timeouts;
      now->inject(*id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
      return 0;
    }
  }
  return call(rdma_resolve_route, __func__, id, milliseconds);
}
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  const int result = call(rdma_init_qp_attr, __func__, id, attributes, mask);
  if (const Interposer* now = current) {
    attributes->port_num = attributes->ah_attr.port_num = now->active_port;
    attributes->timeout = Interposer::kernels_ack_timer;
  }
  return result;
}
int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  if (CardModel* model = card()) model->connecting(*id, parameters->qp_num);
  return call(rdma_connect, __func__, id, parameters);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  write_to_socket();
  if (CardModel* model = card()) model->connecting(*id, parameters->qp_num);
  return call(rdma_accept, __func__, id, parameters);
}
int rdma_disconnect(rdma_cm_id* id) {
  if (Interposer* now = current; now != nullptr && now->delays_disconnect.exchange(false)) {
    now->delayed = id;
    return 0;
  }
  if (CardModel* model = card()) model->disconnecting(*id);
  return real(rdma_disconnect, __func__)(id);
}
int rdma_reject(rdma_cm_id* id, const void* data, uint8_t size) {
  write_to_socket();
  return real(rdma_reject, __func__)(id, data, size);
}
int rdma_destroy_id(rdma_cm_id* id) {
  if (id->verbs != nullptr && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP) {
    write_to_socket();
  }
  return real(rdma_destroy_id, __func__)(id);
}
int rdma_establish(rdma_cm_id* id) {
  if (Interposer* now = current; now != nullptr && now->delays_ready.exchange(false)) {
    now->delayed = id;
    return 0;
  }
  return call(rdma_establish, __func__, id);
}
int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  static auto* const get = real(rdma_get_cm_event, __func__);
  Interposer* now = current;
  if (now != nullptr && take_injected(*now, channel)) {
    *event = &made_up_cm_event;
    return 0;
  }
  const int result = get(channel, event);
  if (result != 0 || now == nullptr) return result;
  if (now->card) now->card->translate(**event);
  if ((*event)->event != RDMA_CM_EVENT_ESTABLISHED || !now->loses_ready.exchange(false)) return 0;
  rdma_ack_cm_event(*event);
  return get(channel, event);
}
int rdma_ack_cm_event(rdma_cm_event* event) {
  return event == &made_up_cm_event ? 0 : real(rdma_ack_cm_event, __func__)(event);
}
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  if (Interposer* now = current) ++now->notices;
  return real(rdma_notify, __func__)(id, event);
}

}  // extern "C"
