#include "providers/shm/channel.hpp"

#include <cstdio>

namespace dapl::shm {
namespace {

struct End {
  End(Shared& shared, Side side) noexcept
      : control(shared.control[static_cast<std::size_t>(side)]),
        storage(shared.storage[static_cast<std::size_t>(side)]) {}

  Lane requests() const noexcept { return {control.requests, storage.requests}; }
  Lane responses() const noexcept { return {control.responses, storage.responses}; }

  EndControl& control;
  EndStorage& storage;
};

End ours(const Channel::Setup& setup) noexcept { return {setup.shared, setup.side}; }

End theirs(const Channel::Setup& setup) noexcept {
  return {setup.shared, setup.side == Side::connector ? Side::acceptor : Side::connector};
}

const char* cause_of(Farewell farewell) noexcept {
  switch (farewell) {
    case Farewell::orderly: return "the peer disconnected";
    case Farewell::none: return "the peer's process died";
    case Farewell::denied_access:
      return "the peer refused a key: it is stale, or lacks the range, the right or the PZ";
    case Farewell::could_not_respond:
      return "the peer could not carry out a request: its receive was too short or its memory "
             "gone, "
             "it allows no RDMA reads, or an atomic was unaligned";
    case Farewell::failed: break;
  }
  return "the connection failed at the peer's end";
}

}  // namespace

Channel::Channel(const Setup& setup) noexcept
    : link_(setup.host, setup.keys,
            Peer(setup.socket, setup.peer, ours(setup).control, theirs(setup).control)),
      responder_(link_, theirs(setup).requests(), ours(setup).responses(), setup.identity,
                 setup.serves_reads),
      requester_(link_, ours(setup).requests(), theirs(setup).responses()) {}

bool Channel::park() noexcept {
  const Responder::Wait wait = responder_.waits_for();
  std::uint32_t reasons = 0;
  if (wait == Responder::Wait::nothing) reasons |= on_request;
  if (wait == Responder::Wait::peer || !requester_.idle() || closing_ != Step::none)
    reasons |= on_progress;
  link_.peer.listen_for(reasons);
  return !progress() && responder_.waits_for() == wait;
}

void Channel::begin_disconnect() noexcept {
  closing_ = Step::begun;
  if (health_ == Health::sound) health_ = Health::closing;
}

void Channel::deliver_arrived() noexcept {
  if (link_.over()) return;
  responder_.deliver_arrived();
  requester_.settle();
}

void Channel::withdraw() noexcept {
  if (link_.over()) return;
  if (health_ <= Health::closing) health_ = Health::withdrawn;
  requester_.abandon_loans();
  responder_.abandon_loans();
  link_.peer.revoke();
}

void Channel::peer_closed() noexcept {
  health_ = Health::peer_closed;
  responder_.peer_gone();
}

bool Channel::progress_while_closing() noexcept {
  const bool moved = transfer();
  responder_.acknowledge();
  if (closing_ == Step::none || link_.over()) return moved;

  if (link_.peer.closing() == Closing::without_receives ||
      (closing_ == Step::drained && requester_.all_taken())) {
    deliver_arrived();
    link_.end(Outcome::disconnected, "this end disconnected", Farewell::orderly);
    return true;
  }
  link_.peer.announce(lacks_receive() ? Closing::without_receives : Closing::yes);
  return moved;
}

bool Channel::wind_up() noexcept {
  if (link_.over()) return false;
  if (health_ == Health::closing) return progress_while_closing();
  requester_.settle();
  const bool served = responder_.poll() && responder_.serve();
  if (health_ == Health::withdrawn) {
    // Those two have failed the operation concerned, if it was the oldest of its queue.
    requester_.check_oldest();
    if (!link_.over()) link_.fail("an LMR or RMR was freed while the peer was copying its memory");
    return true;
  }
  // A consumer that is disconnecting gives up the messages that it has no receive for.
  if (served || (lacks_receive() && closing_ == Step::none && responder_.completed_sends() != 0)) {
    return served;
  }
  give_up();
  return true;
}

void Channel::give_up() noexcept {
  if (link_.over()) return;
  const Farewell farewell = link_.peer.farewell();
  const std::uint32_t lost = closing_ == Step::none ? responder_.completed_sends() : 0;
  if (farewell == Farewell::orderly && lost == 0) {
    return link_.end(Outcome::disconnected, cause_of(farewell), Farewell::orderly);
  }
  std::array<char, 256> cause{};
  std::snprintf(cause.data(), cause.size(),
                lost == 0 ? "%s" : "%s, and %u of its messages found no receive within %g s",
                cause_of(farewell), lost, std::chrono::duration<double>(orphan_patience()).count());
  link_.fail(cause.data());
  if (farewell == Farewell::denied_access) requester_.blame(DAT_DTO_ERR_REMOTE_ACCESS);
  if (farewell == Farewell::could_not_respond) requester_.blame(DAT_DTO_ERR_REMOTE_RESPONDER);
}

Clock::duration Channel::orphan_patience() const noexcept {
  // The connection of a peer that failed ends as broken anyway, and that news should not wait.
  constexpr std::chrono::milliseconds after_failure{250};
  return link_.peer.farewell() == Farewell::orderly ? orphan_timeout : after_failure;
}

}  // namespace dapl::shm
