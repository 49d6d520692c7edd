// Which signals end a wait. Each is sent once.
#include <atomic>
#include <csignal>

#include "test/conformance/fixture.hpp"
#include "test/support/background.hpp"

namespace conformance {
namespace {

std::atomic<int> handled;

class Signals : public TwoSides {
 protected:
  static void handle(int signal, int flags) {
    struct sigaction action {};
    action.sa_handler = [](int) { ++handled; };
    action.sa_flags = flags;
    must_syscall(sigaction(signal, &action, nullptr), "sigaction");
  }

  static std::function<DAT_RETURN()> wait_on(DAT_EVD_HANDLE evd) {
    return [evd] {
      DAT_EVENT event{};
      DAT_COUNT more = 0;
      return dat_evd_wait(evd, timeout_of(patience()), 1, &event, &more);
    };
  }

  static void expect_wait_to_end(DAT_EVD_HANDLE evd, int signal) {
    Background waiter(wait_on(evd));
    waiter.await_sleep();
    waiter.signal(signal);
    expect_type(waiter.result(), DAT_INTERRUPTED_CALL);
  }

  /// The handler is installed only once the wait has begun, as a library's may be.
  static void expect_wait_to_go_on(DAT_EVD_HANDLE evd, int signal, int flags) {
    Background waiter(wait_on(evd));
    waiter.await_sleep();
    handle(signal, flags);
    const int before = handled;
    waiter.signal(signal);
    eventually([before] { return handled != before; });
    waiter.await_sleep();
    must(post_software_event(evd));
    expect_code(waiter.result(), DAT_SUCCESS);
  }

  DAT_EVD_HANDLE completions = server_side.evd(DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
  DAT_EVD_HANDLE other_events = server_side.evd(DAT_EVD_CONNECTION_FLAG | DAT_EVD_SOFTWARE_FLAG);
};

TEST_F(Signals, OfAProfilerNeverEndAWait) {
  for (DAT_EVD_HANDLE evd : {completions, other_events}) {
    for (const int signal : {SIGPROF, SIGVTALRM}) expect_wait_to_go_on(evd, signal, 0);
  }
}

TEST_F(Signals, WithRestartEndOnlyAWaitForCompletions) {
  expect_wait_to_go_on(other_events, SIGUSR2, SA_RESTART);
  expect_wait_to_end(completions, SIGUSR2);
}

TEST_F(Signals, WithoutRestartEndEveryWait) {
  handle(SIGUSR1, 0);
  expect_wait_to_end(completions, SIGUSR1);
  expect_wait_to_end(other_events, SIGUSR1);
}

TEST_F(Signals, EndAWaitEveryTimeWhileAPeerWrites) {
  connect();
  const Buffer from = client_side.buffer(8);
  const DAT_RMR_TRIPLET target = server_side.buffer(8).remote();
  handle(SIGUSR1, 0);
  for (int round = 0; round < 20; ++round) {
    Background waiter(wait_on(server.recv_evd));
    waiter.await_sleep();
    for (int written = 0; written < 40; ++written) {
      client.write(from, target);
      if (written == round) waiter.signal(SIGUSR1);
      next_success(client.request_evd);
    }
    expect_type(waiter.result(), DAT_INTERRUPTED_CALL);
  }
}

}  // namespace
}  // namespace conformance
