#include "providers/shm/channel.hpp"

#include <cstdio>

namespace dapl::shm {
namespace {

struct End {
  End(Shared& shared, Side side) noexcept
      : control(shared.control[static_cast<std::size_t>(side)]),
        storage(shared.storage[static_cast<std::size_t>(side)]) {}

  Fifo requests() const noexcept { return {control.requests, storage.requests}; }
  Fifo responses() const noexcept { return {control.responses, storage.responses}; }

  EndControl& control;
  EndStorage& storage;
};

End ours(const Channel::Setup& setup) noexcept { return {setup.shared, setup.side}; }

End theirs(const Channel::Setup& setup) noexcept {
  return {setup.shared, setup.side == Side::connector ? Side::acceptor : Side::connector};
}

const char* cause_of(CloseReason reason) noexcept {
  switch (reason) {
    case CloseReason::orderly: return "the peer disconnected";
    case CloseReason::none: return "the peer's process died";
    case CloseReason::denied_access:
      return "the peer refused a key: it is stale, or lacks the range, the right or the PZ";
    case CloseReason::could_not_respond:
      return "the peer could not carry out a request: its receive was too short or its memory "
             "gone, "
             "it allows no RDMA reads, or an atomic was unaligned";
    case CloseReason::failed: break;
  }
  return "the connection failed at the peer's end";
}

}  // namespace

Channel::Channel(PollState& poll_state, ChannelId id, const Setup& setup) noexcept
    : Scheduled(poll_state, id),
      pacer_(!setup.same_process),
      context_{Phase::open, setup.host, setup.keys,
               Peer(*this, setup.socket, setup.peer, setup.peers_ready_set, ours(setup).control,
                    theirs(setup).control)},
      responder_(context_, theirs(setup).requests(), ours(setup).responses(), setup.identity,
                 setup.serves_reads),
      requester_(context_, ours(setup).requests(), theirs(setup).responses()) {}

[[gnu::noinline]] bool Channel::put_off_look() noexcept {
  // A delay would hold up the other channels, or a thread that is on its way to sleep.
  const bool may_wait = !poll_state().armed && poll_state().polled_count == 1;
  if (pacer_.due() == Pacer::Due::batch) {
    const Turns delay = pacer_.await_batch();
    if (may_wait) spin_for(delay);
    return false;
  }
  responder_.end_stream();
  const Turns delay = pacer_.await_answer();
  if (delay == 0 || !may_wait) return false;

  // Late in the delay the peer has read this end's last message, and has yet to look for the next.
  spin_for(delay - delay / 4);
  requester_.expect_post();
  if (!requester_.idle()) responder_.expect_acks();
  spin_for(delay / 4);
  // The peer acknowledges a write before it answers it.
  const bool moved = !requester_.idle() && requester_.progress();
  responder_.expect_request();
  return moved;
}

bool Channel::park() noexcept {
  const Responder::Wait wait = responder_.waits_for();
  std::uint32_t reasons = 0;
  if (wait == Responder::Wait::nothing) reasons |= on_request;
  if (wait == Responder::Wait::peer || !requester_.idle() || disconnect_ != Disconnect::none) {
    reasons |= on_progress;
  }
  // The peer accesses memory directly only once it knows that its sends have been taken.
  responder_.acknowledge();
  context_.peer.listen_for(reasons);
  return !progress() && responder_.waits_for() == wait;
}

void Channel::begin_disconnect() noexcept {
  disconnect_ = Disconnect::begun;
  if (context_.phase == Phase::open) context_.phase = Phase::closing;
}

void Channel::deliver_arrived() noexcept {
  responder_.deliver_arrived();
  requester_.collect();
}

void Channel::doorbell_rang() noexcept {
  if (context_.phase == Phase::open && context_.peer.closing() != Closing::no) {
    context_.phase = Phase::closing;
  }
}

void Channel::withdraw() noexcept {
  if (transfers()) context_.phase = Phase::withdrawn;
  requester_.abandon_zero_copies();
  responder_.abandon_zero_copies();
  context_.peer.revoke();
}

void Channel::peer_closed() noexcept {
  if (!context_.closed()) context_.phase = Phase::peer_gone;
}

bool Channel::progress_while_closing() noexcept {
  const bool moved = transfer();
  responder_.acknowledge();
  if (disconnect_ == Disconnect::none || context_.closed()) return moved;

  if (context_.peer.closing() == Closing::without_receives ||
      (disconnect_ == Disconnect::drained && requester_.all_taken())) {
    deliver_arrived();
    context_.end(Outcome::disconnected, "this end disconnected", CloseReason::orderly);
    return true;
  }
  context_.peer.announce(lacks_receive() ? Closing::without_receives : Closing::yes);
  return moved;
}

bool Channel::progress_towards_end() noexcept {
  if (context_.closed()) return false;
  if (context_.phase == Phase::closing) return progress_while_closing();
  requester_.collect();
  const bool served = !context_.closed() && responder_.poll() && responder_.serve();
  if (context_.phase == Phase::withdrawn) {
    // Those two have failed the operation concerned, if it was the oldest of its queue.
    requester_.check_oldest();
    if (!context_.closed())
      context_.fail("an LMR or RMR was freed while the peer was copying its memory");
    return true;
  }
  // A consumer that is disconnecting gives up the messages that it has no receive for.
  if (served ||
      (lacks_receive() && disconnect_ == Disconnect::none && responder_.completed_sends() != 0)) {
    return served;
  }
  give_up();
  return true;
}

void Channel::give_up() noexcept {
  if (context_.closed()) return;
  const CloseReason reason = context_.peer.close_reason();
  const std::uint32_t lost = disconnect_ == Disconnect::none ? responder_.completed_sends() : 0;
  if (reason == CloseReason::orderly && lost == 0) {
    return context_.end(Outcome::disconnected, cause_of(reason), CloseReason::orderly);
  }
  std::array<char, 256> cause{};
  std::snprintf(cause.data(), cause.size(),
                lost == 0 ? "%s" : "%s, and %u of its messages found no receive within %g s",
                cause_of(reason), lost, std::chrono::duration<double>(orphan_patience()).count());
  context_.fail(cause.data());
  if (reason == CloseReason::denied_access) requester_.blame(DAT_DTO_ERR_REMOTE_ACCESS);
  if (reason == CloseReason::could_not_respond) requester_.blame(DAT_DTO_ERR_REMOTE_RESPONDER);
}

Clock::duration Channel::orphan_patience() const noexcept {
  // The connection of a peer that failed ends as broken anyway, and that news should not wait.
  constexpr std::chrono::milliseconds after_failure{250};
  return context_.peer.close_reason() == CloseReason::orderly ? orphan_timeout : after_failure;
}

}  // namespace dapl::shm
