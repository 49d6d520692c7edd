// The provider on software devices that behave as the drivers of real cards do.
#include "test/verbs/cards.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "test/support/child.hpp"
#include "test/support/process.hpp"
#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

class OnCard : public InGuest, public testing::WithParamInterface<Card> {
 protected:
  // A card has no socket, so the provider does not guard against Soft-iWARP's SIGPIPE there.
  ~OnCard() override { (void)std::signal(SIGPIPE, sigpipe_handler_); }
  void TearDown() override { EXPECT_EQ(device.card->damage(), ""); }

  const Card& card = GetParam();
  Interposer device{card};

 private:
  sighandler_t sigpipe_handler_ = std::signal(SIGPIPE, SIG_IGN);
};

using Cards = OnCard;
INSTANTIATE_TEST_SUITE_P(Verbs, Cards, testing::ValuesIn(all_cards),
                         testing::PrintToStringParamName());
using IwarpCards = OnCard;
INSTANTIATE_TEST_SUITE_P(Verbs, IwarpCards, testing::ValuesIn(iwarp_cards),
                         testing::PrintToStringParamName());
using SoftRoce = InGuest;

void expect_read(Adapter& near_side, const Endpoint& near, Adapter& far_side) {
  const Buffer from = far_side.buffer(100);
  const Buffer into = near_side.buffer(100);
  from.fill(3);
  near.read(into, from.remote());
  next_success(near.request_evd);
  EXPECT_TRUE(into.holds(3));
}

DAT_EP_ATTR with_read_depths(DAT_COUNT in, DAT_COUNT out) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_rdma_read_in = in;
  attributes.max_rdma_read_out = out;
  return attributes;
}

TEST_P(Cards, AdvertiseWhatTheyHaveAndNoMore) {
  ConnectedPair pair(card.adapter);
  const Adapter& adapter = pair.client_side;
  EXPECT_TRUE(std::string_view(card.name).starts_with(attribute_of(adapter, "DAPPLE_DRIVER")));
  EXPECT_EQ(adapter.advertises("DAPPLE_UC"), card.has_uc);
  EXPECT_EQ(adapter.advertises(DAT_IB_ATTR_UD), card.has_ud);
  EXPECT_EQ(adapter.advertises("DAPPLE_SEND_WITH_INVALIDATE"), card.has_windows);
  EXPECT_EQ(adapter.provider().rmr_scope_supported == DAT_RMR_SCOPE_ANY, card.has_windows);
  EXPECT_EQ(adapter.provider().rdma_write_for_rdma_read_req == DAT_TRUE, card.is_iwarp());
  exchange(pair);
}

// With unequal depths, a provider that took one for the other would refuse the read.
TEST_P(Cards, ReadFromEitherSideOfAOneWayConnection) {
  Adapter adapter(card.adapter);
  for (const bool reader_connects : {true, false}) {
    const Endpoint reader = adapter.endpoint(with_read_depths(0, 4));
    const Endpoint target = adapter.endpoint(with_read_depths(4, 0));
    connect(reader_connects ? reader : target, adapter, reader_connects ? target : reader);
    expect_read(adapter, reader, adapter);
  }
}

