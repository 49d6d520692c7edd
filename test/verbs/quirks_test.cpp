// Devices that misreport, run out or fail, and work beyond what a device takes.
#include <algorithm>
#include <csignal>
#include <set>
#include <vector>

#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

using Quirks = OnAdapter;
INSTANTIATE_TEST_SUITE_P(Verbs, Quirks, both_devices, adapter_name);
using SoftRoce = InGuest;
using SoftIwarp = InGuest;

void write_and_read_back_256_segments(ConnectedPair& pair) {
  constexpr int count = 256;
  const Buffer from = pair.client_side.buffer(32 * count);
  const Buffer back = pair.client_side.buffer(32 * count);
  const Buffer target = pair.server_side.buffer(16 * count);
  for (int index = 0; index < count; ++index) from.slice(32 * index, 16).fill(index);
  DAT_RMR_TRIPLET remote = target.remote();
  must(dat_ep_post_rdma_write(pair.client.handle, count, scattered(from, count).data(), cookie(1),
                              &remote, DAT_COMPLETION_DEFAULT_FLAG));
  must(dat_ep_post_rdma_read(pair.client.handle, count, scattered(back, count).data(), cookie(2),
                             &remote, DAT_COMPLETION_DEFAULT_FLAG));
  pair.client.write(from.slice(0, 16), remote, 3, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  for (const unsigned id : {1, 2, 3}) {
    EXPECT_EQ(next_success(pair.client.request_evd).user_cookie.as_64, id);
  }
  must_be_empty(pair.client.request_evd);
  EXPECT_TRUE(std::ranges::equal(from.bytes, back.bytes));
  EXPECT_TRUE(target.slice(16 * (count - 1), 16).holds(count - 1));
}

TEST_P(Quirks, CapacitiesWrittenBackByOneCreateDoNotReachTheNext) {
  Interposer device;
  device.inflates_capacities = true;
  ConnectedPair first(GetParam());
  const DAT_EP_ATTR reported = first.client.query().ep_attr;
  EXPECT_LE(reported.max_request_iov, first.client_side.limits().max_iov_segments_per_dto);
  connect(first.client_side.endpoint(reported), first.server_side,
          first.server_side.endpoint(reported));
  write_and_read_back_256_segments(first);
}

TEST_P(Quirks, AFalseMaxSgeIsNotPassedOn) {
  Interposer device;
  device.true_segments = 5;
  device.true_inline_size = 0;
  DAT_EP_ATTR widest = modest_attributes();
  widest.max_recv_iov = widest.max_request_iov = 5;
  ConnectedPair pair(GetParam(), widest);
  EXPECT_EQ(pair.client_side.limits().max_iov_segments_per_dto, 5);

  const Buffer from = pair.client_side.buffer(32 * 5);
  const Buffer into = pair.server_side.buffer(32 * 5);
  from.slice(32 * 4, 16).fill(4);
  must(dat_ep_post_recv(pair.server.handle, 5, scattered(into, 5).data(), cookie(0),
                        DAT_COMPLETION_DEFAULT_FLAG));
  must(dat_ep_post_send(pair.client.handle, 5, scattered(from, 5).data(), cookie(0),
                        DAT_COMPLETION_DEFAULT_FLAG));
  next_success(pair.client.request_evd);
  EXPECT_EQ(next_success(pair.server.recv_evd).transfered_length, 80U);
  EXPECT_TRUE(std::ranges::equal(from.bytes, into.bytes));
  write_and_read_back_256_segments(pair);

  widest.max_recv_iov = 6;
  EXPECT_THROW(pair.client_side.endpoint(widest), Failure);
  require_mention("max_recv_iov");
}

TEST_F(SoftRoce, AFalseDepthIsMadeUpByTheBacklog) {
  Interposer device;
  device.true_depth = 3;
  ConnectedPair pair("rxe0");
  const Buffer from = pair.client_side.buffer(128 * 8);
  const Buffer into = pair.server_side.buffer(128 * 8);
  from.fill(1);
  for (int index = 0; index < 128; ++index) pair.server.recv(into.slice(8 * index, 8), index);
  for (int index = 0; index < 128; ++index) pair.client.send(from.slice(8 * index, 8), index);
  for (unsigned index = 0; index < 128; ++index) {
    ASSERT_EQ(next_success(pair.server.recv_evd).user_cookie.as_64, index);
    ASSERT_EQ(next_success(pair.client.request_evd).user_cookie.as_64, index);
  }
  EXPECT_TRUE(into.holds(1));
  write_and_read_back_256_segments(pair);
}

TEST_F(SoftRoce, RdmaGoesBeyondTheLengthOfAMessage) {
  Interposer device;
  device.max_message_size = 8 << 20;
  ConnectedPair pair("rxe0");
  const std::size_t size = pair.client_side.limits().max_message_size + 5000;
  const Buffer local = pair.client_side.buffer(size);
  const Buffer remote = pair.server_side.buffer(size);
  const std::size_t seam = size - 10000;
  local.slice(seam, 10000).fill(3);
  pair.client.write(local, remote.remote());
  EXPECT_EQ(next_success(pair.client.request_evd).transfered_length, size);
  EXPECT_TRUE(remote.slice(seam, 10000).holds(3));
  must_be_empty(pair.client.request_evd);
}

TEST_P(Quirks, SmallCompletionQueuesMultiplyRestWhenIdleAndGoWhenVacant) {
  Interposer device;
  device.max_completions = 256;
  ConnectedPair pair(GetParam());
  const int objects = device.live_objects;
  std::vector<std::pair<Endpoint, Endpoint>> others;
  for (int index = 0; index < 8; ++index) {
    // With the same EVDs, they have the same worker.
    others.emplace_back(pair.client_side.endpoint_on(pair.client),
                        pair.server_side.endpoint_on(pair.server));
    connect(others.back().first, pair.server_side, others.back().second);
  }
  EXPECT_EQ(device.completion_queues, 18);

  // Polls are counted, and the other IA's thread may add a few.
  eventually([&] {
    const int before = device.polls;
    DAT_EVENT event;
    for (int index = 0; index < 1000; ++index) dat_evd_dequeue(pair.client.recv_evd, &event);
    return device.polls - before < 2000;
  });
  const Buffer from = pair.client_side.buffer(8);
  const Buffer into = pair.server_side.buffer(8);
  for (const auto& [client, server] : others) {
    server.recv(into);
    client.send(from);
    EXPECT_EQ(poll_event(client.request_evd).event_data.dto_completion_event_data.status,
              DAT_DTO_SUCCESS);
    next_success(server.recv_evd);
  }

  for (const auto& [client, server] : others) {
    must(dat_ep_free(client.handle));
    must(dat_ep_free(server.handle));
  }
  eventually([&] { return device.live_objects == objects + 2; });  // and the two buffers
}

TEST_F(SoftRoce, ASharedQueueGrowsBeyondTheDevice) {
  Interposer device;
  device.max_completions = 64;
  Adapter adapter("rxe0");
  const DAT_SRQ_HANDLE shared = small_shared_queue(adapter);
  must(dat_srq_resize(shared, 100));
  const Buffer into = adapter.buffer(100 * 64);
  for (int index = 0; index < 100; ++index) {
    must(dat_srq_post_recv(shared, 2, scattered(into.slice(64 * index, 64), 2).data(),
                           cookie(index)));
  }
  const Endpoint server = endpoint_on(adapter, shared);
  const Endpoint client = adapter.endpoint();
  connect(client, adapter, server);
  const Buffer from = adapter.buffer(32);
  from.slice(16, 16).fill(9);
  for (int index = 0; index < 100; ++index) client.send(from);
  for (unsigned index = 0; index < 100; ++index) {
    ASSERT_EQ(next_success(server.recv_evd).user_cookie.as_64, index);
    ASSERT_TRUE(into.slice(64 * index + 32, 16).holds(9));
  }
}

TEST_P(Quirks, RunningOutOfQueuePairsSaysWhoHasThem) {
  Interposer device;
  ConnectedPair pair(GetParam());
  device.queue_pairs_left = 0;
  DAT_EP_HANDLE refused = DAT_HANDLE_NULL;
  EXPECT_EQ(dat_ep_create(pair.client_side.ia(), pair.client_side.pz(), nullptr, nullptr, nullptr,
                          nullptr, &refused),
            error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP));
  // Soft-RoCE has one of its own, for the connection manager.
  const int on_device = GetParam() == std::string("rxe0") ? 3 : 2;
  require_mention("queue pairs: 1 in this IA, " + std::to_string(on_device) + " in all processes");
  require_mention(std::to_string(pair.client_side.limits().max_eps));
  require_mention("rdma resource");

  // With both endpoints made, connecting them needs no more.
  device.queue_pairs_left = 2;
  connect(pair.client_side.endpoint(), pair.server_side, pair.server_side.endpoint());
}

