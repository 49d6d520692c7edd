// One end of an established connection.
#pragma once

#include <boost/intrusive/list_hook.hpp>

#include "providers/shm/requester.hpp"
#include "providers/shm/responder.hpp"

namespace dapl::shm {

class Channel : public boost::intrusive::list_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  struct Setup {
    ConnectionHost& host;
    soft::Keys& keys;
    soft::Requester identity;
    bool serves_reads;
    const Socket& socket;
    pid_t peer;
    Shared& shared;
    Side side;
  };

  explicit Channel(const Setup& setup) noexcept;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { link_.close(Farewell::orderly); }

  void post(const Work& work) noexcept {
    if (health_ <= Health::closing && !link_.over()) [[likely]] {
      requester_.post(work);
      responder_.end_stream();
    }
  }

  /// Does a bounded amount of work. True if it got anywhere.
  [[gnu::always_inline]] bool progress() noexcept {
    if (health_ != Health::sound || link_.over()) [[unlikely]] {
      return wind_up();
    }
    return transfer();
  }

  /// Asks the peer to ring when there is work. False if there was some already.
  bool park() noexcept;
  void unpark() noexcept { link_.peer.stop_listening(); }

  bool lacks_receive() const noexcept { return responder_.waits_for() == Responder::Wait::receive; }
  void receive_available() noexcept { responder_.receive_available(); }

  // See the calls of the same names in dapl::Connection.
  void begin_disconnect() noexcept;
  void finish_disconnect() noexcept { closing_ = Step::drained; }
  void deliver_arrived() noexcept;
  bool quiesce() noexcept {
    link_.close(Farewell::orderly);
    return !link_.peer.copying();
  }

  /// A doorbell has come, which may announce the peer's graceful disconnect.
  void doorbell_rang() noexcept {
    if (health_ == Health::sound && link_.peer.closing() != Closing::no) health_ = Health::closing;
  }
  /// The socket has closed. The connection ends once what the peer sent has been delivered, or at
  /// give_up().
  void peer_closed() noexcept;
  bool peer_gone() const noexcept { return health_ == Health::peer_closed; }
  /// How long the messages of a peer that has gone wait for the next receive.
  Clock::duration orphan_patience() const noexcept;
  void give_up() noexcept;

  /// If this process now exits, that counts as a disconnect.
  void prepare_for_exit() noexcept { link_.peer.say_farewell(Farewell::orderly); }

  /// Whether the peer may copy to or from any of the consumer's memory, or some that passes a test.
  bool exposed() const noexcept { return requester_.exposed() || responder_.exposed(); }
  bool exposes(const SegmentTest& test) noexcept {
    return requester_.exposes(test) || responder_.exposes(test);
  }

  /// Keeps the peer from starting a copy, until resume(). False if one is running.
  bool suspend() noexcept {
    link_.peer.suspend();
    return !link_.peer.copying();
  }
  void resume() noexcept { link_.peer.resume(); }
  /// Takes exposed memory back, which breaks the connection at the next progress().
  void withdraw() noexcept;

 private:
  friend class Scheduler;
  /// While `closing`, one end or both are disconnecting gracefully, and transfers go on.
  enum class Health : std::uint8_t { sound, closing, withdrawn, peer_closed };
  /// Of this end's own graceful disconnect.
  enum class Step : std::uint8_t { none, begun, drained };

  [[gnu::always_inline]] bool transfer() noexcept {
    requester_.end_stream();
    bool served = false;
    if (responder_.poll()) {
      // A lone message is mostly answered, and the answer's cache line can be on its way meanwhile.
      if (!responder_.streaming()) requester_.expect_post();
      served = responder_.serve();
    }
    return (!requester_.idle() && requester_.progress()) || served;
  }

  bool wind_up() noexcept;
  bool progress_while_closing() noexcept;

  // The scheduler's.
  bool polled_ = false;
  bool used_ = false;

  Health health_ = Health::sound;
  Step closing_ = Step::none;
  Link link_;
  Responder responder_;
  Requester requester_;
};

}  // namespace dapl::shm
