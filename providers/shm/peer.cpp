#include "providers/shm/peer.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "dapl/os/checkers.hpp"
#include "dat/base/diagnostics.hpp"

namespace dapl::shm {

// Memcheck would take the bytes of a peer's push for uninitialised, and object to any that really
// are in a push of this end's.
Peer::Peer(Scheduled& channel, const Socket& socket, pid_t pid, ReadySet& ready_set,
           EndControl& ours, EndControl& theirs) noexcept
    : theirs_(theirs),
      ours_(ours),
      channel_(channel),
      socket_(socket),
      ready_set_(ready_set),
      pid_(pid),
      may_be_written_(pid != 0 && !checkers::memcheck()) {
  ours_.status.ready_index = channel.id().index;
  ours_.status.peer_claim_address = reinterpret_cast<std::uintptr_t>(&theirs_.claim);
  ours_.status.refuses_pulls = pid == 0 ? 1 : 0;
  ours_.status.refuses_pushes = may_be_written_ ? 0 : 1;
}

void Peer::wake() noexcept {
  if (theirs_.status.wake.exchange(0) == 0) return;
  ready_set_.mark(theirs_.status.ready_index.load(std::memory_order_relaxed));
  if (ready_set_.asleep()) socket_.ring();
}

void Peer::set_close_reason(CloseReason reason) noexcept {
  CloseReason unset = CloseReason::none;
  ours_.status.close_reason.compare_exchange_strong(unset, reason);
}

void Peer::announce(Closing closing) noexcept {
  if (ours_.status.closing.exchange(closing) != closing) socket_.ring();
}

Copied Peer::copy(Copy::Direction direction, std::span<std::byte> here,
                  std::uint64_t there) noexcept {
  const iovec local{here.data(), here.size()};
  const iovec remote{reinterpret_cast<void*>(there), here.size()};
  return copy({direction, {&local, 1}, {&remote, 1}});
}

Copied Peer::copy(const Copy& copy) noexcept {
  const bool pushing = copy.direction == Copy::Direction::push;
  Word& refusal = pushing ? ours_.status.refuses_pushes : ours_.status.refuses_pulls;
  if (pid_ == 0 || is_set(refusal)) return Copied::forbidden;
  // The call names a bare pid. While the socket is open, that is still the peer and still the same
  // program: this tells what a pidfd would, notices an exec too, and costs no descriptor.
  if (socket_.peer_closed()) return Copied::shut_out;

  Claim& claim = ours_.claim;
  std::array<iovec, Copy::max_pieces + 1> here{};
  std::array<iovec, Copy::max_pieces + 1> there{};
  const std::uintptr_t claim_there = theirs_.status.peer_claim_address.load() +
                                     (pushing ? offsetof(Claim, held) : offsetof(Claim, zero));
  *std::ranges::copy(copy.here, here.begin()).out = {
      pushing ? static_cast<void*>(&claim.zero) : &claim.held, sizeof claim.held};
  *std::ranges::copy(copy.there, there.begin()).out = {reinterpret_cast<void*>(claim_there),
                                                       sizeof claim.held};
  std::size_t size = 0;
  for (const iovec& piece : copy.here) size += piece.iov_len;

  claim.held.store(1);
  if (claim.gate.load() != Gate::open || (copy.grant != nullptr && copy.grant->tag != copy.tag)) {
    claim.held.store(0);
    return Copied::shut_out;
  }
  const long copied =
      syscall(pushing ? SYS_process_vm_writev : SYS_process_vm_readv, pid_, here.data(),
              copy.here.size() + 1, there.data(), copy.there.size() + 1, 0UL);
  const int failure = copied < 0 ? errno : EFAULT;
  claim.held.store(0, std::memory_order_release);
  channel_.poll_state().copied += size;

  if (copied >= static_cast<long>(size)) return Copied::all;
  if (failure == EFAULT) return Copied::bad_address;
  // ESRCH is no proof of death: a process whose main thread has exited gives it too.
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

}  // namespace dapl::shm