TEST_P(Quirks, AModifiedEndpointGetsANewQueuePairWhenItConnects) {
  Interposer device;
  Adapter adapter(GetParam());
  const Listener listener = adapter.listen();
  const Endpoint client = adapter.endpoint();
  const Endpoint server = adapter.endpoint();
  const int objects = device.live_objects;
  const DAT_EP_PARAM unchanged = client.query();
  must(dat_ep_modify(client.handle, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &unchanged));
  EXPECT_EQ(device.live_objects, objects - 1);

  device.queue_pairs_left = 0;
  Address to = listener.address;
  EXPECT_EQ(dat_ep_connect(client.handle, to.pointer(), to.qualifier, DAT_TIMEOUT_INFINITE, 0,
                           nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
            error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP));
  require_mention("queue pairs: 1 in this IA");

  device.queue_pairs_left = 1;
  start_connect(client, to);
  accept(server, listener);
  await_established(client);
}

/// Throws at the first thing that goes wrong, be it a call, an event or a completion.
void open_connect_and_send(const char* name) {
  Adapter adapter(name);
  const Endpoint client = adapter.endpoint();
  const Endpoint server = adapter.endpoint();
  const Buffer buffer = adapter.buffer(64);
  server.recv(buffer);
  const Listener listener = adapter.listen();
  start_connect(client, listener.address);
  std::optional<DAT_EVENT> request;
  eventually([&] {
    must_be_empty(client.connect_evd);
    return (request = event_within(listener.evd, 10ms)).has_value();
  });
  must(dat_cr_accept(request->event_data.cr_arrival_event_data.cr_handle, server.handle, 0,
                     nullptr));
  await_established(server);
  await_established(client);
  client.send(buffer);
  next_success(client.request_evd);
  next_success(server.recv_evd);
}

