// One end of an established connection.
#pragma once

#include "providers/shm/pacer.hpp"
#include "providers/shm/requester.hpp"
#include "providers/shm/responder.hpp"

namespace dapl::shm {

class Channel : public Scheduled {
 public:
  struct Setup {
    ConnectionHost& host;
    soft::Keys& keys;
    soft::Requester identity;
    bool serves_reads;
    const Socket& socket;
    pid_t peer;
    bool same_process;
    Shared& shared;
    ReadySet& peers_ready_set;
    Side side;
  };

  Channel(PollState& poll_state, ChannelId id, const Setup& setup) noexcept;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { context_.close(CloseReason::orderly); }

  Peer& peer() noexcept { return context_.peer; }

  [[gnu::always_inline]] bool send_at_once(Bytes message) noexcept {
    pacer_.note_request();
    return transfers() && requester_.send_at_once(message, context_.peer);
  }
  void post(const Work& work) noexcept {
    pacer_.note_request();
    if (transfers()) requester_.post(work);
  }

  /// Does a bounded amount of work. True if it got anywhere.
  [[gnu::always_inline]] bool progress() noexcept {
    if (context_.phase != Phase::open) [[unlikely]] {
      return progress_towards_end();
    }
    return transfer();
  }

  /// Asks the peer for a wake-up when there is work. False if there was some already.
  bool park() noexcept;
  void unpark() noexcept { context_.peer.stop_listening(); }

  bool lacks_receive() const noexcept { return responder_.waits_for() == Responder::Wait::receive; }
  Obstacle obstacle() const noexcept {
    if (lacks_receive()) return Obstacle::receive;
    return requester_.has_unsent() ? Obstacle::credit : Obstacle::none;
  }
  void receive_available() noexcept { responder_.receive_available(); }

  // Ending. See the calls of the same names in dapl::Connection.

  void begin_disconnect() noexcept;
  void finish_disconnect() noexcept { disconnect_ = Disconnect::drained; }
  void deliver_arrived() noexcept;
  bool quiesce() noexcept {
    context_.close(CloseReason::orderly);
    return !context_.peer.copying();
  }

  /// A doorbell has come, which may announce the peer's graceful disconnect.
  void doorbell_rang() noexcept;
  /// The socket has closed. The connection ends once what the peer sent has been delivered, or at
  /// give_up().
  void peer_closed() noexcept;
  bool peer_gone() const noexcept { return context_.phase == Phase::peer_gone; }
  /// How long the messages of a peer that has gone wait for the next receive.
  Clock::duration orphan_patience() const noexcept;
  void give_up() noexcept;

  /// If this process now exits, that counts as a disconnect.
  void prepare_for_exit() noexcept { context_.peer.set_close_reason(CloseReason::orderly); }

  // The peer's access to the consumer's memory

  /// Whether the peer has been asked to copy to or from memory that passes the test.
  bool exposes(const SegmentTest& test) noexcept {
    return requester_.exposes(test) || responder_.exposes(test);
  }
  /// Takes all such memory back, which breaks the connection at the next progress().
  void withdraw() noexcept;

 private:
  using Phase = Context::Phase;
  /// How far this end's own graceful disconnect has got.
  enum class Disconnect : std::uint8_t { none, begun, drained };

  bool transfers() const noexcept { return context_.phase <= Phase::closing; }

  [[gnu::always_inline]] bool transfer() noexcept {
    requester_.end_stream();
    bool moved = false;
    if (pacer_.due() != Pacer::Due::nothing) {
      moved = put_off_look();
      if (context_.closed()) return true;
    }
    if (responder_.poll()) {
      // A lone message is mostly answered, and the answer's cell can be on its way meanwhile.
      if (!responder_.streaming()) requester_.expect_cell();
      moved |= responder_.serve();
      if (context_.closed()) return true;
      pacer_.note_arrival(responder_.short_sends_served());
      if (pacer_.batching() && responder_.caught_up()) pacer_.note_caught_up();
    } else {
      pacer_.note_miss();
      if (requester_.idle()) requester_.use_idle_moment();
    }
    return (!requester_.idle() && requester_.progress()) || moved;
  }
  /// True if it got anywhere meanwhile.
  bool put_off_look() noexcept;
  bool progress_towards_end() noexcept;
  bool progress_while_closing() noexcept;

  Disconnect disconnect_ = Disconnect::none;
  Pacer pacer_;
  Context context_;
  Responder responder_;
  Requester requester_;
};

}  // namespace dapl::shm
