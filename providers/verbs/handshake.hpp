// What the two set-ups, rdma_cm/ and scm/, have in common. A set-up only exchanges the details of
// two queue pairs and tells of the connection's end. The queue pair's owner does the rest.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/abandoned.hpp"
#include "providers/verbs/payload.hpp"

namespace dapl::verbs {

/// What this side tells the peer.
struct Offer {
  Service service;
  ibv_qp& pair;
  /// Good only during the call that it is passed to.
  Bytes private_data;
  std::uint8_t reads_in = 0, reads_out = 0;
};

/// What a queue pair on InfiniBand or RoCE needs to reach its peer.
struct Path {
  ibv_ah_attr address;
  /// An index into the P_Key table of the port in `address`.
  std::uint16_t partition;
  ibv_mtu mtu;
  std::uint32_t remote_queue_number;
  std::uint32_t send_psn, receive_psn;
  std::uint8_t ack_timer;
};

/// The peer's own read depths. Each is empty if the set-up or the driver does not tell it.
struct PeerDepths {
  std::optional<std::uint8_t> reads_in, reads_out;
};

/// A peer's request, which only a Handshake of the same set-up can accept.
class ConnectRequest : public Request {
 public:
  const Address& peer() const noexcept { return peer_; }
  const PeerDepths& depths() const noexcept { return depths_; }
  Bytes private_data() const noexcept { return private_data_.bytes(); }

  /// The core sizes the endpoints that it makes by the peer's depths. Unknown ones are guessed so
  /// that reads work both ways: such an endpoint takes `max_reads_in`, and has one outstanding.
  RequestInfo info(std::uint8_t max_reads_in) const noexcept {
    return {peer_, private_data(), service_, depths_.reads_in.value_or(1),
            depths_.reads_out.value_or(max_reads_in)};
  }

 protected:
  ConnectRequest(const Address& peer, Service service, PeerDepths depths,
                 Bytes private_data) noexcept
      : peer_(peer), service_(service), depths_(depths), private_data_(private_data) {}

 private:
  Address peer_;
  Service service_;
  PeerDepths depths_;
  Payload private_data_;
};

/// Lives from a connect or an accept to the disconnect. Destroying it tells the peer.
class Handshake {
 public:
  class Owner {
   public:
    /// On the connecting side, before the next two: the peer takes this many reads at once.
    virtual void limit_reads_out(std::uint8_t /*depth*/) noexcept {}
    /// Makes the queue pair ready to receive and to send, before the peer is told that it is. Not
    /// called on iWARP, whose drivers do that themselves. Throws Error.
    virtual void prepare(const Path& path) = 0;
    /// The owner may destroy the handshake in either of these.
    virtual void established(Bytes private_data) noexcept = 0;
    virtual void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept = 0;

   protected:
    ~Owner() = default;
  };

  virtual ~Handshake() = default;

  /// Either may report the end before it returns, or throw Error with the request left as it was.
  virtual void connect(const Address& peer, Qualifier qualifier, const Offer& offer) = 0;
  virtual void accept(ConnectRequest& request, const Offer& offer) = 0;
  virtual std::uint16_t local_port() const noexcept = 0;

  // The rest is for iWARP, where a queue pair and its connection cannot end apart from each other.

  /// Starts to close the connection behind the data that has been sent, and will report ended().
  /// False if there is no need, because destroying the queue pair loses no completed send.
  virtual bool begin_close() noexcept { return false; }
  /// To be called before the queue pair is destroyed. Returns a connect that cannot be withdrawn,
  /// which must then take over the queue pair.
  virtual std::optional<AbandonedConnect> release_queue_pair() noexcept { return std::nullopt; }
};

/// One set-up, as one worker uses it.
class ConnectionManager {
 public:
  virtual ~ConnectionManager() = default;

  /// Fills in the sizes of private data.
  virtual void describe(Capabilities& capabilities) const noexcept = 0;
  /// The most private data that a datagram endpoint can connect with.
  virtual std::size_t datagram_request_room() const noexcept = 0;
  virtual std::uint32_t datagram_q_key() const noexcept = 0;

  /// A listener takes requests of all three services.
  virtual std::unique_ptr<Listener> listen(ListenerHost& host,
                                           std::optional<Qualifier> qualifier) = 0;
  virtual std::unique_ptr<Handshake> create_handshake(Handshake::Owner& owner) = 0;
  /// One for another worker, which accepts the requests of this one's listeners.
  virtual std::unique_ptr<ConnectionManager> create_worker(TransportHost& host) = 0;
};

}  // namespace dapl::verbs