/// A message that reaches the accepting side ahead of the requester's word that it is ready.
struct EarlyMessage {
  explicit EarlyMessage(std::atomic<bool> Interposer::*fault) {
    from.fill(1);
    server.recv(into);
    device.*fault = true;
    start_connect(client, door.address);
    must(dat_cr_accept(next_request(door.evd), server.handle, 0, nullptr));
    await_established(client);
    client.send(from);
    next_success(client.request_evd);
  }

  Interposer device;
  Adapter client_side{"rxe0"};
  Adapter server_side{"rxe0"};
  const Listener door = server_side.listen();
  const Endpoint client = client_side.endpoint();
  const Endpoint server = server_side.endpoint();
  const Buffer from = client_side.buffer(100);
  const Buffer into = server_side.buffer(100);
};

TEST_F(SoftRoce, AMessageThatOvertakesTheHandshakeWaitsForIt) {
  const EarlyMessage early(&Interposer::delays_ready);
  DAT_EVENT event{};
  const int polls_before = early.device.polls;
  EXPECT_EQ(DAT_GET_TYPE(dat_evd_dequeue(early.server.recv_evd, &event)), DAT_QUEUE_EMPTY);
  EXPECT_GT(early.device.polls, polls_before);
  // A disconnect on the heels of rdma_notify would block rdma_destroy_id for over a minute.
  ASSERT_EQ(early.device.notices, 0);

  ASSERT_EQ(rdma_establish(early.device.delayed), 0);
  await_established(early.server);
  next_success(early.server.recv_evd);
  EXPECT_TRUE(early.into.holds(1));
}

