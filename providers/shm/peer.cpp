#include "providers/shm/peer.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "dat/base/diagnostics.hpp"

namespace dapl::shm {

Peer::Peer(const Socket& socket, pid_t pid, EndControl& ours, EndControl& theirs) noexcept
    : socket_(socket), pid_(pid), ours_(ours), theirs_(theirs) {
  ours_.notices.peer_claim_address.store(reinterpret_cast<std::uintptr_t>(&theirs_.claim));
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
  if (socket_.peer_closed()) return Copied::shut_out;

  Claim& claim = ours_.claim;
  claim.held.store(1);
  if (claim.gate.load() != Gate::open) {
    claim.held.store(0);
    return Copied::shut_out;
  }
  const bool pushing = call == SYS_process_vm_writev;
  const std::uintptr_t claim_there = theirs_.notices.peer_claim_address.load() +
                                     (pushing ? offsetof(Claim, held) : offsetof(Claim, zero));
  void* const claim_here = pushing ? static_cast<void*>(&claim.zero) : &claim.held;
  const std::array here{iovec{local.data(), local.size()}, iovec{claim_here, sizeof claim.held}};
  const std::array there{iovec{reinterpret_cast<void*>(remote), local.size()},
                         iovec{reinterpret_cast<void*>(claim_there), sizeof claim.held}};
  const long copied =
      syscall(call, pid_, here.data(), here.size(), there.data(), there.size(), 0UL);
  const int failure = copied < 0 ? errno : EFAULT;
  claim.held.store(0);

  if (copied >= static_cast<long>(local.size())) return Copied::all;
  // ESRCH is no proof of death: a process whose main thread has exited gives it too.
  if (failure == EFAULT) return Copied::bad_address;
  refusal.store(1, std::memory_order_relaxed);
  dat::log(dat::Topic::connection,
           "shm: cannot copy directly to or from process %d (errno %d); using shared memory", pid_,
           failure);
  return Copied::forbidden;
}

void Peer::suspend() noexcept {
  Gate open = Gate::open;
  theirs_.claim.gate.compare_exchange_strong(open, Gate::suspended);
}

void Peer::resume() noexcept {
  Gate suspended = Gate::suspended;
  if (theirs_.claim.gate.compare_exchange_strong(suspended, Gate::open)) notify(on_progress);
}

void Peer::announce(Closing closing) noexcept {
  if (ours_.notices.closing.exchange(closing) != closing) socket_.ring();
}

}  // namespace dapl::shm
