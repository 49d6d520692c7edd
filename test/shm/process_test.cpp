// Real peers in other processes: sandboxed, of another user, stopped and killed.
#include <dirent.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>
#include <thread>
#include <vector>

#include "test/support/child.hpp"
#include "test/support/connection.hpp"
#include "test/support/seccomp.hpp"

namespace {

using namespace support;

constexpr std::size_t large = (5 << 20) + 3;
constexpr uid_t another_user = 12345;

void require(bool condition, const char* expectation, Where where = {}) {
  if (!condition) throw Failure(std::string("expected ") + expectation, where);
}

/// One end of a connection between a test and its child.
struct End {
  enum Role { listens, connects };

  End(const Channel& line, Role role) : channel(line) {
    if (role == connects) {
      connect(endpoint, channel.receive<Address>());
      return;
    }
    const Listener listener = adapter.listen();
    channel.send(listener.address);
    accept(endpoint, listener);
  }

  void meet() const {
    channel.notify();
    channel.await();
  }

  /// Both ends call this: each sends to, writes to and reads from the other, all at once.
  void exchange_large_messages() {
    const Buffer source = adapter.buffer(large);
    const Buffer received = adapter.buffer(large);
    const Buffer written = adapter.buffer(large);
    const Buffer read = adapter.buffer(large);
    source.fill(7);
    endpoint.recv(received);
    channel.send(std::array{source.remote(), written.remote()});
    const auto [their_source, their_target] = channel.receive<std::array<DAT_RMR_TRIPLET, 2>>();
    endpoint.read(read, their_source);
    endpoint.write(source, their_target);
    endpoint.send(source);
    for (int request = 0; request < 3; ++request) next_success(endpoint.request_evd);
    next_success(endpoint.recv_evd);
    require(received.holds(7) && written.holds(7) && read.holds(7), "all data to arrive whole");
    meet();
  }

  const Channel& channel;
  Adapter adapter{"shm"};
  Endpoint endpoint = adapter.endpoint();
};

using Step = std::function<void()>;

/// A child that exchanges large messages, after `before` it connects and `after`.
std::function<void(const Channel&)> exchanger(
    Step before, Step after = [] {}) {
  return [=](const Channel& channel) {
    before();
    End end(channel, End::connects);
    after();
    end.exchange_large_messages();
  };
}

void exchange_with(Child& child) {
  End(child.channel(), End::listens).exchange_large_messages();
  child.join();
}

TEST(Sandbox, NoneAtAll) {
  Child child(exchanger([] {}));
  exchange_with(child);
}

TEST(Sandbox, ForbidsCopiesFromTheStart) {
  Child child(exchanger(deny_cross_process_copies));
  exchange_with(child);
}

TEST(Sandbox, ForbidsCopiesOnceConnected) {
  Child child(exchanger([] {}, deny_cross_process_copies));
  exchange_with(child);
}

TEST(Sandbox, ForbidsOnlyReadingOrOnlyWriting) {
  for (const long call : {SYS_process_vm_readv, SYS_process_vm_writev}) {
    Child child(exchanger([call] { deny_system_calls({call}, ENOSYS); }));
    exchange_with(child);
  }
}

TEST(Sandbox, NeverSeesACopyIfTheUserSaysSo) {
  // EFAULT is the one answer that would break the connection.
  Child child(exchanger([] {
    setenv("DAPL_SHM_DIRECT", "0", 1);
    deny_system_calls({SYS_process_vm_readv, SYS_process_vm_writev}, EFAULT);
  }));
  exchange_with(child);
}

TEST(Sandbox, SettingMustBeZeroOrOne) {
  Child([](const Channel&) {
    setenv("DAPL_SHM_DIRECT", "maybe", 1);
    std::array<char, 4> name{"shm"};
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    require(dat_ia_open(name.data(), 8, &evd, &ia) != DAT_SUCCESS, "the open to fail");
    require(std::strstr(last_failure(), "DAPL_SHM_DIRECT") != nullptr, "the setting to be named");
  }).join();
}

bool is_zombie(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  return line.find(") Z ") != std::string::npos;
}

TEST(LivePeer, WhoseMainThreadHasExitedStillTransfers) {
  Child child([](const Channel& channel) {
    std::thread([&channel] {
      eventually([] { return is_zombie(getpid()); });
      exchanger([] {})(channel);
      _exit(0);
    }).detach();
    syscall(SYS_exit, 0);
  });
  exchange_with(child);
}

bool enter_user_and_pid_namespaces() {
  const uid_t outside = geteuid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) return false;
  return static_cast<bool>(std::ofstream("/proc/self/uid_map")
                           << "0 " << outside << " 1" << std::flush);
}

