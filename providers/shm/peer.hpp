// The other end of an established connection: how to wake it, and its memory.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "providers/shm/ready_set.hpp"
#include "providers/shm/scheduled.hpp"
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
  /// One call of process_vm_readv or process_vm_writev. The kernel copies the pieces in order.
  struct Copy {
    static constexpr std::size_t max_pieces = 3;
    enum class Direction : std::uint8_t { pull, push };

    Direction direction;
    std::span<const iovec> here, there;
    /// Unless null, the copy is made only if this grant still has `tag`.
    const Grant* grant = nullptr;
    std::uint64_t tag = 0;
  };

  /// `pid` is 0 if the peer's memory is out of reach.
  Peer(Scheduled& channel, const Socket& socket, pid_t pid, ReadySet& ready_set, EndControl& ours,
       EndControl& theirs) noexcept;

  Scheduled& channel() const noexcept { return channel_; }
  EndControl& ours() const noexcept { return ours_; }
  EndControl& theirs() const noexcept { return theirs_; }

  // Waking

  /// Call after publishing something. With the fence in listen_for(), either the peer's last look
  /// finds the news, or this finds that it wants to be woken.
  [[gnu::always_inline]] void notify(Wake reason) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((theirs_.status.wake.load(std::memory_order_relaxed) & reason) != 0) [[unlikely]] {
      wake();
    }
  }
  /// Asks to be woken once. Look at everything once more afterwards.
  void listen_for(std::uint32_t reasons) noexcept {
    ours_.status.wake.store(reasons, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  void stop_listening() noexcept {
    // A store would take the line from the peer, which mostly has cleared the word itself.
    if (is_set(ours_.status.wake)) ours_.status.wake.store(0, std::memory_order_relaxed);
  }
  /// Whether no thread of the peer is polling.
  bool asleep() const noexcept { return is_set(theirs_.status.wake) && ready_set_.asleep(); }

  // Ending

  /// Only the first counts.
  void set_close_reason(CloseReason reason) noexcept;
  CloseReason close_reason() const noexcept { return theirs_.status.close_reason.load(); }
  /// The doorbell makes the peer look, so that no poll has to.
  void announce(Closing closing) noexcept;
  Closing closing() const noexcept { return theirs_.status.closing.load(); }

  // Copying

  bool pulls() const noexcept { return pid_ != 0 && !is_set(theirs_.status.refuses_pulls); }
  bool pushes() const noexcept { return may_be_written_ && !is_set(theirs_.status.refuses_pushes); }
  bool may_pull() const noexcept { return !is_set(ours_.status.refuses_pulls); }

  Copied copy(const Copy& copy) noexcept;
  Copied copy(Copy::Direction direction, std::span<std::byte> here, std::uint64_t there) noexcept;

  // The peer's access to this process

  void suspend() noexcept;
  void resume() noexcept;
  void revoke() noexcept { theirs_.claim.gate.store(Gate::revoked); }
  bool copying() const noexcept { return theirs_.claim.held.load() != 0 && !socket_.peer_closed(); }

 private:
  static bool is_set(const Word& flag) noexcept {
    return flag.load(std::memory_order_relaxed) != 0;
  }

  void wake() noexcept;

  EndControl& theirs_;
  EndControl& ours_;
  Scheduled& channel_;
  const Socket& socket_;
  ReadySet& ready_set_;
  pid_t pid_;
  bool may_be_written_;
};

}  // namespace dapl::shm
