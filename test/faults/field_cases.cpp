// Failures that users of other libraries have reported. doc/promises.md lists those tested
// elsewhere.
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "test/faults/census.hpp"
#include "test/faults/nursery.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

DAT_RETURN try_listen(Adapter& adapter, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd) {
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  return dat_psp_create(adapter.ia(), qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
}

/// Sees a connect time out once, neither early nor very late, and the endpoint work afterwards.
void expect_time_out(Adapter& adapter, Address silent_peer) {
  constexpr Duration limit = 200ms;
  const Endpoint endpoint = adapter.endpoint();
  endpoint.recv(adapter.buffer(8));
  const auto start = Clock::now();
  start_connect(endpoint, silent_peer, {}, limit);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
  // A stalled machine makes it late, so the upper bound is that of the wait.
  EXPECT_GE(Clock::now() - start, limit);
  next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
  must_be_empty(endpoint.connect_evd);
  must(dat_ep_reset(endpoint.handle));
  connect(endpoint, adapter, adapter.endpoint());
}

class FieldCase : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, FieldCase, every_adapter(), adapter_label);

TEST_P(FieldCase, AcceptorSendsBeforeThePeerHasAReceive) {
  ConnectedPair pair(name());
  const Buffer from = pair.server_side.buffer(256);
  const Buffer into = pair.client_side.buffer(256);
  from.fill(1);
  pair.server.send(from);
  const auto early_end = event_within(pair.client.connect_evd, 200ms);
  pair.client.recv(into);
  const bool delivered = next_completion(pair.client.recv_evd).status == DAT_DTO_SUCCESS;
  next_completion(pair.server.request_evd);
  if (delivered) {
    EXPECT_TRUE(into.holds(1));
    return;
  }
  ASSERT_TRUE(is_iwarp_device()) << "only an iWARP device may break the connection";
  if (!early_end) next_ending(pair.client.connect_evd);
  next_ending(pair.server.connect_evd);
  must_be_empty(pair.client.connect_evd);
  must_be_empty(pair.server.connect_evd);
}

TEST_P(FieldCase, IdleEndpointsHoldNoQualifiers) {
  if (!network_is_private()) GTEST_SKIP() << "needs a network namespace";
  Adapter adapter(name());
  const Endpoint evds = adapter.endpoint();
  const Census before;
  const std::set<int> descriptors = open_descriptors();
  for (int count = 0; count < 1000; ++count) adapter.endpoint_on(evds);
  EXPECT_EQ(open_descriptors(), descriptors);
  // On a device each has a queue pair, whose queues are mapped.
  if (!in_guest()) before.must_be_unchanged();

  // Had each taken one of the 28,000 ephemeral ports, this run would meet about ten of them.
  DAT_CONN_QUAL first = 0;
  std::ifstream("/proc/sys/net/ipv4/ip_local_port_range") >> first;
  DAT_EVD_HANDLE evd = adapter.evd(DAT_EVD_CR_FLAG);
  for (DAT_CONN_QUAL qualifier = first; qualifier < first + 256; ++qualifier) {
    ASSERT_EQ(try_listen(adapter, qualifier, evd), DAT_SUCCESS) << last_failure();
  }
}

TEST_P(FieldCase, MemoryMappedAgainAtTheSameAddressTravels) {
  constexpr std::size_t size = 256 * 1024;
  const auto map = [](void* place) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place != nullptr ? MAP_FIXED : 0);
    void* start = mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(start != MAP_FAILED, "mmap failed");
    return Bytes(static_cast<std::uint8_t*>(start), size);
  };
  ConnectedPair pair(name());
  const Buffer far = pair.server_side.buffer(size);
  const auto send = [&](const Buffer& from) {
    pair.server.recv(far);
    pair.client.send(from);
    next_success(pair.client.request_evd);
    next_success(pair.server.recv_evd);
  };
  const Buffer stale = pair.client_side.register_memory(map(nullptr));
  stale.fill(1);
  send(stale);

  // Mapping over it unmaps it, and leaves no moment in which another thread could take the place.
  const Buffer fresh = pair.client_side.register_memory(map(stale.bytes.data()));
  fresh.fill(2);
  send(fresh);
  EXPECT_TRUE(far.holds(2));
  // A device has the old pages pinned, and software finds the new ones.
  send(stale);
  EXPECT_TRUE(far.holds(in_guest() ? 1 : 2));
  EXPECT_EQ(dat_lmr_free(stale.lmr), DAT_SUCCESS);

  far.fill(3);
  pair.client.read(fresh, far.remote());
  next_success(pair.client.request_evd);
  EXPECT_TRUE(fresh.holds(3));
  munmap(fresh.bytes.data(), size);
  EXPECT_EQ(dat_lmr_free(fresh.lmr), DAT_SUCCESS);
}