TEST_F(SoftRoce, ADisconnectThatOvertakesTheHandshakeLosesNoMessage) {
  EarlyMessage early(&Interposer::loses_ready);
  must(dat_ep_disconnect(early.client.handle, DAT_CLOSE_ABRUPT_FLAG));
  next_event(early.server.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
  next_success(early.server.recv_evd);
  EXPECT_TRUE(early.into.holds(1));
  next_event(early.server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_FALSE(early.device.loses_ready);
  must(early.server_side.close());
}

std::atomic<int> sigpipes;

TEST_F(SoftIwarp, TheConsumerGetsItsOwnSigpipeAndNotTheDrivers) {
  const auto use_the_device = [] {
    Interposer device;
    device.raises_sigpipe = true;
    ConnectedPair pair("siw0");
    exchange(pair);
    const Listener door = pair.server_side.listen();
    const Endpoint caller = pair.client_side.endpoint();
    start_connect(caller, door.address);
    must(dat_cr_reject(next_request(door.evd), 0, nullptr));
    next_event(caller.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
    must(dat_ep_disconnect(pair.client.handle, DAT_CLOSE_ABRUPT_FLAG));
  };
  const auto handler_before = std::signal(SIGPIPE, [](int) { ++sigpipes; });
  sigpipes = 0;
  use_the_device();
  EXPECT_EQ(sigpipes, 0);

  sigset_t sigpipe;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  for (const int own : {0, 1}) {
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    EXPECT_EQ(sigismember(&before, SIGPIPE), 0);
    if (own == 1) (void)std::raise(SIGPIPE);
    use_the_device();
    EXPECT_EQ(sigpipes, 0);
    pthread_sigmask(SIG_UNBLOCK, &sigpipe, nullptr);
    EXPECT_EQ(sigpipes, own);
  }
  (void)std::signal(SIGPIPE, handler_before);
}

TEST_P(Quirks, EachVerbsCallFailsInTurn) {
  open_connect_and_send(GetParam());
  const int descriptors = open_descriptors();
  std::set<std::string> failed;
  for (int turn = 1;; ++turn) {
    Interposer device;
    device.calls_until_failure = turn;
    const auto start = std::chrono::steady_clock::now();
    std::string complaint;
    try {
      open_connect_and_send(GetParam());
    } catch (const Failure& failure) {
      complaint = failure.what();
    }
    if (device.failed_call == nullptr) {
      EXPECT_EQ(complaint, "");
      break;
    }
    SCOPED_TRACE(std::string(device.failed_call) + ": " + complaint);
    failed.insert(device.failed_call.load());
    ASSERT_LT(std::chrono::steady_clock::now() - start, patience()) << "an event never came";
    EXPECT_EQ(complaint.find("DAT_INTERNAL_ERROR"), std::string::npos);
    // An abandoned iWARP connect goes a moment later.
    eventually([&] { return device.live_objects == 0 && open_descriptors() == descriptors; });
  }
  for (const char* call : {"ibv_open_device", "ibv_create_qp", "ibv_reg_mr_iova2", "rdma_listen",
                           "rdma_connect", "rdma_accept", "ibv_post_recv", "ibv_post_send"}) {
    EXPECT_TRUE(failed.contains(call)) << call;
  }
}

}  // namespace
}  // namespace verbs_test
