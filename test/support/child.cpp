#include "test/support/child.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace support {
namespace {

[[noreturn]] void run_child(const std::function<void(const Channel&)>& body, const Channel& channel,
                            pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  try {
    body(channel);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "child process: %s\n", failure.what());
    _exit(EXIT_FAILURE);
  }
  // Not _exit: the library's exit handlers, the sanitizers and coverage all act here.
  std::exit(EXIT_SUCCESS);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

void Channel::send_bytes(std::span<const std::byte> bytes, Where where) const {
  must_syscall(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send", where);
}

void Channel::receive_bytes(std::span<std::byte> bytes, Where where) const {
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(patience());
  pollfd readable{.fd = fd(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, static_cast<int>(limit.count()))) == 0) {
    throw Failure("the other process sent nothing in time", where);
  }
  const ssize_t size = recv(fd(), bytes.data(), bytes.size(), MSG_TRUNC);
  if (size <= 0) throw Failure("the other process has gone", where);
  if (static_cast<std::size_t>(size) != bytes.size()) {
    throw Failure("the other process sent a value of another type", where);
  }
}

Child::Child(const std::function<void(const Channel&)>& body) {
  std::array<int, 2> ends{};
  must_syscall(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  channel_ = Channel(Descriptor(ends[0]));
  const Channel far_end{Descriptor(ends[1])};
  const pid_t parent = getpid();
  std::fflush(nullptr);
  pid_ = static_cast<pid_t>(must_syscall(fork(), "fork"));
  if (pid_ == 0) {
    channel_ = Channel();
    run_child(body, far_end, parent);
  }
}

Child::~Child() { kill(); }

int Child::wait(Where where) {
  eventually([this] { return reaped_ = reaped_ || waitpid(pid_, &status_, WNOHANG) == pid_; },
             where);
  return status_;
}

void Child::join(Where where) {
  const int status = wait(where);
  if (WIFSIGNALED(status)) {
    throw Failure("the child died of signal " + std::to_string(WTERMSIG(status)), where);
  }
  if (WEXITSTATUS(status) != EXIT_SUCCESS) {
    throw Failure("the child exited with status " + std::to_string(WEXITSTATUS(status)), where);
  }
}

void Child::kill() {
  if (reaped_) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, &status_, 0));
  reaped_ = true;
}

void Child::stop() const {
  if (reaped_) return;
  ::kill(pid_, SIGSTOP);
  siginfo_t info{};
  TEMP_FAILURE_RETRY(waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT));
}

void Child::resume() const {
  if (!reaped_) ::kill(pid_, SIGCONT);
}

}  // namespace support
