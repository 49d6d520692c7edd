// Makes and ends an endpoint's connection.
//
// Things run one way. The consumer's call starts the provider and moves the state; the provider's
// reports are only noted; settle() then acts on them, once the provider has returned to the core.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "dapl/endpoint/private_data.hpp"
#include "dapl/progress/lock.hpp"

namespace dapl {

class Endpoint;

class Connector final : public Unsettled {
 public:
  explicit Connector(Endpoint& endpoint) noexcept : endpoint_(endpoint) {}

  /// Null before a connect or accept, between two tries, and after the end.
  Connection* connection() const noexcept { return connection_.get(); }
  /// Whether the connection has ended, although the endpoint's state does not show it yet.
  bool has_ended() const noexcept { return outcome_.has_value(); }
  Address& remote_address() noexcept { return remote_address_; }
  Qualifier remote_qualifier() const noexcept { return remote_qualifier_; }
  Qualifier local_qualifier() const noexcept { return local_qualifier_; }
  /// False if it holds none at that address.
  bool drop_private_data(void* address) noexcept;
  /// Why the connection failed; empty if it has not.
  const std::string& failure() const noexcept { return failure_; }
  std::uint64_t connects() const noexcept { return connects_; }
  /// What carries, or last carried, the data; null if nothing has.
  const char* transport_name() const noexcept { return transport_name_; }

  // For whoever dequeues the endpoint's events, which may be under another worker's lock.

  bool holds_private_data(void* address) const noexcept;
  /// Makes `what`, and the cause of the failure, the thread's last failure.
  void explain(const char* what) const noexcept;

  // The consumer's calls. Those that are not noexcept throw Error, with nothing changed.

  /// Lets a provider make the connection ahead of time.
  void reserve();
  DAT_RETURN connect(const ConnectSpec& spec);
  /// `offered` tells that the endpoint came with the request.
  DAT_RETURN accept(Request& request, const RequestInfo& info, Qualifier qualifier, bool offered,
                    Bytes private_data);
  DAT_RETURN disconnect(DAT_CLOSE_FLAGS flags) noexcept;
  /// See Connection::quiesce.
  bool quiesce() noexcept { return !connection_ || connection_->quiesce(); }

  // The provider's reports

  void established(std::uint16_t local_port, Bytes private_data) noexcept;
  void ended(Outcome outcome, std::string_view cause, Bytes reject_data = {}) noexcept;

  // For the endpoint

  std::uint32_t max_send_at_once() const noexcept { return shortcuts_.max_send_at_once; }
  /// Whether the connection is to be told of the next receive that is posted.
  bool wants_next_receive() const noexcept { return wants_next_receive_; }
  void note_lack_of_receive() noexcept { wants_next_receive_ = true; }
  void post_receive(const Work& work) noexcept {
    wants_next_receive_ = shortcuts_.needs_every_receive;
    connection_->post_receive(work);
  }

  void settle() noexcept override;
  /// A message can arrive together with the end of the handshake, and must not be reported first.
  void announce_establishment() noexcept;
  /// Gives up the connection, and any attempt at one.
  void close() noexcept;
  /// Forgets the last peer.
  void reset() noexcept;
  /// Queues a connection event, with the private data that was last kept.
  void raise(DAT_EVENT_NUMBER number,
             const DAT_IB_EXTENSION_EVENT_DATA* extension = nullptr) noexcept;

 private:
  friend class DatagramPeers;

  /// A connect in progress, which may take several connections.
  struct Attempt {
    Attempt(Connector& connector, const ConnectSpec& spec);

    std::vector<std::byte> private_data;
    Deadline deadline;
    Deadline last_retry;
    Clock::duration pause;
    /// The time-out while there is a connection, the next try while there is none.
    Timer timer;
  };

  ConnectionSpec connection_spec() const noexcept;
  template <class Start>
  void with_connection(const ConnectSpec* to_connect, const Request* to_accept, Start&& start);
  void try_connect(const ConnectSpec& spec);
  void start_connect(const ConnectSpec& spec);
  DAT_RETURN start_accept(Request& request, const RequestInfo& info, Qualifier qualifier,
                          Bytes private_data);
  void drop_connection() noexcept;
  void attempt_timer_expired() noexcept;
  bool retry_later() noexcept;
  /// Keeps private data for the next event.
  void keep(Bytes private_data) noexcept;
  void count(Outcome outcome) noexcept;
  void note_failure(std::string_view cause) noexcept;

  std::unique_ptr<Connection> connection_;
  bool wants_next_receive_ = false;
  Shortcuts shortcuts_;
  Endpoint& endpoint_;
  /// Becomes `connection_` at the first connect or accept.
  std::unique_ptr<Connection> reserved_;
  std::unique_ptr<Attempt> attempt_;

  // What the connection has reported, until it is settled.
  bool established_ = false;
  std::optional<Outcome> outcome_;
  /// The connection has been told to finish a graceful disconnect.
  bool awaiting_peer_ = false;

  Address remote_address_;
  Qualifier remote_qualifier_ = 0;
  Qualifier local_qualifier_ = 0;
  const char* transport_name_ = nullptr;
  /// Held to change the private data or the failure with only this worker's lock, or to read them
  /// without it.
  mutable std::mutex details_mutex_;
  PrivateData private_data_;
  std::span<std::byte> next_events_data_;
  std::string failure_;
  std::uint64_t connects_ = 0;
};

}  // namespace dapl