TEST_P(FieldCase, ConnectToASilentPeerTimesOut) {
  Child stopped([](const Channel& parent) { serve(name(), parent); });
  const auto address = stopped.channel().receive<Address>();
  stopped.stop();
  Adapter adapter(name());
  expect_time_out(adapter, address);
  // And to a live one whose consumer never answers.
  expect_time_out(adapter, adapter.listen().address);
}

TEST_P(FieldCase, SecondListenerGetsExactlyQualifierInUse) {
  if (peers_are_far()) GTEST_SKIP() << "another host has qualifiers of its own";
  Child other_process([](const Channel& parent) {
    Adapter adapter(name());
    const auto qualifier = parent.receive<DAT_CONN_QUAL>();
    parent.send(try_listen(adapter, qualifier, adapter.evd(DAT_EVD_CR_FLAG)));
  });
  Adapter first(name());
  Adapter second(name());
  const Listener listener = first.listen();
  const DAT_CONN_QUAL qualifier = listener.address.qualifier;
  EXPECT_EQ(try_listen(first, qualifier, listener.evd), DAT_CONN_QUAL_IN_USE);
  EXPECT_EQ(try_listen(second, qualifier, second.evd(DAT_EVD_CR_FLAG)), DAT_CONN_QUAL_IN_USE);
  other_process.channel().send(qualifier);
  EXPECT_EQ(other_process.channel().receive<DAT_RETURN>(), DAT_CONN_QUAL_IN_USE);

  start_connect(second.endpoint(), listener.address);
  accept(first.endpoint(), listener);
}

