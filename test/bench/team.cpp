#include "test/bench/team.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <numeric>
#include <vector>

namespace dapple::bench {

namespace {

/// The first two cores that this process may use, or its only one twice.
std::array<int, 2> two_cores() {
  cpu_set_t allowed;
  check_system(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE && cores.size() < 2; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return {cores.front(), cores.back()};
}

/// Nothing catches an exception, since unwinding would wait at a barrier for the other ranks.
[[noreturn]] void report_exception() {
  try {
    if (const auto error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    fail(error.what());
  }
  std::abort();
}

/// The others would wait for ever for a rank that failed, so the first failure ends them all.
int reap(std::vector<pid_t> children) {
  bool failed = false;
  while (!children.empty()) {
    int status = 0;
    std::erase(children, check_system(wait(&status), "wait"));
    if (status == 0 || failed) continue;
    failed = true;
    if (WIFSIGNALED(status)) {
      const int signal = WTERMSIG(status);
      std::fprintf(stderr, "bench: %s\n", signal == SIGALRM ? "timed out" : strsignal(signal));
    }
    for (const pid_t child : children) kill(child, SIGKILL);
  }
  return failed ? 1 : 0;
}

}  // namespace

struct Team::Shared {
  pthread_barrier_t barrier;
  std::array<std::uint64_t, max_ranks> values;
  std::array<std::byte, 64> broadcast;
  std::array<int, 2> cores = two_cores();
  std::array<int, 2> sockets;
  alignas(4096) std::array<std::byte, 4096> scratch;
};

int Team::run(int ranks, double deadline_seconds, const std::function<void(Team&)>& body) {
  void* memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "out of memory");
  auto& shared = *new (memory) Shared{};
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared.barrier, &attributes, ranks);
  check_system(socketpair(AF_UNIX, SOCK_STREAM, 0, shared.sockets.data()), "socketpair");
  std::set_terminate(report_exception);

  std::vector<pid_t> children;
  for (int rank = 0; rank < ranks; ++rank) {
    const pid_t child = check_system(fork(), "fork");
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      alarm(static_cast<unsigned>(deadline_seconds));
      Team team(shared, rank, ranks);
      team.pin(ranks > 2 ? Cores::both : rank == 0 ? Cores::first : Cores::second);
      body(team);
      std::exit(0);
    }
    children.push_back(child);
  }
  for (const int socket : shared.sockets) close(socket);
  return reap(std::move(children));
}

void Team::pin(Cores cores) const {
  cpu_set_t mine;
  CPU_ZERO(&mine);
  if (cores != Cores::second) CPU_SET(shared_.cores[0], &mine);
  if (cores != Cores::first) CPU_SET(shared_.cores[1], &mine);
  check_system(sched_setaffinity(0, sizeof mine, &mine), "sched_setaffinity");
}

int Team::socket() const { return shared_.sockets.at(rank_); }

void Team::copy_from(int rank, std::span<std::byte> value) {
  require(value.size() <= shared_.broadcast.size(), "a value is too large to share");
  if (rank == rank_) std::ranges::copy(value, shared_.broadcast.begin());
  barrier();
  std::copy_n(shared_.broadcast.begin(), value.size(), value.begin());
  barrier();
}

void Team::barrier() { pthread_barrier_wait(&shared_.barrier); }

std::array<std::uint64_t, Team::max_ranks> Team::gather(std::uint64_t mine) {
  shared_.values[rank_] = mine;
  barrier();
  const auto all = shared_.values;
  barrier();
  return all;
}

std::int64_t Team::sum(std::int64_t mine) {
  const auto all = gather(mine);
  return static_cast<std::int64_t>(std::accumulate(all.begin(), all.end(), std::uint64_t{0}));
}

std::int64_t Team::max(std::int64_t mine) {
  const auto all = gather(mine);
  for (int rank = 0; rank < size_; ++rank) {
    mine = std::max(mine, static_cast<std::int64_t>(all[rank]));
  }
  return mine;
}

double Team::time(std::size_t operations, const std::function<void(std::size_t)>& work) {
  barrier();
  const Stopwatch stopwatch;
  work(operations);
  const auto nanoseconds = static_cast<std::uint64_t>(stopwatch.seconds() * 1e9);
  return static_cast<double>(from(0, nanoseconds)) / 1e9 / static_cast<double>(operations);
}

double Team::time_for(double seconds, const std::function<void(std::size_t)>& work) {
  time(2, work);  // pays for first touches, which would make the estimate far too low
  std::size_t operations = 2;
  double each = 0;
  do {
    operations *= 4;
    each = time(operations, work);
  } while (each * static_cast<double>(operations) < seconds / 16);
  return time(std::max(operations, static_cast<std::size_t>(seconds / each)), work);
}

std::span<std::byte> Team::scratch() { return shared_.scratch; }

void Team::report(std::initializer_list<Figure> figures) const {
  if (!leads()) return;
  const char* separator = "{";
  for (const auto& [name, value] : figures) {
    std::printf("%s\"%.*s\": %.6g", separator, static_cast<int>(name.size()), name.data(), value);
    separator = ", ";
  }
  std::puts("}");
}

void raise_descriptor_limit() {
  rlimit limit{};
  check_system(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = std::min<rlim_t>(20'000, limit.rlim_max);
  check_system(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

void fail(std::string_view what, std::string_view why) {
  std::fprintf(stderr, "bench: %.*s%s%.*s\n", static_cast<int>(what.size()), what.data(),
               why.empty() ? "" : ": ", static_cast<int>(why.size()),
               why.empty() ? "" : why.data());
  std::_Exit(1);
}

int check_system(long result, const char* call) {
  if (result < 0) fail(call, std::strerror(errno));
  return static_cast<int>(result);
}

}  // namespace dapple::bench
