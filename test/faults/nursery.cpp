#include "test/faults/nursery.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace faults {
namespace {

using namespace support;

void light_fuse(const Visitor& visitor) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = visitor.signal;
  timer_t timer{};
  must_syscall(timer_create(CLOCK_MONOTONIC, &event, &timer), "timer_create");
  const itimerspec when{.it_value = {.tv_nsec = 1 + 1000L * visitor.fuse_microseconds}};
  must_syscall(timer_settime(timer, 0, &when, nullptr), "timer_settime");
}

[[noreturn]] void visit(const std::string& adapter_name, const Visitor& visitor) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    Adapter adapter(adapter_name);
    Dice dice(visitor.seed);
    Node node(adapter, dice.next());
    std::shared_ptr<Session> session;
    for (bool lit = false;; node.step(patience())) {
      if (!lit && node.tally().events >= visitor.fuse_events) {
        light_fuse(visitor);
        lit = true;
      }
      if (!session || session->settled()) {
        session = node.dial(visitor.server, Script::short_visit(dice, visitor.call_back));
      }
    }
  } catch (const Failure& failure) {
    std::fprintf(stderr, "visitor: %s\n", failure.what());
  }
  _exit(EXIT_FAILURE);
}

/// Reports each visitor's pid, and then each change in its status.
void run_nursery(const std::string& adapter, const Channel& test) {
  set_patience(std::chrono::minutes(10));
  for (;;) {
    const auto visitor = test.receive<Visitor>();
    const auto pid = static_cast<pid_t>(must_syscall(fork(), "fork"));
    if (pid == 0) visit(adapter, visitor);
    test.send(pid);
    int status = 0;
    do {
      must_syscall(waitpid(pid, &status, WUNTRACED), "waitpid");
      test.send(status);
    } while (WIFSTOPPED(status));
  }
}

}  // namespace

Nursery::Nursery(const std::string& adapter)
    : child_([&](const Channel& test) { run_nursery(adapter, test); }) {}

void Nursery::start(const Visitor& visitor) {
  child_.channel().send(visitor);
  visitor_ = child_.channel().receive<pid_t>();
  struck_ = false;
}

bool Nursery::struck() {
  pollfd readable{.fd = child_.channel().fd(), .events = POLLIN};
  if (struck_ || poll(&readable, 1, 0) <= 0) return struck_;
  const int status = child_.channel().receive<int>();
  if (!WIFSTOPPED(status) && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) {
    throw Failure("a visitor failed, with wait status " + std::to_string(status));
  }
  return struck_ = true;
}

void Nursery::resume() const { must_syscall(::kill(visitor_, SIGCONT), "kill"); }

void Nursery::kill() {
  must_syscall(::kill(visitor_, SIGKILL), "kill");
  struck_ = false;
}

void serve(const std::string& adapter_name, const Channel& parent, DAT_CONN_QUAL qualifier) {
  Adapter adapter(adapter_name);
  Node node(adapter, 0, qualifier);
  parent.send(node.address());
  for (;;) node.step(patience());
}

}  // namespace faults
