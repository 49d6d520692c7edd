#include "dapl/os/threads.hpp"

#include <poll.h>

#include <system_error>

#include "dapl/provider/error.hpp"

namespace dapl {

SignalsBlocked::SignalsBlocked() noexcept {
  sigset_t all;
  sigfillset(&all);
  // A fault in a blocked state would bypass the consumer's own crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &previous_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

bool SignalsBlocked::let_in() const {
  constexpr timespec no_time{};
  return ppoll(nullptr, 0, &no_time, &previous_) < 0;
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited_by_the_thread;
  try {
    return std::thread([name, run = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      run();
    });
  } catch (const std::system_error& failure) {
    throw Error(dat::no_resources(DAT_RESOURCE_DEVICE),
                R"(cannot start a thread: %s; check "ulimit -u" and "ulimit -v")", failure.what());
  }
}

}  // namespace dapl
