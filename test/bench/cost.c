/* Drives both ends of a connection from one thread, for callgrind to count the instructions of an
 * 8-byte operation. It is in C and is built for DAT 2.0 and 1.2, as the middleware is.
 *
 *   dapple-cost-2.0 ADAPTER OPERATIONS
 *
 * Each path makes three dumps that are named after it, of that many operations each. */
#include DAT_HEADER

#include <dat2/dapple.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

enum { BATCH = 16, DUMPS = 3, QUEUE_LENGTH = 256, TIMEOUT_US = 60 * 1000 * 1000 };

typedef enum { SEND, SEND_TO_SRQ, SEND_WITH_CNO, WRITE, READ, PATH_COUNT } Path;
static const char* const path_names[PATH_COUNT] = {"send", "srq", "cno", "write", "read"};

typedef struct {
  DAT_IA_HANDLE ia;
  DAT_EVD_HANDLE requests, receives;
  DAT_EP_HANDLE initiator, target;
  DAT_SRQ_HANDLE srq;
  struct {
    uint64_t sources[BATCH], sinks[BATCH];
  } memory;
  struct {
    DAT_LMR_TRIPLET source, sink;
    DAT_RMR_TRIPLET remote; /* the sink of a write, or the source of a read */
  } slots[BATCH];
} Loop;

static void fail(const char* what) {
  fprintf(stderr, "dapple-cost: %s: %s\n", what, dapple_last_failure());
  exit(EXIT_FAILURE);
}

#define CHECK(call) ((call) == DAT_SUCCESS ? (void)0 : fail(#call))

static DAT_EVD_HANDLE create_evd(DAT_IA_HANDLE ia, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd;
  CHECK(dat_evd_create(ia, QUEUE_LENGTH, cno, flags, &evd));
  return evd;
}

static void describe_memory(Loop* loop, DAT_PZ_HANDLE pz, Path path) {
  DAT_LMR_HANDLE lmr;
  DAT_LMR_CONTEXT local_key;
  DAT_RMR_CONTEXT remote_key;
  const DAT_REGION_DESCRIPTION region = {.for_va = &loop->memory};
#if DAT_VERSION_MAJOR >= 2
#define REMOTE_ADDRESS virtual_address
  CHECK(dat_lmr_create(loop->ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof loop->memory, pz,
                       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key, NULL,
                       NULL));
#else
#define REMOTE_ADDRESS target_address
  CHECK(dat_lmr_create(loop->ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof loop->memory, pz,
                       DAT_MEM_PRIV_ALL_FLAG, &lmr, &local_key, &remote_key, NULL, NULL));
#endif
  for (int slot = 0; slot < BATCH; ++slot) {
    const DAT_VADDR source = (uintptr_t)&loop->memory.sources[slot];
    const DAT_VADDR sink = (uintptr_t)&loop->memory.sinks[slot];
    loop->slots[slot].source =
        (DAT_LMR_TRIPLET){.virtual_address = source, .segment_length = 8, .lmr_context = local_key};
    loop->slots[slot].sink = loop->slots[slot].source;
    loop->slots[slot].sink.virtual_address = sink;
    loop->slots[slot].remote = (DAT_RMR_TRIPLET){.REMOTE_ADDRESS = path == READ ? source : sink,
                                                 .segment_length = 8,
                                                 .rmr_context = remote_key};
  }
}

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  DAT_EVENT event;
  DAT_COUNT more;
  CHECK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
  if (event.event_number != number) fail("connecting");
  return event;
}

