#include "dapl/os/thread.hpp"

#include <link.h>
#include <sched.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <span>

#include "dapl/os/signals.hpp"
#include "dapl/os/timespec.hpp"
#include "dapl/provider/error.hpp"
#include "dat/base/cancel_state.hpp"

namespace dapl {
namespace {

/// The library's own needs are small, but the consumer's log callback runs on any thread.
constexpr std::size_t library_stack = 1 << 20;
/// What "ulimit -s" is on most systems, and so what an upcall or agent has been tested with.
constexpr std::size_t consumer_stack = 8 << 20;

struct Start {
  const char* name;
  std::function<void()> body;
};

void* run(void* argument) {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  pthread_setname_np(pthread_self(), start->name);
  start->body();
  return nullptr;
}

/// The C library takes a thread's thread-local variables out of its stack, and a Fortran program's
/// can be of any size. This is counted once, at load: in the child of a fork, the lock that
/// dl_iterate_phdr takes may belong to a thread that is gone.
const std::size_t thread_local_bytes = []() noexcept {
  std::size_t total = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* sum) {
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_TLS) continue;
          *static_cast<std::size_t*>(sum) += header.p_memsz + header.p_align;
        }
        return 0;
      },
      &total);
  return total;
}();

/// A real-time thread never gives way to one of its own priority, so a consumer that spins on
/// memory would starve the thread that is to fill it. The new thread gets a higher priority, or
/// where that is not allowed, the freedom to run on another processor.
void outrank_real_time_creator(pthread_t thread) noexcept {
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  sched_param rank{};
  if ((policy != SCHED_FIFO && policy != SCHED_RR) || sched_getparam(0, &rank) != 0) return;
  ++rank.sched_priority;
  if (pthread_setschedparam(thread, policy, &rank) == 0) return;
  cpu_set_t everywhere;
  std::memset(&everywhere, 0xff, sizeof everywhere);
  pthread_setaffinity_np(thread, sizeof everywhere, &everywhere);
}

}  // namespace

Thread::Thread(const char* name, Runs runs, std::function<void()> body) {
  auto start = std::make_unique<Start>(Start{name, std::move(body)});
  const std::size_t stack =
      (runs == Runs::consumer_code ? consumer_stack : library_stack) + thread_local_bytes;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack);
  pthread_t id{};
  const SignalsBlocked inherited_by_the_thread;
  const int failure = pthread_create(&id, &attributes, run, start.get());
  pthread_attr_destroy(&attributes);
  if (failure != 0) {
    throw Error(dat::no_resources(DAT_RESOURCE_DEVICE),
                R"(cannot start a thread with a stack of %zu KiB: %s; check "ulimit -u" and )"
                R"("ulimit -v")",
                stack / 1024, strerrordesc_np(failure));
  }
  static_cast<void>(start.release());
  id_ = id;
  outrank_real_time_creator(id);
}

void Thread::join() noexcept {
  if (!id_) return;
  const dat::CancelState no_cancel;
  pthread_join(*std::exchange(id_, std::nullopt), nullptr);
}

bool Thread::join_until(std::chrono::steady_clock::time_point deadline) noexcept {
  const dat::CancelState no_cancel;
  const timespec until = to_timespec(deadline.time_since_epoch());
  if (id_ && pthread_clockjoin_np(*id_, nullptr, CLOCK_MONOTONIC, &until) != 0) return false;
  id_.reset();
  return true;
}

void Thread::cancel() noexcept {
  if (id_) pthread_cancel(*id_);
}

void Thread::detach() noexcept {
  if (id_) pthread_detach(*std::exchange(id_, std::nullopt));
}

}  // namespace dapl
