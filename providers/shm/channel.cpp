#include "providers/shm/channel.hpp"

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
  if (wait == Responder::Wait::peer || !requester_.idle()) reasons |= on_progress;
  link_.peer.listen_for(reasons);
  return !progress() && responder_.waits_for() == wait;
}

bool Channel::withdraw(Clock::duration patience) noexcept {
  if (link_.over()) return true;
  if (health_ == Health::sound) health_ = Health::withdrawn;
  requester_.abandon_loans();
  responder_.abandon_loans();
  return link_.peer.revoke(patience);
}

void Channel::peer_closed() noexcept {
  health_ = Health::peer_closed;
  responder_.peer_gone();
}

bool Channel::wind_up() noexcept {
  if (link_.over()) return false;
  requester_.settle();
  const bool served = responder_.poll() && responder_.serve();
  if (health_ == Health::withdrawn) {
    // Those two have failed the operation concerned, if it was the oldest of its queue.
    requester_.check_oldest();
    if (!link_.over()) link_.fail("an LMR or RMR was freed while the peer was copying its memory");
    return true;
  }
  if (served || lacks_receive()) return served;
  give_up();
  return true;
}

void Channel::give_up() noexcept {
  if (link_.over()) return;
  switch (link_.peer.farewell()) {
    case Farewell::orderly:
      link_.end(Outcome::disconnected, "the peer disconnected", Farewell::orderly);
      return;
    case Farewell::none: link_.fail("the peer's process died"); return;
    case Farewell::denied_access:
      link_.fail("the peer refused a key: it is stale, or lacks the range, the right or the PZ");
      requester_.blame(DAT_DTO_ERR_REMOTE_ACCESS);
      return;
    case Farewell::could_not_respond:
      link_.fail(
          "the peer could not carry out a request: its receive was too short or its memory gone, "
          "it allows no RDMA reads, or an atomic was unaligned");
      requester_.blame(DAT_DTO_ERR_REMOTE_RESPONDER);
      return;
    case Farewell::failed: break;
  }
  link_.fail("the connection failed at the peer's end");
}

}  // namespace dapl::shm
