#include "test/verbs/interposer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace verbs_test {
namespace {

constexpr std::uint32_t card_vendor = 1;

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

/// The data path goes through a table in each context. Only one device is interposed at a time.
ibv_context_ops driver;

void interpose_on(ibv_context_ops& operations) {
  driver = operations;
  operations.post_send = [](ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
    write_to_socket();
    return fails("ibv_post_send") ? ENOMEM : driver.post_send(pair, request, refused);
  };
  operations.post_recv = [](ibv_qp* pair, ibv_recv_wr* receive, ibv_recv_wr** refused) {
    return fails("ibv_post_recv") ? ENOMEM : driver.post_recv(pair, receive, refused);
  };
  operations.post_srq_recv = [](ibv_srq* queue, ibv_recv_wr* receive, ibv_recv_wr** refused) {
    return fails("ibv_post_srq_recv") ? ENOMEM : driver.post_srq_recv(queue, receive, refused);
  };
  operations.req_notify_cq = [](ibv_cq* queue, int solicited) {
    return fails("ibv_req_notify_cq") ? ENOMEM : driver.req_notify_cq(queue, solicited);
  };
  operations.poll_cq = [](ibv_cq* queue, int most, ibv_wc* completions) {
    if (Interposer* now = current) ++now->polls;
    return driver.poll_cq(queue, most, completions);
  };
}

}  // namespace

Interposer::Interposer() { current = this; }
Interposer::~Interposer() { current = nullptr; }

}  // namespace verbs_test

using namespace verbs_test;

extern "C" {

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = fails(__func__) ? nullptr : real(ibv_open_device, __func__)(device);
  if (context != nullptr && current != nullptr) interpose_on(context->ops);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  const int result = call(ibv_query_device, __func__, context, attributes);
  const Interposer* now = current;
  if (now != nullptr && now->max_completions != 0) attributes->max_cqe = now->max_completions;
  if (now != nullptr && now->flushes_slowly) attributes->vendor_id = card_vendor;
  return result;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  Interposer* now = current;
  if (now == nullptr) return real(ibv_create_qp, __func__)(domain, wanted);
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
  ibv_qp* pair = create(ibv_create_qp, __func__, domain, wanted);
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
  if (now != nullptr && channel != nullptr) ++now->completion_queues;
  return create(ibv_create_cq, __func__, context, size, owner, channel, vector);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return create(ibv_create_comp_channel, __func__, context);
}
ibv_pd* ibv_alloc_pd(ibv_context* context) { return create(ibv_alloc_pd, __func__, context); }
ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, uint64_t base, unsigned access) {
  return create(ibv_reg_mr_iova2, __func__, domain, start, size, base, access);
}
ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  return create(ibv_create_srq, __func__, domain, wanted);
}
ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* path) {
  return create(ibv_create_ah, __func__, domain, path);
}
int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  Interposer* now = current;
  if (now != nullptr && now->flushes_slowly && attributes->qp_state == IBV_QPS_ERR) {
    now->flushing = pair;
  }
  if (attributes->qp_state == IBV_QPS_ERR) write_to_socket();
  return call(ibv_modify_qp, __func__, pair, attributes, mask);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  Interposer* now = current;
  ibv_qp* pair = now != nullptr ? now->flushing.exchange(nullptr) : nullptr;
  if (pair == nullptr) return real(ibv_get_async_event, __func__)(context, event);
  *event = {{.qp = pair}, IBV_EVENT_QP_LAST_WQE_REACHED};
  return 0;
}
void ibv_ack_async_event(ibv_async_event* event) {
  Interposer* now = current;
  if (now != nullptr && event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    ++now->flushes_awaited;
  } else {
    real(ibv_ack_async_event, __func__)(event);
  }
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy(ibv_destroy_comp_channel, __func__, channel);
}
int ibv_dealloc_pd(ibv_pd* domain) { return destroy(ibv_dealloc_pd, __func__, domain); }
int ibv_dereg_mr(ibv_mr* region) { return destroy(ibv_dereg_mr, __func__, region); }
int ibv_destroy_cq(ibv_cq* queue) { return destroy(ibv_destroy_cq, __func__, queue); }
int ibv_destroy_qp(ibv_qp* pair) {
  if (Interposer* now = current) now->flushing = nullptr;
  write_to_socket();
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
  return call(rdma_bind_addr, __func__, id, address);
}
int rdma_listen(rdma_cm_id* id, int backlog) { return call(rdma_listen, __func__, id, backlog); }
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* local, sockaddr* peer, int milliseconds) {
  return call(rdma_resolve_addr, __func__, id, local, peer, milliseconds);
}
int rdma_resolve_route(rdma_cm_id* id, int milliseconds) {
  return call(rdma_resolve_route, __func__, id, milliseconds);
}
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  return call(rdma_init_qp_attr, __func__, id, attributes, mask);
}
int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  return call(rdma_connect, __func__, id, parameters);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  write_to_socket();
  return call(rdma_accept, __func__, id, parameters);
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
  const int result = get(channel, event);
  if (result != 0 || (*event)->event != RDMA_CM_EVENT_ESTABLISHED) return result;
  if (Interposer* now = current; now == nullptr || !now->loses_ready.exchange(false)) return 0;
  rdma_ack_cm_event(*event);
  return get(channel, event);
}
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  if (Interposer* now = current) ++now->notices;
  return real(rdma_notify, __func__)(id, event);
}

}  // extern "C"