TEST_P(Cards, FinishAReadBeforeAFencedRequestStarts) {
  ConnectedPair pair(card.adapter);
  const Endpoint& reader = pair.server;
  const Buffer source = pair.client_side.buffer(8);
  const Buffer written = pair.client_side.buffer(8);
  const Buffer received = pair.client_side.buffer(8);
  // Small enough to go inline, which would copy it at the post.
  const Buffer through = pair.server_side.buffer(8);
  source.fill(4);
  pair.client.recv(received);
  reader.read(through, source.remote());
  reader.write(through, written.remote(), 0, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  reader.send(through, 0, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  for (int count = 0; count < 3; ++count) next_success(reader.request_evd);
  next_success(pair.client.recv_evd);
  EXPECT_TRUE(written.holds(4));
  EXPECT_TRUE(received.holds(4));
}

TEST_P(Cards, EndAQueuePairThatHasWorkOutstanding) {
  ConnectedPair pair(card.adapter);
  const Endpoint client = pair.client_side.endpoint();
  const Endpoint server = pair.server_side.endpoint();
  const Buffer buffer = pair.client_side.buffer(8);
  connect(client, pair.server_side, server);
  for (int index = 0; index < 40; ++index) client.recv(buffer);
  // It stays on the device, since the peer has no receive.
  if (!card.is_iwarp()) client.send(buffer);
  const int objects = device.live_objects;
  must(dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG));
  for (int index = 0; index < 40; ++index) next_completion(client.recv_evd, DAT_DTO_ERR_FLUSHED);
  next_ending(server.connect_evd);
  EXPECT_EQ(device.live_objects, objects - 2);
  exchange(pair);
}

TEST_P(Cards, AwaitTheLastWqeEventOnlyWhereItComes) {
  if (card.vendor == irdma_roce.vendor) GTEST_SKIP() << "irdma has no SRQ";
  Adapter client_side(card.adapter);
  Adapter server_side(card.adapter);
  const Endpoint server = endpoint_on(server_side, small_shared_queue(server_side));
  connect(client_side.endpoint(), server_side, server);
  device.async_event_reads = 0;
  must(dat_ep_free(server.handle));
  EXPECT_EQ(device.flushes_awaited, card.raises_last_wqe ? 1 : 0);
  // A wait that runs out reads once each millisecond. The peer's disconnect reads too.
  EXPECT_LT(device.async_event_reads, 6);
}

TEST_P(Cards, PostOnAThreadThatIsBeingCancelled) {
  Child([this](const Channel&) {
    ConnectedPair pair(card.adapter);
    const Buffer from = pair.client_side.buffer(8);
    pair.server.recv(pair.server_side.buffer(8));
    std::function<void()> post = [&] { pair.client.send(from); };
    const auto post_while_cancelled = [](void* argument) -> void* {
      pthread_cancel(pthread_self());
      (*static_cast<std::function<void()>*>(argument))();
      return argument;
    };
    pthread_t thread{};
    void* result = nullptr;
    require(pthread_create(&thread, nullptr, post_while_cancelled, &post) == 0, "no thread");
    pthread_join(thread, &result);
    require(result == &post, "the thread was cancelled inside the post");
    next_success(pair.server.recv_evd);
  }).join();
}

TEST_P(IwarpCards, RefuseAReadIntoMemoryThatPeersMayNotWrite) {
  ConnectedPair pair(card.adapter);
  constexpr unsigned local = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
  DAT_LMR_TRIPLET into = pair.client_side.buffer(8, local).local();
  DAT_RMR_TRIPLET from = pair.server_side.buffer(8).remote();
  EXPECT_EQ(dat_ep_post_rdma_read(pair.client.handle, 1, &into, cookie(0), &from,
                                  DAT_COMPLETION_DEFAULT_FLAG),
            error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE));
  require_mention("DAT_MEM_PRIV_REMOTE_WRITE_FLAG");
  expect_read(pair.client_side, pair.client, pair.server_side);
}

