/* A ping-pong on uDAPL 2.0: the client sends a number, and the server sends it back.
 *
 *   cc pingpong.c -o pingpong $(pkg-config --cflags --libs dat2)
 *   ./pingpong tcp 7000 &            the server; qualifier 0 takes a free one
 *   ./pingpong tcp 7000 127.0.0.1    the client
 */
#include <dat2/udat.h>

#include <dat2/dapple.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 1000, QUEUE_LENGTH = 8, TIMEOUT_US = 30 * 1000 * 1000 };

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE connection_evd, send_evd, receive_evd;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT key;
static struct { uint64_t outgoing, incoming; } messages;

static void fail(const char* what, const char* why) {
  fprintf(stderr, "pingpong: %s: %s\n", what, why);
  if (ia != DAT_HANDLE_NULL) dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); /* frees all it owns */
  exit(EXIT_FAILURE);
}

static void check(DAT_RETURN result, const char* call) {
  if (result != DAT_SUCCESS) fail(call, dapple_last_failure());
}

/* A call only starts an operation. Whether that worked is told by an event. */
static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, DAT_TIMEOUT timeout) {
  DAT_EVENT event;
  DAT_COUNT more;
  const DAT_RETURN result = dat_evd_wait(evd, timeout, 1, &event, &more);
  if (DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED) fail("dat_evd_wait", "the peer is silent");
  check(result, "dat_evd_wait");
  if (event.event_number != number) fail("connection", dapple_last_failure());
  return event;
}

static void complete(DAT_EVD_HANDLE evd) {
  const DAT_EVENT event = expect(evd, DAT_DTO_COMPLETION_EVENT, TIMEOUT_US);
  const DAT_DTO_COMPLETION_STATUS status = event.event_data.dto_completion_event_data.status;
  if (status == DAT_DTO_ERR_FLUSHED) fail("transfer", "the connection ended early");
  if (status != DAT_DTO_SUCCESS) fail("transfer", dapple_last_failure());
}

static DAT_LMR_TRIPLET segment(uint64_t* message) {
  return (DAT_LMR_TRIPLET){
      .virtual_address = (uintptr_t)message, .segment_length = sizeof *message, .lmr_context = key};
}

static void post_receive(void) {
  DAT_LMR_TRIPLET buffer = segment(&messages.incoming);
  check(dat_ep_post_recv(ep, 1, &buffer, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");
}

static void send_number(uint64_t number) {
  DAT_LMR_TRIPLET buffer = segment(&messages.outgoing);
  messages.outgoing = number;
  check(dat_ep_post_send(ep, 1, &buffer, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_send");
  complete(send_evd); /* until then, the buffer is the provider's */
}

static uint64_t receive_number(void) {
  complete(receive_evd);
  const uint64_t number = messages.incoming;
  post_receive(); /* before the peer is prompted to send again */
  return number;
}

static DAT_EVD_HANDLE create_evd(DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd;
  check(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, flags, &evd), "dat_evd_create");
  return evd;
}

static void set_up(char* adapter) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz;
  DAT_LMR_HANDLE lmr;
  check(dat_ia_open(adapter, QUEUE_LENGTH, &async_evd, &ia), "dat_ia_open");
  check(dat_pz_create(ia, &pz), "dat_pz_create");
  check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = &messages},
                       sizeof messages, pz,
                       DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA,
                       &lmr, &key, NULL, NULL, NULL),
        "dat_lmr_create");
  connection_evd = create_evd(DAT_EVD_CONNECTION_FLAG);
  send_evd = create_evd(DAT_EVD_DTO_FLAG);
  receive_evd = create_evd(DAT_EVD_DTO_FLAG);
  check(dat_ep_create(ia, pz, receive_evd, send_evd, connection_evd, NULL, &ep), "dat_ep_create");
  post_receive();
}

static void run_server(DAT_CONN_QUAL qualifier) {
  DAT_EVD_HANDLE request_evd = create_evd(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE psp;
  check(qualifier == 0
            ? dat_psp_create_any(ia, &qualifier, request_evd, DAT_PSP_CONSUMER_FLAG, &psp)
            : dat_psp_create(ia, qualifier, request_evd, DAT_PSP_CONSUMER_FLAG, &psp),
        "dat_psp_create");
  printf("listening on qualifier %llu\n", (unsigned long long)qualifier);
  fflush(stdout);

  const DAT_EVENT request = expect(request_evd, DAT_CONNECTION_REQUEST_EVENT, DAT_TIMEOUT_INFINITE);
  check(dat_psp_free(psp), "dat_psp_free");
  check(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, ep, 0, NULL),
        "dat_cr_accept");
  expect(connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED, TIMEOUT_US);
  for (int round = 0; round < ROUNDS; ++round) send_number(receive_number());
  check(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void run_client(DAT_CONN_QUAL qualifier, const char* host) {
  struct addrinfo* server;
  const int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &server);
  if (error != 0) fail(host, gai_strerror(error));
  const DAT_RETURN result = dat_ep_connect(ep, server->ai_addr, qualifier, TIMEOUT_US, 0, NULL,
                                           DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  freeaddrinfo(server);
  check(result, "dat_ep_connect");
  expect(connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED, DAT_TIMEOUT_INFINITE);

  const double start = microseconds();
  for (uint64_t round = 1; round <= ROUNDS; ++round) {
    send_number(round);
    if (receive_number() != round) fail("transfer", "another number came back");
  }
  printf("%d round trips, %.2f us each\n", ROUNDS, (microseconds() - start) / ROUNDS);
}

int main(int argc, char** argv) {
  char* end = NULL;
  const DAT_CONN_QUAL qualifier = argc == 3 || argc == 4 ? strtoull(argv[2], &end, 10) : 0;
  if (end == NULL || end == argv[2] || *end != '\0')
    fail("usage", "pingpong ADAPTER QUALIFIER [SERVER]");

  set_up(argv[1]);
  if (argc == 3) {
    run_server(qualifier);
  } else {
    run_client(qualifier, argv[3]);
  }
  expect(connection_evd, DAT_CONNECTION_EVENT_DISCONNECTED, TIMEOUT_US);
  check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), "dat_ia_close");
  return EXIT_SUCCESS;
}
