#include "test/faults/injector.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string_view>
#include <thread>
#include <vector>

#include "test/support/codes.hpp"
#include "test/support/descriptor.hpp"

namespace faults {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

std::atomic<bool> armed, injected;
std::atomic<Fault> armed_fault;
std::atomic<long> steps_left, failed_call, allocations;

bool strikes(bool is_system_call) {
  if (!armed || is_system_call != (armed_fault == Fault::system_call)) return false;
  const long left = steps_left--;
  if (left > 0 || (left < 0 && armed_fault != Fault::all_allocations)) return false;
  injected = true;
  return true;
}

void* allocate(std::size_t size, std::align_val_t alignment) noexcept {
  void* block = nullptr;
  if (strikes(false) || posix_memalign(&block, static_cast<std::size_t>(alignment), size) != 0) {
    return nullptr;
  }
  ++allocations;
  return block;
}

void release(void* block) noexcept {
  if (block != nullptr) --allocations;
  std::free(block);
}

/// Calls that take no resource, and so cannot fail when they are made correctly. All others can.
constexpr auto infallible = std::to_array<std::uint32_t>({
    SYS_close,
    SYS_munmap,
    SYS_brk,
    SYS_futex,
    SYS_exit,
    SYS_exit_group,
    SYS_restart_syscall,
    SYS_rt_sigprocmask,
    SYS_rt_sigaction,
    SYS_rt_sigreturn,
    SYS_sigaltstack,
    SYS_rseq,
    SYS_set_robust_list,
    SYS_getpid,
    SYS_gettid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_prlimit64,
    SYS_sched_yield,
    SYS_sched_getaffinity,
    SYS_clock_gettime,
    SYS_clock_nanosleep,
    SYS_nanosleep,
    SYS_timerfd_settime,
    SYS_shutdown,
    SYS_msync,
    SYS_epoll_pwait,
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
#endif
});

bool is_counter(std::uint64_t descriptor) {
  std::array<char, 64> path{};
  std::array<char, 64> target{};
  std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", static_cast<int>(descriptor));
  if (readlink(path.data(), target.data(), target.size() - 1) < 0) return false;
  const std::string_view kind(target.data());
  return kind == "anon_inode:[eventfd]" || kind == "anon_inode:[timerfd]";
}

/// The error that a call gets when the machine is short of something; 0 to spare it.
int error_for(const seccomp_data& call) {
  switch (call.nr) {
    case SYS_socket:
    case SYS_socketpair:
    case SYS_accept4:
    case SYS_openat:
    case SYS_eventfd2:
    case SYS_epoll_create1:
    case SYS_timerfd_create:
    case SYS_memfd_create:
    case SYS_pidfd_open: return EMFILE;
    case SYS_fcntl:
      return call.args[1] == F_GET_SEALS || call.args[1] == F_GETFL || call.args[1] == F_GETFD
                 ? 0
                 : ENOMEM;
    case SYS_clone:
    case SYS_clone3: return EAGAIN;
    case SYS_epoll_ctl: return call.args[1] == EPOLL_CTL_ADD ? ENOSPC : 0;
    case SYS_read:
    case SYS_write: return call.args[0] <= STDERR_FILENO || is_counter(call.args[0]) ? 0 : ENOMEM;
    // A sanitizer dies if it is refused memory of its own.
    case SYS_mmap: return sanitized && (call.args[3] & MAP_ANONYMOUS) != 0 ? 0 : ENOMEM;
    case SYS_mprotect:
    case SYS_madvise: return sanitized ? 0 : ENOMEM;
    default: return ENOMEM;
  }
}

int install_filter() {
  std::vector<sock_filter> filter{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
  for (const std::uint32_t number : infallible) {
    filter.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, number});
    filter.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  }
  filter.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF});
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  support::must_syscall(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  return static_cast<int>(support::must_syscall(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program),
      "seccomp"));
}

/// Rules on each call, until the last thread with the filter has gone. It must take no lock that
/// such a thread could hold, so it does not allocate.
void supervise(int listener) {
  for (;;) {
    pollfd ready{.fd = listener, .events = POLLIN};
    if (poll(&ready, 1, -1) > 0 && (ready.revents & POLLIN) == 0) return;
    seccomp_notif call{};
    if (syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    seccomp_notif_resp verdict{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (const int error = armed ? error_for(call.data) : 0; error != 0 && strikes(true)) {
      failed_call = call.data.nr;
      verdict = {.id = call.id, .error = -error};
    }
    syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
  }
}

}  // namespace

void with_injection(const std::function<void()>& body) {
  constexpr int pending = -2;
  std::atomic<int> listener = pending;
  std::exception_ptr failure;
  std::thread subject([&] {
    try {
      listener = install_filter();
      body();
    } catch (...) {
      failure = std::current_exception();
      if (listener == pending) listener = -1;
    }
  });
  while (listener == pending) std::this_thread::yield();
  const support::Descriptor owner(listener);
  if (owner.get() >= 0) supervise(owner.get());
  subject.join();
  if (failure) std::rethrow_exception(failure);
}

Injection::Injection(Fault fault, long step) {
  armed_fault = fault;
  steps_left = step;
  injected = false;
  armed = true;
}

Injection::~Injection() { armed = false; }

bool fault_was_injected() { return injected; }

std::string describe_last_fault() {
  if (armed_fault == Fault::system_call) return "system call " + std::to_string(failed_call);
  return armed_fault == Fault::allocation ? "one allocation" : "every allocation";
}

long live_allocations() { return allocations; }

}  // namespace faults

// A sanitizer replaces each form separately, so all of them are replaced here.
using std::align_val_t;
using std::nothrow_t;
using std::size_t;
constexpr align_val_t plain{alignof(std::max_align_t)};

void* operator new(size_t size, align_val_t alignment) {
  if (void* block = faults::allocate(size, alignment)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t size) { return operator new(size, plain); }
void* operator new[](size_t size) { return operator new(size, plain); }
void* operator new[](size_t size, align_val_t alignment) { return operator new(size, alignment); }
void* operator new(size_t size, const nothrow_t&) noexcept { return faults::allocate(size, plain); }
void* operator new[](size_t size, const nothrow_t&) noexcept {
  return faults::allocate(size, plain);
}
void* operator new(size_t size, align_val_t alignment, const nothrow_t&) noexcept {
  return faults::allocate(size, alignment);
}
void* operator new[](size_t size, align_val_t alignment, const nothrow_t&) noexcept {
  return faults::allocate(size, alignment);
}
void operator delete(void* block) noexcept { faults::release(block); }
void operator delete[](void* block) noexcept { faults::release(block); }
void operator delete(void* block, size_t) noexcept { faults::release(block); }
void operator delete[](void* block, size_t) noexcept { faults::release(block); }
void operator delete(void* block, align_val_t) noexcept { faults::release(block); }
void operator delete[](void* block, align_val_t) noexcept { faults::release(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { faults::release(block); }
void operator delete[](void* block, size_t, align_val_t) noexcept { faults::release(block); }