TEST_P(IwarpCards, GiveTheProvidersEndpointsDepthsThatLetBothSidesRead) {
  Adapter adapter(card.adapter);
  const Listener listener = adapter.listen(1, DAT_PSP_PROVIDER_FLAG);
  start_connect(adapter.endpoint(with_read_depths(2, 3)), listener.address);
  const DAT_CR_HANDLE request = next_request(listener.evd);
  DAT_CR_PARAM parameters{};
  must(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
  const DAT_EP_ATTR made = Endpoint{parameters.local_ep_handle}.query().ep_attr;
  EXPECT_GE(made.max_rdma_read_in, 3);
  EXPECT_GE(made.max_rdma_read_out, 1);
  EXPECT_LE(made.max_rdma_read_out, 2);
  must(dat_cr_reject(request, 0, nullptr));
}

TEST_P(IwarpCards, StayPendingInAGracefulDisconnectUntilTcpHasClosed) {
  ConnectedPair pair(card.adapter);
  exchange(pair);
  device.delays_disconnect = true;
  must(dat_ep_disconnect(pair.client.handle, DAT_CLOSE_GRACEFUL_FLAG));
  ASSERT_EQ(pair.client.state(), DAT_EP_STATE_DISCONNECT_PENDING);
  ASSERT_EQ(rdma_disconnect(device.delayed), 0);
  next_event(pair.client.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  next_event(pair.server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(SoftRoce, AMessageInACompletionLandsBeforeItsLmrIsFreed) {
  Interposer device(mlx5);
  ConnectedPair pair("rxe0");
  const Buffer into = pair.server_side.buffer(8);
  pair.server.recv(into);
  device.sole_poller = std::this_thread::get_id();
  pair.client.send(pair.client_side.buffer(8));
  poll_event(pair.client.request_evd);
  must(dat_lmr_free(into.lmr));
  EXPECT_EQ(poll_event(pair.server.recv_evd).event_data.dto_completion_event_data.status,
            DAT_DTO_SUCCESS);
  EXPECT_EQ(device.card->damage(), "");
}

TEST_F(SoftRoce, AMessageThatTheDeviceTakesDuringADisconnectIsReported) {
  for (const DAT_CLOSE_FLAGS kind : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
    Interposer device(mlx5);
    ConnectedPair pair("rxe0");
    const Buffer from = pair.client_side.buffer(8);
    const Buffer into = pair.server_side.buffer(8);
    for (const unsigned id : {1, 2, 3}) pair.server.recv(into, id);
    const auto send = [&] {
      pair.client.send(from);
      poll_event(pair.client.request_evd);
    };
    device.sole_poller = std::this_thread::get_id();
    send();
    device.before_next_stop = send;
    must(dat_ep_disconnect(pair.server.handle, kind));
    EXPECT_EQ(next_success(pair.server.recv_evd).user_cookie.as_64, 1U);
    EXPECT_EQ(next_success(pair.server.recv_evd).user_cookie.as_64, 2U);
    next_completion(pair.server.recv_evd, DAT_DTO_ERR_FLUSHED);
  }
}

/// A page that starts no huge page, registered with addresses that count from 0.
struct ZeroBasedPage {
  explicit ZeroBasedPage(Adapter& adapter) {
    const Bytes memory = adapter.memory(3 * size);
    buffer.bytes = memory.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % size);
    if (buffer.address() % (2 << 20) == 0) buffer.bytes = buffer.bytes.subspan(size);
    code = dat_lmr_create(adapter.ia(), DAT_MEM_TYPE_VIRTUAL, {.for_va = buffer.bytes.data()}, size,
                          adapter.pz(), DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, &buffer.lmr,
                          &buffer.lmr_context, &buffer.rmr_context, nullptr, nullptr);
  }

  static constexpr std::size_t size = 4096;
  Buffer buffer;
  DAT_RETURN code;
};

TEST_P(Cards, ReadIntoZeroBasedMemoryByItsRemoteKeyOrRefuseToRegisterIt) {
  ConnectedPair pair(card.adapter);
  const ZeroBasedPage page(pair.client_side);
  ASSERT_EQ(page.code, card.ignores_iova_alignment ? unsupported() : DAT_RETURN{DAT_SUCCESS});
  EXPECT_EQ(pair.client_side.limits().zb_supported == DAT_TRUE, page.code == DAT_SUCCESS);
  if (page.code != DAT_SUCCESS) return;

  ASSERT_NE(page.buffer.lmr_context, page.buffer.rmr_context);
  const Buffer source = pair.server_side.buffer(100);
  source.fill(5);
  DAT_RMR_TRIPLET into{64, 100, page.buffer.rmr_context};
  DAT_RMR_TRIPLET from = source.remote();
  must(dat_ep_post_rdma_read_to_rmr(pair.client.handle, &into, cookie(0), &from,
                                    DAT_COMPLETION_DEFAULT_FLAG));
  next_success(pair.client.request_evd);
  EXPECT_TRUE(page.buffer.slice(64, 100).holds(5));
}

TEST_F(SoftRoce, AWindowThatIsTooLargeIsRefusedAtTheCall) {
  constexpr std::size_t size = mlx5.largest_window + 4096;
  Interposer device(mlx5);
  device.pins_at_most = 4096;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  {
    ConnectedPair pair("rxe0");
    const Buffer huge =
        pair.server_side.register_memory({static_cast<std::uint8_t*>(memory), size});
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    must(dat_rmr_create_for_ep(pair.server_side.pz(), &rmr));
    DAT_LMR_TRIPLET whole = huge.local();
    DAT_RMR_CONTEXT key = 0;
    EXPECT_EQ(dat_rmr_bind(rmr, huge.lmr, &whole, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                           pair.server.handle, cookie(0), DAT_COMPLETION_DEFAULT_FLAG, &key),
              error(DAT_LENGTH_ERROR));
    require_mention("takes 2147483648");
    exchange(pair);
  }
  munmap(memory, size);
}

TEST_F(SoftRoce, AWriteWithImmediateDataGivesItsWholeLengthOrIsRefused) {
  Interposer device;
  device.max_message_size = 8 << 20;
  ConnectedPair pair("rxe0");
  const std::size_t too_long = pair.client_side.limits().max_message_size + 1;
  const Buffer from = pair.client_side.buffer(too_long);
  DAT_RMR_TRIPLET to = pair.server_side.buffer(too_long).remote();
  const auto write = [&](std::vector<DAT_LMR_TRIPLET> segments) {
    return dat_ib_post_rdma_write_immed(pair.client.handle, segments.size(), segments.data(),
                                        cookie(0), &to, 1, DAT_COMPLETION_DEFAULT_FLAG);
  };
  EXPECT_EQ(write({from.local()}), error(DAT_LENGTH_ERROR));
  require_mention("max_message_size");
  EXPECT_EQ(write(scattered(from, 5)), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  require_mention("max_request_iov");
  pair.server.recv(pair.server_side.buffer(8));
  must(write(scattered(from, 4)));
  EXPECT_EQ(next_success(pair.server.recv_evd).transfered_length, 4U * 16);
}

DAT_EP_ATTR with_receives(DAT_COUNT depth) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_recv_dtos = depth;
  return attributes;
}

TEST_F(SoftRoce, CompletionQueuesAreSmallerWhereLockedMemoryIsShort) {
  Child([](const Channel&) {
    Interposer device(mlx5);
    const rlimit limit{8 << 20, RLIM_INFINITY};
    must_syscall(setrlimit(RLIMIT_MEMLOCK, &limit), "setrlimit");
    Adapter adapter("rxe0");
    for (int index = 0; index < 6; ++index) adapter.endpoint(with_receives(3000));
    require(device.largest_completion_queue * 64 <= 512 << 10, "a queue outgrew its share");

    device.affordable_entries = 3200;
    for (int index = 0; index < 6; ++index) adapter.endpoint(with_receives(3000));
  }).join();
}

TEST_P(IwarpCards, HoldEveryReceiveThatTheyPromise) {
  Adapter adapter(card.adapter);
  device.true_depth = 1500;
  adapter.endpoint(with_receives(1500));
  EXPECT_EQ(device.last_size.max_recv_wr, 1500U);
  EXPECT_THROW(adapter.endpoint(with_receives(2000)), Failure);
  require_mention("lower max_recv_dtos");

  device.affordable_entries = 100;
  const DAT_SRQ_HANDLE shared = small_shared_queue(adapter);
  must(dat_srq_resize(shared, 50));
  EXPECT_EQ(dat_srq_resize(shared, 200), error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ));
}

TEST_F(SoftRoce, NewConnectionsFollowABondToItsOtherPort) {
  Interposer device(mlx4);
  Adapter adapter("rxe0");
  const Endpoint client = adapter.endpoint();
  const Endpoint server = adapter.endpoint();
  const Listener listener = adapter.listen();
  device.fail_over();
  start_connect(client, listener.address);
  accept(server, listener);
  await_established(client);
  expect_read(adapter, client, adapter);

  device.last_init = {};
  adapter.endpoint();
  EXPECT_EQ(device.last_init.port_num, 2);
}

TEST_F(SoftRoce, ADeviceWithoutConnectionsSaysSoAndAsksForNoAddress) {
  Child([](const Channel&) {
    Interposer device;
    device.has_unknown_transport = true;
    require(try_to_open("by-device") == error(DAT_PROVIDER_NOT_FOUND), "it did not fail so");
    require_mention("has no reliable connections; use the adapter tcp");
  }).join();
}

TEST_F(SoftRoce, ADeviceWithoutConnectionsIsNotListed) {
  const std::string datinfo = built("dat/datinfo/datinfo");
  const auto names_after = [&](const std::string& change) {
    return run_shell("unshare -m sh -c '" + change + " && DAT_OVERRIDE=/dev/null " + datinfo +
                     "' | cut -d' ' -f1 | xargs")
        .out;
  };
  EXPECT_TRUE(names_after("true").starts_with("NAME rxe0 siw0 "));
  EXPECT_TRUE(names_after("echo 7: unspecified >/tmp/efa && "
                          "mount --bind /tmp/efa /sys/class/infiniband/rxe0/node_type")
                  .starts_with("NAME siw0 "));
}

TEST_F(SoftRoce, ForksAreMadeSafeOnlyOnAKernelThatNeedsIt) {
  for (const bool old : {false, true}) {
    Interposer device;
    device.has_old_kernel = old;
    must(try_to_open("rxe0"));
    EXPECT_EQ(device.is_fork_safe, old);
  }
}

}  // namespace
}  // namespace verbs_test