TEST(Sandbox, HasUserAndPidNamespacesOfItsOwn) {
  Child child([](const Channel& channel) {
    const bool entered = enter_user_and_pid_namespaces();
    channel.send(entered);
    if (!entered) return;
    // Only a new process is in the new pid namespace.
    if (const auto inner = static_cast<pid_t>(must_syscall(fork(), "fork"))) {
      int status = 0;
      waitpid(inner, &status, 0);
      _exit(status == 0 ? 0 : 1);
    }
    exchanger([] {})(channel);
    _exit(0);  // a leak checker cannot work where /proc is another namespace's
  });
  if (!child.channel().receive<bool>()) GTEST_SKIP() << "user namespaces are not available";
  exchange_with(child);
}

/// The other user may not be able to read the libraries, so the adapter is opened first.
void as_another_user(const std::function<void(Adapter&)>& body) {
  Adapter adapter("shm");
  must_syscall(seteuid(another_user), "seteuid");
  body(adapter);
  must_syscall(seteuid(0), "seteuid");
}

void expect_refusal(Adapter& adapter, const Address& address) {
  const Endpoint endpoint = adapter.endpoint();
  start_connect(endpoint, address);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST(AnotherUser, IsRefusedBothWays) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can be another user";
  Child child([](const Channel& channel) {
    as_another_user([&](Adapter& adapter) {
      const Listener listener = adapter.listen();
      channel.send(listener.address);
      expect_refusal(adapter, channel.receive<Address>());
      channel.await();
      must_be_empty(listener.evd);
    });
  });
  Adapter adapter("shm");
  const Listener listener = adapter.listen();
  child.channel().send(listener.address);
  expect_refusal(adapter, child.channel().receive<Address>());
  child.channel().notify();
  child.join();
  must_be_empty(listener.evd);
}

TEST(AnotherUser, DoesNotTakeThisUsersQualifier) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can be another user";
  Child child([](const Channel& channel) {
    as_another_user([&](Adapter& adapter) {
      channel.send(adapter.listen().address);
      channel.await();
    });
  });
  Adapter adapter("shm");
  Listener listener{.evd = adapter.evd(DAT_EVD_CR_FLAG),
                    .address = child.channel().receive<Address>()};
  ASSERT_EQ(dat_psp_create(adapter.ia(), listener.address.qualifier, listener.evd,
                           DAT_PSP_CONSUMER_FLAG, &listener.psp),
            DAT_SUCCESS);
  start_connect(adapter.endpoint(), listener.address);
  accept(adapter.endpoint(), listener);
  child.channel().notify();
  child.join();
}

TEST(AnotherHost, IsAnErrorThatNamesIt) {
  Adapter adapter("shm");
  Address elsewhere = adapter.address(5000);
  reinterpret_cast<sockaddr_in&>(elsewhere.host).sin_addr.s_addr = htonl(0xC0000201);
  const Endpoint endpoint = adapter.endpoint();
  EXPECT_EQ(dat_ep_connect(endpoint.handle, elsewhere.pointer(), 5000, DAT_TIMEOUT_INFINITE, 0,
                           nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
            error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE));
  EXPECT_NE(std::strstr(last_failure(), "192.0.2.1 is not an address of this host"), nullptr);
  EXPECT_EQ(endpoint.state(), DAT_EP_STATE_UNCONNECTED);
}

int open_descriptors() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  int count = 0;
  while (readdir(folder.get()) != nullptr) ++count;
  return count;
}

struct Mapped {
  int count = 0;
  int resident_kib = 0;
};

Mapped shared_memory() {
  Mapped total;
  bool ours = false;
  std::ifstream maps("/proc/self/smaps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:dapl-shm") != std::string::npos) {
      ours = true;
      ++total.count;
    } else if (line.starts_with("Rss:") && std::exchange(ours, false)) {
      total.resident_kib += std::stoi(line.substr(4));
    }
  }
  return total;
}

/// A child that connects, sends one message that finds no receive, and waits.
void send_one(const Channel& channel) {
  End end(channel, End::connects);
  const Buffer message = end.adapter.buffer(100);
  message.fill(3);
  end.endpoint.send(message);
  next_success(end.endpoint.request_evd);
  end.meet();
  channel.await();
}

TEST(KilledPeer, BreaksAndFlushesAndLeavesNothing) {
  Child child(send_one);
  End end(child.channel(), End::listens);
  end.meet();
  const int descriptors = open_descriptors();
  ASSERT_EQ(shared_memory().count, 1);
  end.endpoint.send(end.adapter.buffer(large));
  child.kill();
  EXPECT_EQ(next_ending(end.endpoint.connect_evd), DAT_CONNECTION_EVENT_BROKEN);
  next_completion(end.endpoint.request_evd, DAT_DTO_ERR_FLUSHED);
  EXPECT_EQ(shared_memory().count, 0);
  EXPECT_EQ(open_descriptors(), descriptors - 1);
}