TEST_P(FieldCase, AnIdleEndpointMayNameTheConnectionEvdOfAnotherOpen) {
  Adapter first(name());
  Adapter second(name());
  Endpoint evds = second.endpoint();
  const DAT_EP_PARAM own = evds.query();
  evds.connect_evd = first.evd(DAT_EVD_CONNECTION_FLAG);
  const Endpoint endpoint = second.endpoint_on(evds);
  const DAT_EP_PARAM reported = endpoint.query();
  EXPECT_EQ(reported.connect_evd_handle, evds.connect_evd);

  Address nowhere = second.listen().address;
  EXPECT_EQ(
      dat_ep_connect(endpoint.handle, nowhere.pointer(), nowhere.qualifier, DAT_TIMEOUT_INFINITE, 0,
                     nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
      bad_handle(DAT_INVALID_HANDLE_EVD_CONN));
  must(first.close());
  must(dat_ep_modify(endpoint.handle, DAT_EP_FIELD_CONNECT_EVD_HANDLE, &reported));
  must(dat_ep_modify(endpoint.handle, DAT_EP_FIELD_CONNECT_EVD_HANDLE, &own));
  connect({.handle = endpoint.handle, .connect_evd = own.connect_evd_handle}, second,
          second.endpoint());
}

TEST_P(FieldCase, KilledJobsLeaveNothingBehind) {
  if (!network_is_private()) GTEST_SKIP() << "needs a network namespace";
  constexpr Rounds rounds{.quick = 10, .quick_guest = 2, .full = 300, .full_guest = 10};
  constexpr DAT_CONN_QUAL qualifier = 7471;
  const auto unix_sockets = [] {
    std::ifstream table("/proc/thread-self/net/unix");
    std::size_t named = 0;
    for (std::string line; std::getline(table, line);) named += line.find('@') != std::string::npos;
    return named;
  };
  const auto files_before = list_folder("/dev/shm");
  const std::size_t sockets_before = unix_sockets();
  Nursery nursery(name());
  Dice dice(run_seed());
  for (unsigned round = 0; round < rounds.count(); ++round) {
    // Each server proves that the last one's qualifier is free at once.
    Child server([](const Channel& parent) { serve(name(), parent, qualifier); });
    nursery.start({.server = server.channel().receive<Address>(),
                   .seed = dice.next(),
                   .signal = SIGSTOP,
                   .fuse_events = dice.below(40),
                   .fuse_microseconds = dice.size(2000)});
    eventually([&] { return nursery.struck(); });
    if (dice.one_in(2)) server.kill();
    nursery.kill();
    server.kill();
    eventually([&] { return nursery.struck(); });
  }
  for (const std::string& file : list_folder("/dev/shm")) {
    EXPECT_TRUE(files_before.contains(file) || file.find("dap") == std::string::npos) << file;
  }
  EXPECT_EQ(unix_sockets(), sockets_before);
}

TEST_P(FieldCase, OneDeadClientOfThreeHarmsNoOther) {
  const auto client = [](const Channel& parent) {
    Adapter adapter(name());
    Node node(adapter, 0);
    node.dial(parent.receive<Address>(), {});
    for (;;) node.step(patience());
  };
  std::array<Child, 5> clients{Child(client), Child(client), Child(client), Child(client),
                               Child(client)};
  auto& [first, second, dies_in_transfer, dies_in_handshake, latecomer] = clients;
  Adapter adapter(name());
  Node server(adapter, run_seed());
  const auto admit = [&](const Child& child) {
    const std::uint64_t before = server.tally().established;
    child.channel().send(server.address());
    server.run_until([&] { return server.tally().established > before; });
    return server.newest_session();
  };
  std::vector sessions{admit(first), admit(second)};
  const auto doomed = admit(dies_in_transfer);

  for (const auto& session : sessions) server.extend(*session, 100);
  server.extend(*doomed, ~0U);
  server.run_until([&] { return doomed->requests.completed > 10; });
  dies_in_transfer.kill();
  server.run_until([&] { return doomed->settled(); });
  EXPECT_GT(doomed->receives.failed, 0U);

  const Listener door = adapter.listen();
  dies_in_handshake.channel().send(door.address);
  DAT_CR_HANDLE request = next_request(door.evd);
  dies_in_handshake.kill();
  const Endpoint jilted = adapter.endpoint();
  jilted.recv(adapter.buffer(8));
  must(dat_cr_accept(request, jilted.handle, 0, nullptr));
  // An iWARP device counts a connection as made once it has sent its reply.
  const DAT_EVENT_NUMBER outcome = next_event(jilted.connect_evd).event_number;
  if (is_iwarp_device() && outcome == DAT_CONNECTION_EVENT_ESTABLISHED) {
    next_ending(jilted.connect_evd);
  } else {
    EXPECT_EQ(outcome, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  }
  next_completion(jilted.recv_evd, DAT_DTO_ERR_FLUSHED);

  sessions.push_back(admit(latecomer));
  for (const auto& session : sessions) {
    server.extend(*session, 10);
    server.run_until([&] { return session->idle(); });
    EXPECT_EQ(session->requests.failed, 0U);
  }
}

TEST_P(FieldCase, SmallLockedMemoryLimitDoesNotMatterWithoutADevice) {
  if (in_guest()) GTEST_SKIP() << "test/verbs has the case of a device";
  Child([](const Channel&) {
    constexpr rlimit small{64 * 1024, 64 * 1024};
    constexpr uid_t nobody = 65534;
    { const Adapter loads_the_provider(name()); }
    must_syscall(setrlimit(RLIMIT_MEMLOCK, &small), "setrlimit");
    if (geteuid() == 0) must_syscall(setresuid(nobody, nobody, nobody), "setresuid");
    {
      ConnectedPair pair(name());
      const Buffer from = pair.client_side.buffer(4U << 20U);
      const Buffer into = pair.server_side.buffer(from.size());
      from.fill(1);
      pair.server.recv(into);
      pair.client.send(from);
      next_success(pair.server.recv_evd);
      require(into.holds(1), "wrong bytes arrived");
    }
    // Exit handlers of a sanitizer or of coverage would need the rights that are gone.
    _exit(EXIT_SUCCESS);
  }).join();
}

}  // namespace
}  // namespace faults
