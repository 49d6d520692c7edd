// RDMA without the target's help.
//
// A target that is not polling would have to be woken for a request, which takes far longer than a
// small copy. So when it serves a write or a read in that state, it also publishes the key as a
// Grant. While it sleeps and has finished every earlier request, the initiator then copies by
// itself.
//
// A grant is rewritten only while one of the initiator's requests is unfinished, so never under its
// eyes. It is revoked like a gate: the owner clears the tag and then waits for the claim.
#pragma once

#include "providers/shm/peer.hpp"
#include "providers/soft/keys.hpp"

namespace dapl::shm {

/// For the target, which has just found that the peer may use the key.
void grant(Peer& peer, const soft::Keys& keys, Key key, bool serves_reads) noexcept;
void revoke_grant(Peer& peer, Key key) noexcept;

/// For the initiator: carries out a write or a read of one segment. False if it must go through the
/// FIFO instead, which is also how any error is found.
bool access_directly(Peer& peer, const Work& work) noexcept;

}  // namespace dapl::shm
