// The provider among real interfaces, limits, forks and devices that vanish.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>

#include "test/support/background.hpp"
#include "test/support/child.hpp"
#include "test/verbs/guest.hpp"

namespace verbs_test {
namespace {

using Naming = InGuest;
using Qualifiers = InGuest;
using SoftIwarp = InGuest;
using Devices = OnAdapter;
INSTANTIATE_TEST_SUITE_P(Verbs, Devices, both_devices, adapter_name);

std::string address_of(const Adapter& adapter) {
  const Address address = adapter.address(0);
  const void* host = &address.host.sin6_addr;
  if (address.host.sin6_family == AF_INET) {
    host = &reinterpret_cast<const sockaddr_in*>(&address.host)->sin_addr;
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(address.host.sin6_family, host, text.data(), text.size());
}

void expect_to_work(const char* name, const char* address) {
  SCOPED_TRACE(name);
  eventually([name] { return try_to_open(name) == DAT_SUCCESS; });  // the kernel adds GIDs lazily
  ConnectedPair pair(name);
  EXPECT_EQ(address_of(pair.client_side), address);
  exchange(pair);
}

TEST_F(Naming, EveryFormFindsTheDeviceAmongDecoys) {
  shell(
      "echo 192.0.2.1 fabric-host >>/etc/hosts && printf '%s\\n' "
      "'link add docker0 up type dummy' 'address add 203.0.113.9/24 dev docker0' "
      "'address add 203.0.113.200/32 dev lo' 'route add default dev docker0' | ip -batch -");
  for (const char* name : {"rxe0", "by-device", "by-interface", "by-address", "by-host"}) {
    expect_to_work(name, "192.0.2.1");
  }
  expect_to_work("siw0", "198.51.100.1");
  EXPECT_EQ(try_to_open("decoy"), error(DAT_PROVIDER_NOT_FOUND));
  require_mention("no RDMA device serves the address 203.0.113.9");
  shell(
      "printf '%s\\n' 'link delete docker0' 'address delete 203.0.113.200/32 dev lo' | ip -batch "
      "-");
}

TEST_F(Naming, Ipv6) {
  shell("ip address add 2001:db8::1/64 dev roce0 nodad");
  expect_to_work("by-ipv6", "2001:db8::1");
  EXPECT_EQ(address_of(Adapter("rxe0")), "192.0.2.1");
  shell("ip address delete 2001:db8::1/64 dev roce0");
}

TEST_F(Naming, TheStockLineOpensOnceItsAddressExists) {
  EXPECT_EQ(DAT_GET_TYPE(try_to_open("ofa-v2-ib0")), DAT_INVALID_ADDRESS);
  require_mention("no interface of this host has the address 192.0.2.77");
  shell("ip address add 192.0.2.77/24 dev roce0");
  expect_to_work("ofa-v2-ib0", "192.0.2.77");
  shell("ip address delete 192.0.2.77/24 dev roce0");
}

TEST_F(Naming, DeadEntriesSayWhyAndLeakNothing) {
  must(try_to_open("rxe0"));
  must(try_to_open("siw0"));
  const int descriptors = open_descriptors();
  const struct {
    const char* name;
    DAT_RETURN_TYPE type;
    const char* reason;
  } entries[] = {
      {"no-device", DAT_PROVIDER_NOT_FOUND, "no RDMA device \"mlx4_0\""},
      {"no-port", DAT_INVALID_ADDRESS, "port 2 of rxe0"},
      {"no-interface", DAT_PROVIDER_NOT_FOUND, "no interface \"ib0\""},
      {"no-host", DAT_INVALID_ADDRESS, "\"fabric9\" is not an interface, host name or address"},
      {"no-rdma", DAT_PROVIDER_NOT_FOUND, "127.0.0.1"},
      {"no-name", DAT_INVALID_PARAMETER, "names no device"},
  };
  for (const auto& entry : entries) {
    EXPECT_EQ(DAT_GET_TYPE(try_to_open(entry.name)), entry.type) << entry.name;
    require_mention(entry.reason);
  }
  must(try_to_open("rxe0"));
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_P(Devices, LoopbackMeansTheAdaptersOwnAddress) {
  Adapter adapter(GetParam());
  const Listener listener = adapter.listen();
  const Endpoint client = adapter.endpoint();
  start_connect(client, at("127.0.0.1", listener.address.qualifier));
  accept(adapter.endpoint(), listener);
  await_established(client);
}

TEST_P(Devices, RunningOutOfLockedMemoryNamesTheLimitAndTheCure) {
  Child([](const Channel&) {
    const rlimit limit{64 << 10, 64 << 10};
    must_syscall(setrlimit(RLIMIT_MEMLOCK, &limit), "setrlimit");
    shell("chmod a+rw /dev/infiniband/*");
    must(try_to_open(GetParam()));  // loads the plug-in while it can be read
    must_syscall(setuid(65534), "setuid");

    Adapter adapter(GetParam());
    const Bytes memory = adapter.memory(1 << 20);
    const Bytes pages = memory.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % 4096);
    const Buffer first = adapter.register_memory(pages.first(40 << 10));
    DAT_LMR_HANDLE second = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_lmr_create(
        adapter.ia(), DAT_MEM_TYPE_VIRTUAL, {.for_va = pages.data()}, 32 << 10, adapter.pz(),
        DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &second, nullptr, nullptr, nullptr, nullptr);
    require(code == error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION), describe(code));
    require_mention("cannot register 32 KiB: 40 KiB of 64 KiB locked memory");
    require_mention("ulimit -l");
    require_mention("memory regions: 1 in this IA");

    DAPPLE_USAGE usage{};
    must(dapple_ia_usage(adapter.ia(), &usage));
    require(usage.registered_bytes.limit == 64 << 10, "the limit is not reported");
    require(usage.registered_bytes.on_device == 40 << 10, "the locked bytes are not reported");
    require(usage.lmrs.on_device == 1, "the device's regions are not reported");

    must(dat_lmr_free(first.lmr));
    adapter.register_memory(pages.first(32 << 10));
  }).join();
}

TEST_P(Devices, RdmaCoreGetsNoStandardDescriptor) {
  Child([](const Channel&) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
    ConnectedPair pair(GetParam());
    for (const char* stream : {"/proc/self/fd/0", "/proc/self/fd/1", "/proc/self/fd/2"}) {
      std::error_code closed;
      const std::string file = std::filesystem::read_symlink(stream, closed);
      require(file.find("infiniband") == std::string::npos, file + " is a standard stream");
    }
    exchange(pair);
  }).join();
}

TEST_P(Devices, AChildSeesRegisteredMemoryAndOpensItsOwnAdapter) {
  ConnectedPair pair(GetParam());
  const Buffer half_a_page = pair.server_side.buffer(2048);
  half_a_page.fill(1);
  Child child([&](const Channel& parent) {
    ConnectedPair own(GetParam());
    exchange(own);
    parent.await();
    require(half_a_page.holds(1), "the child's copy has changed");
  });
  const Buffer from = pair.client_side.buffer(2048);
  from.fill(2);
  pair.client.write(from, half_a_page.remote());
  next_success(pair.client.request_evd);
  exchange(pair);
  EXPECT_TRUE(half_a_page.holds(2));
  child.channel().notify();
  child.join();
  exchange(pair);
}

TEST_P(Devices, AChildDoesNotHideItsParentsDeath) {
  Child peer([](const Channel& test) {
    Adapter adapter(GetParam());
    connect(adapter.endpoint(), test.receive<Address>());
    if (must_syscall(fork(), "fork") == 0) {
      test.notify();
      char nothing = 0;
      _exit(static_cast<int>(read(test.fd(), &nothing, 1)));  // when the test ends
    }
    pause();
  });
  Adapter adapter(GetParam());
  const Listener listener = adapter.listen();
  const Endpoint server = adapter.endpoint();
  server.recv(adapter.buffer(8));
  peer.channel().send(listener.address);
  accept(server, listener);
  peer.channel().await();
  peer.kill();
  next_ending(server.connect_evd);
  next_completion(server.recv_evd, DAT_DTO_ERR_FLUSHED);
}

TEST_F(Qualifiers, AreFreeAgainThoughAPeerNeverAnswersTheDisconnect) {
  Child peer([](const Channel& test) {
    Adapter adapter("rxe0");
    connect(adapter.endpoint(), test.receive<Address>());
    pause();
  });
  Adapter adapter("rxe0");
  Listener listener = adapter.listen();
  const Endpoint server = adapter.endpoint();
  peer.channel().send(listener.address);
  accept(server, listener);
  peer.stop();
  must(dat_ep_free(server.handle));
  must(dat_psp_free(listener.psp));
  EXPECT_EQ(dat_psp_create(adapter.ia(), listener.address.qualifier, listener.evd,
                           DAT_PSP_CONSUMER_FLAG, &listener.psp),
            DAT_SUCCESS);
}

TEST_P(Devices, DeletionUnderLoadEndsEverythingOnce) {
  shell(std::string("printf '%s\\n' 'link add spare0 up type dummy' "
                    "'address add 203.0.113.1/24 dev spare0' | ip -batch - && "
                    "rdma link add doomed0 type ") +
        std::string(GetParam(), 3) + " netdev spare0");
  Child user([](const Channel& test) {
    eventually([] { return try_to_open("doomed") == DAT_SUCCESS; });
    ConnectedPair pair("doomed");
    const Buffer from = pair.client_side.buffer(4096);
    const Buffer target = pair.server_side.buffer(4096);
    pair.server.recv(target);
    unsigned posted = 0;
    unsigned completed = 0;
    while (posted < 16) pair.client.write(from, target.remote(), posted++);
    test.notify();
    const auto deadline = std::chrono::steady_clock::now() + patience();
    for (bool failed = false; completed < posted; ++completed) {
      const Completion done = next_completion(pair.client.request_evd);
      require(done.user_cookie.as_64 == completed, "a completion is out of order");
      require(!failed || done.status != DAT_DTO_SUCCESS, "a success follows a failure");
      require(std::chrono::steady_clock::now() < deadline, "the deletion goes unnoticed");
      failed = done.status != DAT_DTO_SUCCESS;
      if (!failed) pair.client.write(from, target.remote(), posted++);
    }
    next_completion(pair.server.recv_evd, DAT_DTO_ERR_FLUSHED);
    for (const Endpoint& each : {pair.client, pair.server}) {
      next_ending(each.connect_evd);
      must_be_empty(each.connect_evd);
    }
    for (Adapter* each : std::array<Adapter*, 2>{&pair.client_side, &pair.server_side}) {
      while (next_event(each->async_evd()).event_number != DAT_ASYNC_ERROR_IA_CATASTROPHIC) {
      }
      must(each->close());
    }
    require(try_to_open("doomed") != DAT_SUCCESS, "a deleted device opens");
  });
  user.channel().await();
  shell("rdma link delete doomed0 && ip link delete spare0");
  user.join();
}

TEST_F(SoftIwarp, AConnectToASilentHostStallsNothingAndTimesOut) {
  Adapter adapter("siw0");
  // A dummy interface drops whatever is sent through it.
  const Address silent = at("198.51.100.99", 5000);
  const Endpoint waiting = adapter.endpoint();
  const Endpoint hurried = adapter.endpoint();
  start_connect(waiting, silent, {}, 10min);
  start_connect(hurried, silent, {}, 300ms);
  connect(adapter.endpoint(), adapter, adapter.endpoint());
  next_event(hurried.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
  EXPECT_EQ(waiting.state(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);

  const auto start = std::chrono::steady_clock::now();
  must(adapter.close());
  EXPECT_LT(std::chrono::steady_clock::now() - start, patience());
}

TEST_F(SoftIwarp, AnUnansweredConnectHoldsUpNeitherItsEventNorTheClose) {
  Adapter server_side("siw0");
  const Listener listener = server_side.listen();
  const int descriptors = open_descriptors();
  Adapter client_side("siw0");
  const Endpoint client = client_side.endpoint();
  const auto start = std::chrono::steady_clock::now();
  start_connect(client, listener.address);
  const DAT_CR_HANDLE request = next_request(listener.evd);
  must(dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG));
  next_event(client.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  must(client_side.close());

  constexpr auto until_the_kernel_gives_up = 10s;
  EXPECT_LT(std::chrono::steady_clock::now() - start, until_the_kernel_gives_up);
  must(dat_cr_reject(request, 0, nullptr));
  eventually([&] { return open_descriptors() == descriptors; });
}

TEST_F(SoftIwarp, EveryMessageWakesASolicitedWait) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  ConnectedPair pair("siw0", attributes);
  pair.server.recv(pair.server_side.buffer(8));
  DAT_EVENT event;
  DAT_COUNT more = 0;
  Background wait(
      [&] { return dat_evd_wait(pair.server.recv_evd, timeout_of(patience()), 1, &event, &more); });
  wait.await_sleep();
  pair.client.send(pair.client_side.buffer(8));
  EXPECT_EQ(wait.result(), DAT_SUCCESS);
}

TEST_F(SoftIwarp, TheAcceptingSideMaySendFirst) {
  Adapter client_side("siw0");
  Adapter server_side("siw0");
  const Listener listener = server_side.listen();
  const Buffer from = server_side.buffer(100);
  for (int round = 0; round < 5; ++round) {
    const Endpoint client = client_side.endpoint();
    const Endpoint server = server_side.endpoint();
    const Buffer into = client_side.buffer(100);
    client.recv(into);
    from.fill(round);
    start_connect(client, listener.address);
    accept(server, listener);
    server.send(from);
    await_established(client);
    next_success(client.recv_evd);
    next_success(server.request_evd);
    EXPECT_TRUE(into.holds(round));
  }
}

}  // namespace
}  // namespace verbs_test