static void connect_ends(const Loop* loop, DAT_EVD_HANDLE connections) {
  DAT_EVD_HANDLE arrivals = create_evd(loop->ia, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG);
  DAT_IA_ATTR attributes;
  DAT_CONN_QUAL qualifier;
  DAT_PSP_HANDLE psp;
  CHECK(dat_ia_query(loop->ia, NULL, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
  CHECK(dat_psp_create_any(loop->ia, &qualifier, arrivals, DAT_PSP_CONSUMER_FLAG, &psp));
  CHECK(dat_ep_connect(loop->initiator, attributes.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
                       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  const DAT_EVENT request = await(arrivals, DAT_CONNECTION_REQUEST_EVENT);
  CHECK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, loop->target, 0, NULL));
  for (int end = 0; end < 2; ++end) await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void open_loop(Loop* loop, const char* adapter, Path path) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz;
  CHECK(dat_ia_open(adapter, QUEUE_LENGTH, &async_evd, &loop->ia));
  CHECK(dat_pz_create(loop->ia, &pz));
  if (path == SEND_WITH_CNO) CHECK(dat_cno_create(loop->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
  loop->requests = create_evd(loop->ia, cno, DAT_EVD_DTO_FLAG);
  loop->receives = create_evd(loop->ia, cno, DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE connections = create_evd(loop->ia, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG);

  CHECK(dat_ep_create(loop->ia, pz, loop->receives, loop->requests, connections, NULL,
                      &loop->initiator));
  if (path == SEND_TO_SRQ) {
    DAT_SRQ_ATTR queue = {.max_recv_dtos = 2 * BATCH, .max_recv_iov = 1};
    DAT_EP_PARAM defaults;
    CHECK(dat_ep_query(loop->initiator, DAT_EP_FIELD_ALL, &defaults));
    CHECK(dat_srq_create(loop->ia, pz, &queue, &loop->srq));
    CHECK(dat_ep_create_with_srq(loop->ia, pz, loop->receives, loop->requests, connections,
                                 loop->srq, &defaults.ep_attr, &loop->target));
  } else {
    CHECK(dat_ep_create(loop->ia, pz, loop->receives, loop->requests, connections, NULL,
                        &loop->target));
  }
  describe_memory(loop, pz, path);
  connect_ends(loop, connections);
}

static inline void post(Loop* loop, Path path, int slot) {
  const DAT_DTO_COOKIE cookie = {.as_64 = 0};
  const DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
  DAT_LMR_TRIPLET* source = &loop->slots[slot].source;
  DAT_LMR_TRIPLET* sink = &loop->slots[slot].sink;
  const DAT_RMR_TRIPLET* remote = &loop->slots[slot].remote;
  if (path == WRITE) {
    CHECK(dat_ep_post_rdma_write(loop->initiator, 1, source, cookie, remote, flags));
  } else if (path == READ) {
    CHECK(dat_ep_post_rdma_read(loop->initiator, 1, sink, cookie, remote, flags));
  } else {
    CHECK(path == SEND_TO_SRQ ? dat_srq_post_recv(loop->srq, 1, sink, cookie)
                              : dat_ep_post_recv(loop->target, 1, sink, cookie, flags));
    CHECK(dat_ep_post_send(loop->initiator, 1, source, cookie, flags));
  }
}

static inline void complete(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  DAT_RETURN result;
  while ((result = dat_evd_dequeue(evd, &event)) != DAT_SUCCESS) {
    if (DAT_GET_TYPE(result) != DAT_QUEUE_EMPTY) fail("dat_evd_dequeue");
  }
  if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS) fail("a transfer");
}

static void run(Loop* loop, Path path, long operations) {
  for (long batch = 0; batch < operations / BATCH; ++batch) {
    const uint64_t number = ++loop->memory.sources[BATCH - 1];
    for (int slot = 0; slot < BATCH; ++slot) post(loop, path, slot);
    for (int slot = 0; slot < BATCH; ++slot) {
      complete(loop->requests);
      if (path < WRITE) complete(loop->receives);
    }
    if (loop->memory.sinks[BATCH - 1] != number) fail("the data did not arrive");
  }
}

int main(int argc, char** argv) {
  const long operations = argc == 3 ? atol(argv[2]) : 0;
  if (operations <= 0 || operations % BATCH != 0) {
    fprintf(stderr, "usage: %s ADAPTER OPERATIONS, a multiple of %d\n", argv[0], BATCH);
    return 2;
  }
  for (Path path = SEND; path < PATH_COUNT; ++path) {
    Loop loop = {0};
    open_loop(&loop, argv[1], path);
    run(&loop, path, operations / 4); /* binds symbols, and ends any start-up */
    for (int dump = 0; dump < DUMPS; ++dump) {
      CALLGRIND_ZERO_STATS;
      run(&loop, path, operations);
      CALLGRIND_DUMP_STATS_AT(path_names[path]);
    }
    CHECK(dat_ia_close(loop.ia, DAT_CLOSE_ABRUPT_FLAG));
  }
  return EXIT_SUCCESS;
}
