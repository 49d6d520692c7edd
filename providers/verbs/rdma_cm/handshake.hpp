// One identifier of the connection manager, from a connect or an accept to the disconnect. It only
// carries the number of a queue pair, whose owner moves it from state to state.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "providers/verbs/abandoned.hpp"
#include "providers/verbs/adapter.hpp"
#include "providers/verbs/rdma_cm/connect_thread.hpp"
#include "providers/verbs/rdma_cm/listener.hpp"

namespace dapl::verbs {

/// This side's half of a handshake.
struct Offer {
  SetupData setup;
  std::uint32_t queue_number = 0;
  std::uint8_t reads_in = 0, reads_out = 0;
  bool shared_queue = false;
};

/// What the connection manager has worked out for one transition of a queue pair.
struct Transition {
  ibv_qp_attr attributes;
  int mask;
};

/// Empty if the peer has given up. Throws Error.
std::optional<Transition> transition_to(ibv_qp_state state, rdma_cm_id& id);

class Handshake final : private CmHandler {
 public:
  class Owner {
   public:
    /// The peer has accepted, and waits for this side to get ready. Not on iWARP, whose devices do
    /// that themselves. False if the peer has given up. Throws Error.
    virtual bool prepare(rdma_cm_id& id, const SetupData& reply) = 0;
    /// The owner may destroy the handshake in either of these.
    virtual void established(Bytes private_data) noexcept = 0;
    virtual void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept = 0;

   protected:
    ~Owner() = default;
  };

  Handshake(Adapter& adapter, Owner& owner) noexcept : adapter_(adapter), owner_(owner) {}
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;
  ~Handshake();

  /// Both may report the end before they return. `connect` throws Error.
  void connect(const Address& peer, Qualifier qualifier, const Offer& offer);
  void accept(CmRequest& request, const Offer& offer) noexcept;

  /// Stops a connect that is still in the kernel, which would keep the queue pair alive.
  void stop_connect_call() noexcept { connect_thread_.reset(); }
  /// Whether destroying it now would wait for the peer.
  bool destroy_would_block() const noexcept {
    return called_connect_ && state_ == State::connecting;
  }
  void abandon_to(AbandonedConnect& connect) noexcept;
  std::uint16_t local_port() const noexcept;

 private:
  enum class State : std::uint8_t { idle, connecting, accepting, connected, over };

  void handle(const CmEvent& event) noexcept override;
  void advance(const CmEvent& event);
  void send_request();
  void take_reply(const CmEvent& event);
  void fail_call(int number) noexcept;
  void end(const CmEvent& event) noexcept;
  void end(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;

  Adapter& adapter_;
  Owner& owner_;
  Owned<rdma_cm_id> id_;
  State state_ = State::idle;
  Service service_ = Service::reliable;
  std::uint8_t resolutions_ = 0;
  bool called_connect_ = false;
  rdma_conn_param parameters_{};
  Payload payload_;
  std::unique_ptr<ConnectThread> connect_thread_;
};

}  // namespace dapl::verbs
