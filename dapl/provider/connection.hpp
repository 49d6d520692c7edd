// Connections: what the core asks of one, and what it reports back.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "dapl/provider/address.hpp"
#include "dapl/provider/reactor.hpp"
#include "dapl/provider/work.hpp"

namespace dapl {

using Bytes = std::span<const std::byte>;
using Status = DAT_DTO_COMPLETION_STATUS;

enum class Service : std::uint8_t { reliable, unreliable, datagram };

/// How a connection, or the attempt at one, ended. The state table picks the DAT event.
enum class Outcome : std::uint8_t {
  refused,        // nobody listens, or the request was dropped; the core tries again for a moment
  peer_rejected,  // by the peer's consumer
  unreachable,
  timed_out,
  disconnected,  // the peer closed in good order
  broken,        // anything else
};

/// What used up a receive.
struct Arrival {
  enum class Kind : std::uint8_t { send, send_invalidate, send_immediate, write_immediate };

  std::uint32_t length = 0;
  /// The immediate data in host order, or the key that the provider has just closed.
  std::uint32_t value = 0;
  Kind kind = Kind::send;
  bool solicited = false;
};

/// A peer that a datagram endpoint has been introduced to.
struct DatagramPeer {
  Address address;
  /// Opaque; lives until Connection::forget_peer or the connection's end.
  void* route = nullptr;
  std::uint32_t queue_number = 0;
  bool passive = false;  // this side accepted
};

/// The endpoint, as its connection sees it. No report calls back into the provider or destroys the
/// connection: whatever follows from one is done after the provider has returned to the core.
class ConnectionHost {
 public:
  const WorkQueue& requests() const noexcept { return requests_; }
  /// Empty if the endpoint has a shared queue.
  const WorkQueue& receives() const noexcept { return receives_; }

  /// Completes the oldest request; report every one, in order. A failure ends the connection as
  /// broken. Leave flushing to the core.
  virtual void complete_request(Status status) noexcept = 0;

  /// The receive that the next message goes into: the same one until it completes. After a null,
  /// Connection::receive_available says when to ask again.
  const Work* claim_receive() noexcept {
    if (receives_.empty()) [[unlikely]] {
      return claim_from_shared_queue();
    }
    const Work* oldest = &receives_.front();
    if (oldest == nullptr) __builtin_unreachable();
    return oldest;
  }
  /// Says which receive of a SharedQueue the device used. Complete it at once, flushed if need be.
  virtual void claim_shared_receive(std::uint32_t slot) noexcept = 0;
  /// Completes the oldest receive. A failure ends the connection as broken.
  virtual void complete_receive(Status status, const Arrival& arrival) noexcept = 0;

  /// As complete_receive(), in fewer instructions, for a plain send that has filled `length` bytes
  /// of `receive`, which claim_receive() returned.
  virtual void complete_plain_receive(const Work& /*receive*/, std::uint32_t length) noexcept {
    complete_receive(DAT_DTO_SUCCESS, {.length = length});
  }

  /// For a device that cannot tell which message was solicited: one of the receives that have
  /// completed was.
  virtual void solicit() noexcept {}

  /// The handshake is over. `private_data` is the accept's, and empty on the accepting side.
  virtual void established(std::uint16_t local_port, Bytes private_data) noexcept = 0;

  /// The first call counts, and the core will destroy the connection. `cause` is a clause for the
  /// log, such as "the peer sent a bad key"; do not log it yourself.
  virtual void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept = 0;
  void ended(Outcome outcome, std::string_view cause) noexcept { ended(outcome, cause, {}); }

  /// The device, not a completion, said that the connection failed. Call ended() as well.
  virtual void device_error() noexcept = 0;

  /// A datagram connection reports one of these, not the above, for each connect and accept. It
  /// keeps each connect's deadline itself, and retries a refused one for `refusal_grace`.
  virtual void peer_found(const DatagramPeer& peer, Bytes private_data) noexcept = 0;
  virtual void peer_failed(const Address& peer, Outcome outcome, std::string_view cause,
                           Bytes reject_data) noexcept = 0;

 protected:
  ~ConnectionHost() = default;
  virtual const Work* claim_from_shared_queue() noexcept = 0;

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes): the core's endpoint fills them.
  WorkQueue requests_;
  WorkQueue receives_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)
};

/// Consumers connect a moment before their peer listens, and never try again.
inline constexpr std::chrono::seconds refusal_grace{1};

/// How long the messages of a peer that has gone wait here for the next receive. The connection
/// then ends as broken, with a cause that counts them.
inline constexpr std::chrono::seconds orphan_timeout{5};

/// A device's shared receive queue. A provider that matches receives itself needs none.
class SharedQueue {
 public:
  virtual ~SharedQueue() = default;
  /// `work` is good only during the call. Throws Error.
  virtual void post(std::uint32_t slot, const Work& work) = 0;
  /// From now on as many as `depth` receives may be outstanding. Throws Error.
  virtual void resize(std::uint32_t depth) = 0;
};

struct ConnectSpec;
class Request;

