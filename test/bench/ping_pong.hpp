#pragma once

#include "test/bench/adapter.hpp"

namespace dapple::bench {

/// The two buffers of a ping-pong. Every message is stamped and checked. Unless each byte is
/// touched each time, the bytes between the stamps are compared once the timing is over.
template <Touch touch = Touch::stamps>
class Rally {
 public:
  Rally(Pair& pair, std::size_t size)
      : out(pair.allocate(size)), in(pair.allocate(size)), rank_(pair.team.rank()) {
    fill_pattern(interior(out.bytes), rank_);
  }
  Rally(const Rally&) = delete;
  Rally& operator=(const Rally&) = delete;
  ~Rally() {
    if (touch == Touch::stamps) check_pattern(interior(in.bytes), 1 - rank_);
  }

  const DAT_LMR_TRIPLET& next_to_send() {
    write_message<touch>(out.bytes, ++sent_);
    return out.whole;
  }
  [[nodiscard]] std::uint64_t expected() const { return received_ + 1; }
  void check_received() { read_message<touch>(in.bytes, ++received_); }

  const Buffer& out;
  const Buffer& in;

 private:
  int rank_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
};

/// Makes `count` round trips of sends on a connected endpoint, and leaves nothing posted.
template <Touch touch>
void send_round_trips(Pair& pair, const Endpoint& endpoint, Rally<touch>& rally,
                      std::size_t count) {
  constexpr std::uint64_t receive_cookie = 1;  // OpenFabrics uDAPL leaves `operation` unset.
  std::size_t unposted = count;
  std::size_t sends = 0;
  const auto replenish = [&] {
    if (unposted == 0) return;
    --unposted;
    endpoint.post_recv(rally.in.whole, receive_cookie);
  };
  const auto send = [&] {
    endpoint.post_send(rally.next_to_send());
    ++sends;
  };
  // Also waits for the last send to complete, since the next one is about to stamp its buffer.
  const auto receive = [&] {
    for (bool arrived = false; !arrived || sends > 0;) {
      const Completion completion = pair.adapter.next_completion();
      if (completion.number() == receive_cookie) {
        require(completion.transfered_length == rally.in.bytes.size(),
                "a message has the wrong length");
        arrived = true;
      } else {
        --sends;
      }
    }
    rally.check_received();
  };

  // With a spare receive posted, replacing one happens while the message is in flight.
  replenish();
  if (!pair.team.leads()) replenish();
  for (std::size_t trip = 0; trip < count; ++trip) {
    if (!pair.team.leads()) receive();
    send();
    replenish();
    if (pair.team.leads()) receive();
  }
  if (sends > 0) pair.adapter.next_completion();
}

/// Seconds for half a round trip on the pair's own endpoint.
inline double time_sends(Pair& pair, Rally<>& rally, double seconds) {
  const auto work = [&](std::size_t count) { send_round_trips(pair, pair.endpoint, rally, count); };
  return pair.team.time_for(seconds, work) / 2;
}

}  // namespace dapple::bench
