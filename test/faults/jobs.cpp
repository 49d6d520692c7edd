// What an operator learns of a job that is stuck or has failed, without a debugger.
#include <dat2/dapple.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "dat/base/job_protocol.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/require.hpp"
#include "test/faults/two_hosts.hpp"
#include "test/support/process.hpp"

namespace faults {
namespace {

constexpr const char* datinfo = "dat/datinfo/datinfo";

std::string look_at(pid_t process, const std::string& options = "") {
  const Outcome outcome = run(datinfo, "--jobs " + options + std::to_string(process));
  require(outcome.status == 0 && outcome.err.empty(), "datinfo failed: " + outcome.err);
  return outcome.out;
}

/// Sends until the peer takes no more.
void flood(const Channel& test) {
  const End end("auto", 1 << 20, test, End::Role::calls);
  for (int sent = 0; sent < 100; ++sent) end.endpoint.send(end.memory.slice(0, 20000));
  for (int sent = 0; sent < 20; ++sent) end.endpoint.send(end.memory);
  test.await();
}

class Jobs : public TwoHosts {};

TEST_F(Jobs, AMissingReceiveIsSeenAtBothEnds) {
  for (const auto& [host, transport] : {std::pair{0, "shm"}, {1, "tcp"}}) {
    const auto sender = spawn_on(host, flood);
    const End receiver("auto", 64, sender->channel(), End::Role::listens);
    eventually([&] { return contains(look_at(getpid()), "has posted no receive"); });
    const std::string json = look_at(getpid(), "--json ");
    EXPECT_TRUE(contains(json, R"("waits_for":"receive")")) << json;
    EXPECT_TRUE(contains(json, std::string(R"("transport":")") + transport)) << json;
    EXPECT_TRUE(contains(json, host == 0 ? R"("peer":"192.0.2.1")" : R"("peer":"192.0.2.2")"))
        << json;
    EXPECT_FALSE(contains(json, std::to_string(receiver.memory.rmr_context))) << json;

    const NetworkNamespace::Visit there(hosts_.at(host));
    eventually(
        [&] { return contains(look_at(sender->pid(), "--json "), R"("waits_for":"credit")"); });
    std::istringstream lines(look_at(sender->pid()));
    for (std::string line; std::getline(lines, line);) {
      EXPECT_TRUE(line.size() <= 80 || line.starts_with("  IA ")) << line;
    }
  }
}

TEST_F(Jobs, ALostLinkIsBlamedOnThePeersHost) {
  const auto peer = spawn_on(1, [](const Channel& test) {
    const End end("auto", 64, test, End::Role::calls);
    test.await();
  });
  const End end("auto", 64, peer->channel(), End::Role::listens);
  hosts_[1].run({"ip", "address", "flush", "dev", "link0"});
  end.endpoint.write(end.memory, end.peer_memory);
  eventually([] { return contains(look_at(getpid(), "--json "), R"("waits_for":"peer-host")"); });
}

TEST_F(Jobs, AStoppedProcessIsReportedHoweverOftenItIsLookedAt) {
  Remote peer("auto", 64, sit_still);
  peer.child.stop();
  for (int look = 0; look < 8; ++look)
    EXPECT_TRUE(contains(look_at(peer.child.pid()), ": stopped"));
  peer.child.resume();
  eventually([&] { return contains(look_at(peer.child.pid()), "connected"); });
}

TEST_F(Jobs, WatchingShowsRates) {
  const Remote peer("auto", 64, sit_still);
  Process watcher(datinfo, "--jobs --watch " + std::to_string(peer.child.pid()));
  EXPECT_TRUE(watcher.says("0 B/s"));
}

TEST_F(Jobs, AnotherUserIsToldNothing) {
  Child owner([](const Channel& test) {
    const Adapter adapter("auto");
    test.notify();
    test.await();
  });
  owner.channel().await();
  std::string name;
  std::ifstream sockets("/proc/thread-self/net/unix");
  while (sockets >> name && !name.starts_with("@dapl-job/")) {
  }
  const auto answer_to = [address = dat::job::SocketName(name.substr(1))](uid_t user) {
    Child asker([&](const Channel& test) {
      must_syscall(seteuid(user), "seteuid");
      const Descriptor line(socket(AF_UNIX, SOCK_STREAM, 0));
      must_syscall(::connect(line.get(), address.get(), address.size), "connect");
      char first = 0;
      test.send(read(line.get(), &first, 1));
    });
    return asker.channel().receive<ssize_t>();
  };
  EXPECT_EQ(answer_to(0), 1);
  EXPECT_EQ(answer_to(12345), 0);
}

TEST_F(Jobs, AProcessWithoutAnIaIsAnError) {
  EXPECT_EQ(run(datinfo, "--jobs " + std::to_string(getpid())).status, 1);
  EXPECT_EQ(run(datinfo, "--jobs tcp").status, 2);
  EXPECT_TRUE(contains(run(datinfo, "--jobs").out, "No process"));
}

/// What a process writes to standard error while it does `act`.
std::string said_during(const std::function<void()>& act) {
  const Descriptor file(memfd_create("stderr", 0));
  Child([&](const Channel&) {
    dup2(file.get(), STDERR_FILENO);
    act();
  }).join();
  std::ostringstream text;
  text << std::ifstream("/proc/self/fd/" + std::to_string(file.get())).rdbuf();
  return text.str();
}

void break_connections(int count) {
  for (int broken = 0; broken < count; ++broken) {
    ConnectedPair pair("auto");
    pair.client.write(pair.client_side.buffer(8), {8, 8, 1});
    next_event(pair.server.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
    next_event(pair.client.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  }
}

class FailuresSpeak : public Jobs {};

TEST_F(FailuresSpeak, WithHostPidPeerAndCauseButNotWithoutEnd) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string said = said_during([] { break_connections(10); });
  EXPECT_TRUE(said.starts_with("dapl: " + std::string(host.data()) + "[")) << said;
  EXPECT_TRUE(contains(said, "the peer used a key that is unknown")) << said;
  EXPECT_TRUE(contains(said, "peer 192.0.2.1")) << said;
  EXPECT_LT(count_of(said, "\n"), 20U) << said;
}

TEST_F(FailuresSpeak, NotToAProgramThatHasALogCallback) {
  EXPECT_EQ(said_during([] {
              dapple_set_log(
                  0, [](void*, DAT_UINT32, const char*) {}, nullptr);
              break_connections(1);
            }),
            "");
}

TEST_F(FailuresSpeak, NotOfARejectionOrAnOrderlyEnd) {
  EXPECT_EQ(said_during([] {
              ConnectedPair pair("auto");
              const Listener listener = pair.server_side.listen();
              const Endpoint caller = pair.client_side.endpoint();
              start_connect(caller, listener.address);
              must(dat_cr_reject(next_request(listener.evd), 0, nullptr));
              next_event(caller.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
              must(pair.client_side.close());
              next_event(pair.server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
            }),
            "");
}

TEST_F(FailuresSpeak, OfARefusedConnectUnlessTheUserAsksForQuiet) {
  const auto lines_with = [](const std::vector<std::string>& environment) {
    const Outcome outcome =
        run("doc/examples/pingpong", "tcp 7000 127.0.0.1", {.environment = environment});
    return count_of(outcome.err, "dapl: ");
  };
  EXPECT_EQ(lines_with({}), 1U);
  EXPECT_EQ(lines_with({"DAT_DBG_TYPE=0"}), 0U);
}

}  // namespace
}  // namespace faults