struct ConnectionSpec {
  Zone& zone;
  Service service;
  /// The most that will be outstanding; at least 1.
  std::uint32_t request_depth, receive_depth;
  /// The most in one send or receive; at least 1.
  std::uint32_t send_segments, receive_segments;
  /// Reads and atomics at once; 0 must not hinder connecting or writes. A read or atomic that the
  /// peer has no depth for fails with DAT_DTO_ERR_REMOTE_RESPONDER.
  std::uint32_t reads_in, reads_out;
  SharedQueue* shared_queue;
  /// Only a solicited message wakes the consumer.
  bool solicited_only;
  /// What the connection will be given next, for a provider that has more than one way to a peer.
  /// Both are null for a reserved connection.
  const ConnectSpec* to_connect = nullptr;
  const Request* to_accept = nullptr;
};

struct ConnectSpec {
  Address address;  // with port 0
  Qualifier qualifier;
  Bytes private_data;  // good only during the call
  Deadline deadline;   // kept by the core, except for datagrams
};

/// A peer's request to connect. Destroying one that was neither accepted nor rejected drops it,
/// which the peer reports as Outcome::refused. It may outlive its listener.
class Request {
 public:
  virtual ~Request() = default;
  virtual void reject(Bytes private_data) noexcept = 0;
};

struct RequestInfo {
  Address address;  // with the requester's port, if it has one
  Bytes private_data;
  Service service = Service::reliable;
  /// The requester's own depths.
  std::uint32_t reads_in = 0, reads_out = 0;
};

class ListenerHost {
 public:
  /// The core may destroy the request before this returns.
  virtual void request_arrived(std::unique_ptr<Request> request,
                               const RequestInfo& info) noexcept = 0;

 protected:
  ~ListenerHost() = default;
};

class Listener {
 public:
  virtual ~Listener() = default;
  virtual Qualifier qualifier() const noexcept = 0;
};

/// What the core may leave out of its calls to one connection.
struct Shortcuts {
  /// Sends up to this size are offered to send_at_once() first.
  std::uint32_t max_send_at_once = 0;
  /// If false, post_receive() is called only for the first receive after a null claim_receive().
  bool needs_every_receive = true;
};

/// What keeps a connection from getting on, for whoever looks at a job that seems stuck.
enum class Obstacle : std::uint8_t {
  none,
  receive,    // a message has arrived, and no receive is posted
  credit,     // the peer has to take what it has been sent before more can go
  peer_host,  // the peer's host has yet to acknowledge what has been sent
};

/// Lives from a connect or accept to the end of that connection. It starts with whatever receives
/// the host already holds.
class Connection {
 public:
  /// Disconnects in good order, without blocking. Completed sends must still reach the peer, and
  /// the consumer's memory is not touched afterwards. It may still report completions.
  virtual ~Connection() = default;

  /// One of these is called, once (any number of times for datagrams). An Error from either means
  /// that nothing was started and the request is as it was; what depends on the peer is reported
  /// to the host instead. The core destroys the request afterwards.
  virtual void connect(const ConnectSpec& spec) = 0;
  virtual void accept(Request& request, Bytes private_data) = 0;

  /// `work` has just joined the host's requests. Called only once established.
  virtual void post_request(const Work& work) noexcept = 0;
  /// Asked when the connection is made.
  virtual Shortcuts shortcuts() const noexcept { return {}; }
  /// Sends a message that is not empty, while no request is outstanding. True if the bytes have
  /// been copied: the core then completes the send, which never joins the requests. After false,
  /// nothing has happened and post_request() follows.
  virtual bool send_at_once(Bytes /*message*/) noexcept { return false; }
  /// `work` has just joined the host's receives.
  virtual void post_receive(const Work& /*work*/) noexcept { receive_available(); }
  virtual void receive_available() noexcept {}

  // A graceful disconnect is a handshake in two steps. The endpoint stays DISCONNECT_PENDING, and
  // receives can still be posted, until it is over.

  /// The consumer has begun a graceful disconnect; requests may still be outstanding. It gives up
  /// the first message that finds no receive and everything after that, so a peer that disconnects
  /// at the same time must not be kept waiting for them.
  virtual void begin_disconnect() noexcept {}
  /// The last request has completed. True if the connection can be destroyed at once. After false,
  /// report ended() once the peer has taken every message, refused one, ended the connection itself
  /// or died. Called once.
  virtual bool finish_disconnect() noexcept { return true; }

  /// The consumer is disconnecting abruptly, and its receives are about to be flushed: first put
  /// the messages that have already arrived into them. Must not wait for more.
  virtual void deliver_arrived() noexcept {}

  /// For a provider whose peers copy to and from this process themselves. Ends the peer's access
  /// for good, and is false while a copy is still running. Before it destroys the connection or
  /// flushes any work, the core asks again and again, with the lock released in between.
  virtual bool quiesce() noexcept { return true; }

  /// A string that lives for good, such as "tcp"; null stands for the provider's name.
  virtual const char* transport_name() const noexcept { return nullptr; }
  virtual Obstacle obstacle() const noexcept { return Obstacle::none; }

  /// False if `route` is not one that this connection reported.
  virtual bool forget_peer(void* /*route*/) noexcept { return false; }
};

}  // namespace dapl