TEST(KilledPeer, FreesItsQualifierAtOnce) {
  Child child([](const Channel& channel) {
    Adapter adapter("shm");
    // Far from the qualifiers that other tests are given.
    const DAT_CONN_QUAL qualifier = adapter.listen().address.qualifier + (DAT_CONN_QUAL{1} << 41);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    must(dat_psp_create(adapter.ia(), qualifier, adapter.evd(DAT_EVD_CR_FLAG),
                        DAT_PSP_CONSUMER_FLAG, &psp));
    channel.send(qualifier);
    channel.await();
  });
  Adapter adapter("shm");
  const auto qualifier = child.channel().receive<DAT_CONN_QUAL>();
  const auto listen = [&] {
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    return dat_psp_create(adapter.ia(), qualifier, adapter.evd(DAT_EVD_CR_FLAG),
                          DAT_PSP_CONSUMER_FLAG, &psp);
  };
  EXPECT_EQ(listen(), DAT_RETURN{DAT_CONN_QUAL_IN_USE});
  child.kill();
  EXPECT_EQ(listen(), DAT_SUCCESS);
}

TEST(DepartedPeer, StillDeliversToALateReceive) {
  ConnectedPair pair("shm");
  const Buffer out = pair.client_side.buffer(100);
  const Buffer in = pair.server_side.buffer(100);
  out.fill(3);
  pair.client.send(out);
  next_success(pair.client.request_evd);
  must(dat_ep_disconnect(pair.client.handle, DAT_CLOSE_ABRUPT_FLAG));
  // Looking for a connection event makes the server notice the end, and starts the grace.
  must_be_empty(pair.server.connect_evd);
  pair.server.recv(in);
  next_success(pair.server.recv_evd);
  EXPECT_TRUE(in.holds(3));
  EXPECT_EQ(next_ending(pair.server.connect_evd), DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST(StoppedPeer, NeverReadsMemoryThatWasFreedMeanwhile) {
  Child child([](const Channel& channel) {
    End end(channel, End::connects);
    const Buffer in = end.adapter.buffer(large);
    end.endpoint.recv(in);
    end.meet();
    next_completion(end.endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
    require(in.is_zero(), "no byte to be read after dat_lmr_free");
  });
  End end(child.channel(), End::listens);
  const Buffer out = end.adapter.buffer(large);
  end.meet();
  child.stop();
  end.endpoint.send(out);
  ASSERT_EQ(dat_lmr_free(out.lmr), DAT_SUCCESS);
  out.fill(9);
  child.resume();
  next_completion(end.endpoint.request_evd, DAT_DTO_ERR_LOCAL_PROTECTION);
  child.join();
}

TEST(Resources, SmallMessagesCostOneDescriptorAndLittleMemory) {
  Adapter adapter("shm");
  const std::array ends{adapter.endpoint(), adapter.endpoint()};
  const Buffer buffer = adapter.buffer(2048);
  const int descriptors = open_descriptors();
  connect(ends[0], adapter, ends[1]);
  EXPECT_EQ(open_descriptors(), descriptors + 2);

  for (std::size_t size = 4; size <= 1024; size += 4) {
    for (std::size_t side = 0; side < 2; ++side) {
      ends.at(1 - side).recv(buffer.slice(0, size));
      ends.at(side).send(buffer.slice(1024, size));
      ends.at(side).read(buffer.slice(0, size), buffer.slice(1024, size).remote());
      next_success(ends.at(1 - side).recv_evd);
      next_success(ends.at(side).request_evd);
      next_success(ends.at(side).request_evd);
    }
  }
  // Each page counts twice here, once for each end.
  EXPECT_EQ(shared_memory().count, 2);
  EXPECT_LE(shared_memory().resident_kib, 2 * 152);
}

TEST(Resources, AChildInheritsNoSharedMemory) {
  const ConnectedPair pair("shm");
  ASSERT_EQ(shared_memory().count, 2);
  Child([](const Channel&) { _exit(shared_memory().count); }).join();
}

TEST(Resources, AListenerOutOfDescriptorsRestsAndRecovers) {
  Child child([](const Channel& channel) {
    Adapter adapter("shm");
    const Listener listener = adapter.listen();
    const Endpoint endpoint = adapter.endpoint();
    rlimit plenty{};
    getrlimit(RLIMIT_NOFILE, &plenty);
    const rlimit none{3, plenty.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    channel.send(listener.address);
    channel.await();
    const std::clock_t before = std::clock();
    must_be_empty(listener.evd, std::chrono::milliseconds(300));
    const std::clock_t used = std::clock() - before;
    setrlimit(RLIMIT_NOFILE, &plenty);
    require(used < CLOCKS_PER_SEC / 10, "the listener not to spin");
    accept(endpoint, listener);
  });
  Adapter adapter("shm");
  const Endpoint endpoint = adapter.endpoint();
  start_connect(endpoint, child.channel().receive<Address>());
  child.channel().notify();
  await_established(endpoint);
  child.join();
}

}  // namespace
