#include "providers/shm/peer.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "dat/base/diagnostics.hpp"

namespace dapl::shm {
namespace {

using namespace std::chrono_literals;

/// The letter that /proc gives for the state of a thread, or 0.
char thread_state(pid_t process, const char* thread) noexcept {
  std::array<char, 320> text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/task/%s/stat", process, thread);
  std::FILE* file = std::fopen(text.data(), "rce");  // "c": no cancellation point
  if (file == nullptr) return 0;
  text[std::fread(text.data(), 1, text.size() - 1, file)] = 0;
  std::fclose(file);
  const char* name_end = std::strrchr(text.data(), ')');
  return name_end != nullptr && name_end[1] == ' ' ? name_end[2] : '\0';
}

bool proc_shows_this_pid_namespace() noexcept {
  std::array<char, 16> self{};
  return readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
         std::strtol(self.data(), nullptr, 10) == getpid();
}

/// A thread inside a cross-process copy runs or sleeps uninterruptibly: signals and debuggers stop
/// it only outside. False if in doubt.
bool surely_not_copying(pid_t process) noexcept {
  if (!proc_shows_this_pid_namespace()) return false;
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task", process);
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir(path.data()), closedir);
  if (!threads) return false;
  while (const dirent* thread = readdir(threads.get())) {
    if (thread->d_name[0] == '.') continue;
    const char state = thread_state(process, thread->d_name);
    if (state == 0 || state == 'R' || state == 'D') return false;
  }
  return true;
}

}  // namespace

Peer::Peer(const Socket& socket, pid_t pid, EndControl& ours, EndControl& theirs) noexcept
    : socket_(socket), pid_(pid), ours_(ours), theirs_(theirs) {
  if (pid_ != 0) return;
  ours_.notices.refuses_loans.store(1, std::memory_order_relaxed);
  ours_.notices.refuses_pushes.store(1, std::memory_order_relaxed);
}

void Peer::ring() noexcept {
  if (theirs_.notices.wake.exchange(0, std::memory_order_relaxed) != 0) socket_.ring();
}

void Peer::say_farewell(Farewell farewell) noexcept {
  Farewell unsaid = Farewell::none;
  ours_.notices.farewell.compare_exchange_strong(unsaid, farewell);
}

Copied Peer::pull(std::span<std::byte> to, std::uint64_t from) noexcept {
  return copy(SYS_process_vm_readv, ours_.notices.refuses_loans, to, from);
}

Copied Peer::push(std::uint64_t to, std::span<std::byte> from) noexcept {
  return copy(SYS_process_vm_writev, ours_.notices.refuses_pushes, from, to);
}

Copied Peer::copy(long call, Word& refusal, std::span<std::byte> local,
                  std::uint64_t remote) noexcept {
  if (pid_ == 0 || set(refusal)) return Copied::forbidden;
  // The call names a bare pid. While the socket is open, that is still the peer and still the same
  // program: this tells what a pidfd would, notices an exec too, and costs no descriptor.
  if (socket_.peer_closed()) return Copied::revoked;

  Claim& claim = ours_.claim;
  claim.base.store(static_cast<std::uintptr_t>(remote), std::memory_order_relaxed);
  claim.length.store(local.size(), std::memory_order_relaxed);
  claim.held.store(1);
  const iovec vector{local.data(), local.size()};
  const long copied =
      claim.revoked.load() != 0 ? 0 : syscall(call, pid_, &vector, 1UL, &claim.base, 1UL, 0UL);
  const int failure = copied < 0 ? errno : EFAULT;
  claim.held.store(0);

  // A revoker that ran out of patience has let its memory go while the copy ran.
  if (claim.revoked.load() != 0 || failure == ESRCH) return Copied::revoked;
  if (copied == static_cast<long>(local.size())) return Copied::all;
  if (failure == EFAULT) return Copied::bad_address;
  refusal.store(1, std::memory_order_relaxed);
  dat::log(dat::Topic::connection,
           "shm: cannot copy directly to or from process %d (errno %d); using shared memory", pid_,
           failure);
  return Copied::forbidden;
}

bool Peer::revoke(Clock::duration patience) noexcept {
  Claim& claim = theirs_.claim;
  claim.revoked.store(1);
  claim.length.store(0);
  if (claim.held.load() == 0) return true;

  const Deadline start = Clock::now();
  while (claim.held.load() != 0) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < 1ms) {
      sched_yield();
      continue;
    }
    if (socket_.peer_closed() || surely_not_copying(pid_)) break;
    if (waited > patience) return false;
    timespec pause{.tv_nsec = std::chrono::nanoseconds(1ms).count()};
    syscall(SYS_ppoll, nullptr, 0, &pause, nullptr, 0);
  }
  return true;
}

}  // namespace dapl::shm
