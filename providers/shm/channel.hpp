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
    if (health_ == Health::sound && !link_.over()) [[likely]] {
      requester_.post(work);
      responder_.end_stream();
    }
  }

  /// Does a bounded amount of work. True if it got anywhere.
  [[gnu::always_inline]] bool progress() noexcept {
    if (health_ != Health::sound || link_.over()) [[unlikely]] {
      return wind_up();
    }
    requester_.end_stream();
    bool served = false;
    if (responder_.poll()) {
      // A lone message is mostly answered, and the answer's cache line can be on its way meanwhile.
      if (!responder_.streaming()) requester_.expect_post();
      served = responder_.serve();
    }
    return (!requester_.idle() && requester_.progress()) || served;
  }

  /// Asks the peer to ring when there is work. False if there was some already.
  bool park() noexcept;
  void unpark() noexcept { link_.peer.stop_listening(); }

  bool lacks_receive() const noexcept { return responder_.waits_for() == Responder::Wait::receive; }
  void receive_available() noexcept { responder_.receive_available(); }

  /// The socket has closed. The connection ends once what the peer sent has been delivered, or at
  /// give_up().
  void peer_closed() noexcept;
  bool peer_left_in_order() const noexcept {
    return health_ == Health::peer_closed && link_.peer.farewell() == Farewell::orderly;
  }
  void give_up() noexcept;

  /// If this process now exits, that counts as a disconnect.
  void prepare_for_exit() noexcept { link_.peer.say_farewell(Farewell::orderly); }

  /// Whether the peer may copy to or from any of the consumer's memory, or that of one key.
  bool exposed() const noexcept { return requester_.exposed() || responder_.exposed(); }
  bool exposes(Key key) noexcept { return requester_.exposes(key) || responder_.exposes(key); }

  /// Takes exposed memory back, which breaks the connection at the next progress(). False if a copy
  /// is still running after `patience`.
  bool withdraw(Clock::duration patience) noexcept;

 private:
  friend class Scheduler;
  enum class Health : std::uint8_t { sound, withdrawn, peer_closed };

  bool wind_up() noexcept;

  // The scheduler's.
  bool polled_ = false;
  bool used_ = false;

  Health health_ = Health::sound;
  Link link_;
  Responder responder_;
  Requester requester_;
};

}  // namespace dapl::shm
