#include "test/dat/peer.h"

#include PEER_API
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { patience = 30000000, block_size = 3000 };

struct offer {
  DAT_VADDR address;
  DAT_RMR_CONTEXT key;
};

struct peer {
  DAT_IA_HANDLE ia;
  DAT_EP_HANDLE ep;
  DAT_EVD_HANDLE receives, requests, connection, arrivals;
  DAT_LMR_CONTEXT local_key;
  DAT_RMR_CONTEXT remote_key;
  struct offer sent, received;
  uint8_t offered[block_size], fetched[block_size];
};

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "%s: failed: %s\n", PEER_API, what);
  _Exit(1);
}

static void check(DAT_RETURN code, const char* call) {
  const char* type = "";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  if (code != DAT_SUCCESS) fprintf(stderr, "%s %s\n", type, subtype);
  require(code == DAT_SUCCESS, call);
}
#define MUST(call) check(call, #call)
#define REQUIRE(condition) require(condition, #condition)

static DAT_EVD_HANDLE make_evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
#ifdef DAPPLE_KDAPL
  MUST(dat_evd_kcreate(ia, 8, DAT_UPCALL_DISABLE, &DAT_UPCALL_NULL, flags, &evd));
#else
  MUST(dat_evd_create(ia, 8, DAT_HANDLE_NULL, flags, &evd));
#endif
  return evd;
}

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected) {
  DAT_EVENT event;
#ifdef DAPPLE_KDAPL
  const time_t deadline = time(NULL) + patience / 1000000;
  DAT_RETURN code;
  while ((code = dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY && time(NULL) < deadline) {
    sched_yield();
  }
  MUST(code);
#else
  DAT_COUNT more = 0;
  MUST(dat_evd_wait(evd, patience, 1, &event, &more));
#endif
  REQUIRE(event.event_number == expected);
  return event;
}

static DAT_VLEN await_transfer(DAT_EVD_HANDLE evd) {
  const DAT_EVENT event = await(evd, DAT_DTO_COMPLETION_EVENT);
  REQUIRE(event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS);
  return event.event_data.dto_completion_event_data.transfered_length;
}

static DAT_LMR_TRIPLET segment(const struct peer* peer, void* start, unsigned length) {
  return (DAT_LMR_TRIPLET){.virtual_address = (DAT_VADDR)start,
                           .segment_length = length,
                           .lmr_context = peer->local_key};
}

static void register_self(struct peer* peer, DAT_PZ_HANDLE pz) {
  const DAT_REGION_DESCRIPTION region = {.for_va = peer};
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_VLEN length = 0;
  DAT_VADDR address = 0;
#ifdef DAPPLE_KDAPL
#define CREATE_LMR dat_lmr_kcreate
#define RIGHTS DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, DAT_MEM_OPTIMIZE_DONT_CARE
#elif DAT_VERSION_MAJOR == 2
#define CREATE_LMR dat_lmr_create
#define RIGHTS DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA
#else
#define CREATE_LMR dat_lmr_create
#define RIGHTS DAT_MEM_PRIV_ALL_FLAG
#endif
  MUST(CREATE_LMR(peer->ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof *peer, pz, RIGHTS, &lmr,
                  &peer->local_key, &peer->remote_key, &length, &address));
}

static struct peer* open_peer(const char* adapter) {
  struct peer* peer = calloc(1, sizeof *peer);
  REQUIRE(peer != NULL);
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  MUST(dat_ia_open(adapter, 8, &async_evd, &peer->ia));

  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_PZ_PARAM zone;
  MUST(dat_pz_create(peer->ia, &pz));
  MUST(dat_pz_query(pz, DAT_PZ_FIELD_ALL, &zone));
  /* Provider and registry must agree on the IA's handle, be it a pointer or a number. */
  REQUIRE(zone.ia_handle == peer->ia);

  register_self(peer, pz);
  peer->receives = make_evd(peer->ia, DAT_EVD_DTO_FLAG);
  peer->requests = make_evd(peer->ia, DAT_EVD_DTO_FLAG);
  peer->connection = make_evd(peer->ia, DAT_EVD_CONNECTION_FLAG);
  peer->arrivals = make_evd(peer->ia, DAT_EVD_CR_FLAG);
  MUST(dat_ep_create(peer->ia, pz, peer->receives, peer->requests, peer->connection, NULL,
                     &peer->ep));
  DAT_LMR_TRIPLET into = segment(peer, &peer->received, sizeof peer->received);
  MUST(dat_ep_post_recv(peer->ep, 1, &into, (DAT_CONTEXT){0}, DAT_COMPLETION_DEFAULT_FLAG));
  return peer;
}

static struct peer_address start_listening(struct peer* peer) {
  DAT_IA_ATTR attributes;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  MUST(dat_ia_query(peer->ia, &async_evd, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
  REQUIRE(attributes.ia_address_ptr->sa_family == AF_INET);
  struct peer_address address = {0};
  memcpy(&address.host, attributes.ia_address_ptr, sizeof(struct sockaddr_in));
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  MUST(dat_psp_create_any(peer->ia, &address.qualifier, peer->arrivals, DAT_PSP_CONSUMER_FLAG,
                          &psp));
  return address;
}

static void start_connect(struct peer* peer, struct peer_address to) {
  MUST(dat_ep_connect(peer->ep, (DAT_IA_ADDRESS_PTR)&to.host, to.qualifier, patience, 0, NULL,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static void accept_request(struct peer* peer) {
  const DAT_EVENT event = await(peer->arrivals, DAT_CONNECTION_REQUEST_EVENT);
  MUST(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, peer->ep, 0, NULL));
}

static void await_established(struct peer* peer) {
  await(peer->connection, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void offer(struct peer* peer, uint8_t seed) {
  for (int i = 0; i < block_size; ++i) peer->offered[i] = (uint8_t)(seed + i % 251);
  peer->sent.address = (DAT_VADDR)peer->offered;
  peer->sent.key = peer->remote_key;
  DAT_LMR_TRIPLET from = segment(peer, &peer->sent, sizeof peer->sent);
  MUST(dat_ep_post_send(peer->ep, 1, &from, (DAT_CONTEXT){0}, DAT_COMPLETION_DEFAULT_FLAG));
  await_transfer(peer->requests);
}

static void fetch(struct peer* peer, uint8_t seed) {
  REQUIRE(await_transfer(peer->receives) == sizeof peer->received);
  DAT_RMR_TRIPLET from = {.segment_length = block_size, .rmr_context = peer->received.key};
#if DAT_VERSION_MAJOR == 2
  from.virtual_address = peer->received.address;
#else
  from.target_address = peer->received.address;
#endif
  DAT_LMR_TRIPLET into = segment(peer, peer->fetched, block_size);
  MUST(dat_ep_post_rdma_read(peer->ep, 1, &into, (DAT_CONTEXT){0}, &from,
                             DAT_COMPLETION_DEFAULT_FLAG));
  await_transfer(peer->requests);
  for (int i = 0; i < block_size; ++i) REQUIRE(peer->fetched[i] == (uint8_t)(seed + i % 251));
}

static void close_peer(struct peer* peer) {
  MUST(dat_ia_close(peer->ia, DAT_CLOSE_ABRUPT_FLAG));
  REQUIRE(DAT_GET_TYPE(dat_ia_close(peer->ia, DAT_CLOSE_ABRUPT_FLAG)) == DAT_INVALID_HANDLE);
  free(peer);
}

const struct peer_calls peer_calls = {open_peer,      start_listening,   start_connect,
                                      accept_request, await_established, offer,
                                      fetch,          close_peer};
