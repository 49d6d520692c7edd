// The other end of an established connection: its doorbell and its memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "dapl/os/checkers.hpp"
#include "providers/shm/layout.hpp"
#include "providers/shm/socket.hpp"

namespace dapl::shm {

enum class Copied : std::uint8_t {
  all,
  forbidden,  // by seccomp, Yama or the like
  shut_out,   // for a moment, or because the peer is ending the connection or has died
  bad_address,
};

/// An end copies to or from the other's memory only while it holds its Claim, and takes that only
/// while the other's gate is open. The owner of the memory shuts the gate and then waits for the
/// claim to clear, however long that takes. The kernel clears it as the last step of the copy, so a
/// process that is stopped as the system call returns keeps nobody waiting.
class Peer {
 public:
  /// `pid` is 0 if the peer's memory is out of reach.
  Peer(const Socket& socket, pid_t pid, EndControl& ours, EndControl& theirs) noexcept;

  /// Call after publishing something. With the fence in listen_for(), either the peer's last look
  /// finds the news, or this finds the peer's wish.
  void notify(Wake reason) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((theirs_.notices.wake.load(std::memory_order_relaxed) & reason) != 0) [[unlikely]] {
      ring();
    }
  }

  /// Asks for one doorbell. Look at everything once more afterwards.
  void listen_for(std::uint32_t reasons) noexcept {
    ours_.notices.wake.store(reasons, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  void stop_listening() noexcept { ours_.notices.wake.store(0, std::memory_order_relaxed); }

  /// Only the first counts.
  void say_farewell(Farewell farewell) noexcept;
  Farewell farewell() const noexcept {
    return theirs_.notices.farewell.load(std::memory_order_acquire);
  }

  bool takes_loans() const noexcept { return pid_ != 0 && !set(theirs_.notices.refuses_loans); }
  bool pushes() const noexcept { return may_be_written_ && !set(theirs_.notices.refuses_pushes); }
  bool lets_us_pull() const noexcept { return !set(ours_.notices.refuses_loans); }

  Copied pull(std::span<std::byte> to, std::uint64_t from) noexcept;
  Copied push(std::uint64_t to, std::span<std::byte> from) noexcept;

  // The peer's access to this process.
  void suspend() noexcept;
  void resume() noexcept;
  void revoke() noexcept { theirs_.claim.gate.store(Gate::revoked); }
  bool copying() const noexcept { return theirs_.claim.held.load() != 0 && !socket_.peer_closed(); }

  /// The doorbell makes the peer look, so that no poll has to.
  void announce(Closing closing) noexcept;
  Closing closing() const noexcept { return theirs_.notices.closing.load(); }

 private:
  static bool set(const Word& flag) noexcept { return flag.load(std::memory_order_relaxed) != 0; }

  void ring() noexcept;
  Copied copy(long call, Word& refusal, std::span<std::byte> local, std::uint64_t remote) noexcept;

  const Socket& socket_;
  pid_t pid_;
  /// Memcheck would take bytes that the peer wrote here for uninitialised.
  bool may_be_written_ = pid_ != 0 && !checkers::memcheck();
  EndControl& ours_;
  EndControl& theirs_;
};

}  // namespace dapl::shm
