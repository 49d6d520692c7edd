#include "kdapltest/interruption.hpp"

#include <pthread.h>
#include <unistd.h>

#include <csignal>

namespace kdapltest {

Interruption::Interruption() {
  // A server must outlive the reader of its log.
  (void)std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  listener_ = std::thread([this, signals] {
    for (int signal = 0; sigwait(&signals, &signal) == 0 && !closing_;) {
      if (signal_.exchange(signal) != 0) end_process();
      stop_.request_stop();
    }
  });
}

Interruption::~Interruption() {
  closing_ = true;
  pthread_kill(listener_.native_handle(), SIGINT);
  listener_.join();
}

void Interruption::end_process() const {
  const int number = signal_;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  (void)std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  (void)std::raise(number);
  // The first process of a container is not ended by its own signal.
  _exit(128 + number);
}

}  // namespace kdapltest
