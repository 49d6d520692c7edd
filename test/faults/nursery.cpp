#include "test/faults/nursery.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "test/faults/setting.hpp"

namespace faults {
namespace {

using namespace support;

/// The visitor's timer. It fires once, and lasts as long as the process.
class Fuse {
 public:
  explicit Fuse(const Visitor& visitor)
      : left_{.it_value = {.tv_nsec = 1 + 1000L * visitor.fuse_microseconds}} {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = visitor.signal;
    must_syscall(timer_create(CLOCK_MONOTONIC, &event, &timer_), "timer_create");
  }

  void burn() {
    if (std::exchange(burning_, true)) return;
    must_syscall(timer_settime(timer_, 0, &left_, nullptr), "timer_settime");
  }

  void hold() {
    if (!std::exchange(burning_, false)) return;
    const itimerspec never{};
    must_syscall(timer_settime(timer_, 0, &never, &left_), "timer_settime");
  }

 private:
  timer_t timer_{};
  itimerspec left_;
  bool burning_ = false;
};

[[noreturn]] void visit(const std::string& adapter_name, const Visitor& visitor) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    Adapter adapter(adapter_name);
    Dice dice(visitor.seed);
    Node node(adapter, dice.next());
    std::shared_ptr<Session> session;
    // On Soft-iWARP the timer stands still until each connect has an outcome: a requester that dies
    // before the driver has accepted its socket corrupts the listener in the kernel.
    const bool spare_connects = is_soft_iwarp(adapter_name);
    for (Fuse fuse(visitor);; node.step(patience())) {
      const bool spared = spare_connects && session && !session->established && !session->end;
      if (!spared && node.tally().events >= visitor.fuse_events) fuse.burn();
      if (!session || session->settled()) {
        if (spare_connects) fuse.hold();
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
