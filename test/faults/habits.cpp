// What programs, and the batch systems that start them, do to the process that the library is in.
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>

#include "test/faults/remote.hpp"
#include "test/faults/setting.hpp"
#include "test/support/background.hpp"
#include "test/support/process.hpp"

namespace faults {
namespace {

constexpr std::size_t mib = 1 << 20;

void exchange(ConnectedPair& pair, std::size_t size = 100000) {
  const Buffer from = pair.client_side.buffer(size);
  const Buffer into = pair.server_side.buffer(size);
  from.fill(1);
  pair.server.recv(into);
  pair.client.send(from);
  next_success(pair.server.recv_evd);
  next_success(pair.client.request_evd);
  require(into.holds(1), "a message was damaged");
}

void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  must_syscall(setrlimit(resource, &limit), "setrlimit");
}

/// A field of /proc/self/status that is in KiB, such as "VmRSS:".
std::size_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::size_t kib = 0;
  for (std::string word; status >> word && word != field;) {
  }
  status >> kib;
  return kib * 1024;
}

class Habit : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Habit, every_adapter(), adapter_label);

TEST_P(Habit, StandardStreamsAreClosedAndOpenedAgain) {
  Child([](const Channel&) {
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    ConnectedPair pair(name());
    require(
        freopen("/dev/null", "r", stdin) != nullptr && freopen("/dev/null", "w", stdout) != nullptr,
        "freopen failed");
    exchange(pair);
  }).join();
}

TEST_P(Habit, LimitsOnAddressSpaceStackAndFileSize) {
  if (thread_sanitizer || address_sanitizer) GTEST_SKIP() << "a sanitizer reserves terabytes";
  if (!Adapter(name()).advertises("DAPPLE_SENDS_WAIT_FOR_RECEIVES")) {
    GTEST_SKIP() << "the program sends before its peer has posted a receive";
  }
  for (const char* limits : {"-v 131072", "-s 1048576 -v 1048576", "-f 1024"}) {
    // The limits must hold while the libraries load. Bash counts a file's size in KiB.
    const Outcome outcome =
        Process({"bash", "-c", std::string("ulimit ") + limits + R"( && exec "$0" "$1")",
                 built("test/faults/exchange"), name()})
            .finish();
    EXPECT_EQ(outcome.status, 0) << limits << ": " << outcome;
  }
}

TEST(Habits, AFileSizeLimitThatDoesBiteIsNamed) {
  Child([](const Channel&) {
    set_limit(RLIMIT_FSIZE, 64 << 10);
    try {
      const ConnectedPair pair("shm");
    } catch (const Failure&) {
      require(contains(last_failure(), "ulimit -f"), last_failure());
      // The exit handlers of coverage write files that are larger than the limit.
      _exit(EXIT_SUCCESS);
    }
    throw Failure("the limit had no effect");
  }).join();
}

TEST_P(Habit, AProfilersTimerRunsWhileATargetWaits) {
  static std::atomic<int> ticks;
  Remote target(name(), 8, [](End& end, const Channel& writer) {
    std::signal(SIGPROF, [](int) { ++ticks; });
    const itimerval often{{0, 500}, {0, 500}};
    must_syscall(setitimer(ITIMER_PROF, &often, nullptr), "setitimer");
    end.endpoint.recv(end.memory);
    Background teller([&] {
      eventually([] { return ticks >= 10; });
      return writer.notify(), DAT_SUCCESS;
    });
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    must(dat_evd_wait(end.endpoint.recv_evd, timeout_of(patience()), 1, &event, &more));
    const itimerval off{};
    setitimer(ITIMER_PROF, &off, nullptr);
  });
  const End& writer = target.near;
  Background told([&] { return target.child.channel().await(), DAT_SUCCESS; });
  while (!told.done()) {
    writer.endpoint.write(writer.memory, writer.peer_memory);
    next_success(writer.endpoint.request_evd);
  }
  told.result();
  writer.endpoint.send(writer.memory);
  target.child.join();
}

TEST_P(Habit, APinnedRealTimeTargetSpinsOnMemory) {
  if (in_guest()) GTEST_SKIP() << "a device needs no thread of the target's";
  Child child([](const Channel& parent) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    const sched_param priority{10};
    const bool allowed = sched_setaffinity(0, sizeof one, &one) == 0 &&
                         sched_setscheduler(0, SCHED_FIFO, &priority) == 0;
    parent.send(allowed);
    if (!allowed) return;
    const End end(name(), 8, parent, End::Role::calls);
    const auto deadline = Clock::now() + patience();
    parent.notify();
    while (std::atomic_ref(end.memory.bytes.back()).load() == 0) {
      require(Clock::now() < deadline, "the write did not land");
    }
    sched_setscheduler(0, SCHED_OTHER, std::array<sched_param, 1>{}.data());
    parent.await();
  });
  if (!child.channel().receive<bool>()) GTEST_SKIP() << "real-time priority is not allowed here";
  const End writer(name(), 8, child.channel(), End::Role::listens);
  writer.memory.fill(1);
  child.channel().await();
  writer.endpoint.write(writer.memory, writer.peer_memory);
  next_success(writer.endpoint.request_evd);
  child.channel().notify();
  child.join();
}

