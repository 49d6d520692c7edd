#include "test/support/background.hpp"

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "test/support/events.hpp"
#include "test/support/threads.hpp"

namespace support {

Background::Background(std::function<DAT_RETURN()> call)
    : thread_([this, call = std::move(call)] {
        id_ = gettid();
        try {
          result_ = call();
        } catch (...) {
          thrown_ = std::current_exception();
        }
        done_ = true;
      }) {}

Background::~Background() { thread_.join(); }

void Background::await_sleep(Where where) const {
  // One look could catch the thread waiting for a lock on its way in.
  constexpr int looks = 3;
  int asleep = 0;
  eventually(
      [&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        asleep = id_ != 0 && thread_status(id_).asleep ? asleep + 1 : 0;
        return done_ || asleep == looks;
      },
      where);
  if (done_) throw Failure("the call did not block: it returned " + describe(result_), where);
}

DAT_RETURN Background::result(Where where) {
  eventually([this] { return done(); }, where);
  if (thrown_) std::rethrow_exception(thrown_);
  return result_;
}

void Background::interrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  must_syscall(sigaction(SIGUSR1, &action, nullptr), "sigaction");
  signal(SIGUSR1);
}

void Background::signal(int number) { pthread_kill(thread_.native_handle(), number); }

bool Background::blocks(int signal) const {
  return id_ != 0 && (thread_status(id_).blocked_signals >> (signal - 1) & 1U) != 0;
}

}  // namespace support