TEST_P(Habit, RegisteringAHugeReservationCommitsNoneOfIt) {
  if (in_guest()) GTEST_SKIP() << "a device pins what it registers";
  constexpr std::size_t size = std::size_t{64} << 30;
  Adapter adapter(name());
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) GTEST_SKIP() << "this host does not overcommit";
  const std::size_t before = status_bytes("VmRSS:") + status_bytes("VmPTE:");
  must(dat_lmr_free(adapter.register_memory({static_cast<std::uint8_t*>(start), size}).lmr));
  EXPECT_LT(status_bytes("VmRSS:") + status_bytes("VmPTE:"), before + 4 * mib);
  munmap(start, size);
}

TEST_P(Habit, BuffersLieInHugePages) {
  ConnectedPair pair(name());
  const std::unique_ptr<void, decltype(&free)> memory(std::aligned_alloc(2 * mib, 8 * mib), free);
  if (madvise(memory.get(), 8 * mib, MADV_HUGEPAGE) != 0) GTEST_SKIP() << "no huge pages here";
  const Bytes bytes(static_cast<std::uint8_t*>(memory.get()), 8 * mib);
  const Buffer from = pair.client_side.register_memory(bytes.subspan(4097, 3 * mib));
  const Buffer into = pair.server_side.register_memory(bytes.subspan(4 * mib + 13, 3 * mib));
  from.fill(1);
  pair.client.write(from, into.remote());
  next_success(pair.client.request_evd);
  exchange(pair);
  EXPECT_TRUE(into.holds(1));
}

TEST_P(Habit, ASpawnedProgramDoesNotKeepItsParentsConnection) {
  Remote parent(name(), 8, [](End& /*end*/, const Channel& test) {
    // It lives until the test closes the line.
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, test.fd(), STDIN_FILENO);
    std::array<char, 4> program{"cat"};
    const std::array<char*, 2> arguments{program.data(), nullptr};
    pid_t spawned = 0;
    require(
        posix_spawnp(&spawned, program.data(), &actions, nullptr, arguments.data(), environ) == 0,
        "posix_spawnp failed");
    _exit(0);
  });
  parent.child.join();
  next_ending(parent.near.endpoint.connect_evd);
}

TEST_P(Habit, ADaemonOpensItsOwnAdapterAfterClosingEveryDescriptor) {
  if (thread_sanitizer) GTEST_SKIP() << "TSan cannot follow a fork of several threads";
  ConnectedPair before(name());
  Child([](const Channel&) {
    must_syscall(setsid(), "setsid");
    must_syscall(chdir("/"), "chdir");
    must_syscall(close_range(STDERR_FILENO + 1, ~0U, 0), "close_range");
    ConnectedPair pair(name());
    exchange(pair);
    _exit(0);
  }).join();
  exchange(before);
}

TEST_P(Habit, ADebuggerStopsAWaiterAndLetsItGoOn) {
  Remote stopped(name(), 8, [](End& end, const Channel& test) {
    end.endpoint.recv(end.memory);
    Background waiter([&end] {
      DAT_EVENT event{};
      DAT_COUNT more = 0;
      return dat_evd_wait(end.endpoint.recv_evd, timeout_of(patience()), 1, &event, &more);
    });
    waiter.await_sleep();
    test.notify();
    must(waiter.result());
  });
  stopped.child.channel().await();
  stopped.child.stop();
  stopped.child.resume();
  stopped.near.prove_alive();
  stopped.near.endpoint.send(stopped.near.memory);
  stopped.child.join();
}

TEST(Handles, OutgrowTheirFirstArray) {
  Adapter adapter(in_guest() ? "rxe0" : "shm");
  std::vector<DAT_CNO_HANDLE> handles(70000);
  for (DAT_CNO_HANDLE& cno : handles) {
    must(dat_cno_create(adapter.ia(), DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
  }
  connect(adapter.endpoint(), adapter, adapter.endpoint());
  for (DAT_CNO_HANDLE cno : handles) must(dat_cno_free(cno));
  EXPECT_EQ(DAT_GET_TYPE(dat_cno_free(handles.back())), DAT_INVALID_HANDLE);
}

}  // namespace
}  // namespace faults
