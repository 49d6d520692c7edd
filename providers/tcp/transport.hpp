// An IA of the tcp provider: what its connections share, and which of them poll() serves.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <string>
#include <utility>

#include "providers/soft/transport.hpp"
#include "providers/tcp/batch.hpp"
#include "providers/tcp/closer.hpp"
#include "providers/tcp/connection.hpp"
#include "providers/tcp/settings.hpp"

namespace dapl::tcp {

class Transport final : public soft::Transport {
 public:
  static constexpr std::uint32_t polls_per_turn = 16;

  Transport(TransportHost& host, const Instance& instance);
  Transport(TransportHost& host, std::string device, const Address& address);
  /// Another worker of the same IA.
  Transport(TransportHost& host, const Transport& first);

  Capabilities capabilities() const override;
  std::unique_ptr<dapl::Listener> listen(ListenerHost& host,
                                         std::optional<Qualifier> qualifier) override;
  std::unique_ptr<dapl::Connection> create_connection(ConnectionHost& host,
                                                      const ConnectionSpec& spec) override;
  std::unique_ptr<dapl::Transport> create_worker(TransportHost& host) override {
    return std::make_unique<Transport>(host, *this);
  }
  bool poll() noexcept override;
  void set_armed(bool armed) noexcept override;
  void linger(Deadline deadline) noexcept override;

  TransportHost& host() noexcept { return host_; }
  const std::string& device() const noexcept { return device_; }
  const Address& address() const noexcept { return address_; }
  const Settings& settings() const noexcept { return settings_; }
  Reactor& reactor() noexcept { return host_.reactor(); }
  BufferPool& buffers() noexcept { return buffers_; }
  Batch& batch() noexcept { return batch_; }
  Closer& closer() noexcept { return closer_; }

  /// Counts the calls of poll(), from 1.
  std::uint64_t round() const noexcept { return round_; }
  /// Has the next poll() flush the connection; false if no poll is sure to come soon.
  bool defer(Connection& connection) noexcept {
    if (connection.DeferredHook::is_linked()) return true;
    if (!host_.may_defer()) return false;
    deferred_.push_back(connection);
    return true;
  }

  /// Lists a connection whose set-up is over, so that its peer is told when the process exits.
  void add_stream(Connection& connection) noexcept { streams_.push_back(connection); }

  /// The connection has written something, which its peer's host must acknowledge in time.
  void watch_delivery(Connection& connection) noexcept {
    if (connection.SendingHook::is_linked()) return;
    sending_.push_back(connection);
    if (!delivery_timer_.running()) delivery_timer_.start(delivery_check_interval);
  }

  /// The consumer has posted a request, which the peer may answer.
  void note_request() noexcept { answer_due_ = true; }
  /// The reactor found input on this connection. After twice in a row it counts as the busiest,
  /// which poll() reads without asking epoll first.
  void note_input(Connection& connection) noexcept;
  /// Leaves the connection to the reactor again.
  void stop_polling(const Connection& connection) noexcept;

  // For a caller that polls other transports too, and cannot afford a system call each time.

  /// Whether poll() has anything to do.
  bool needs_poll() const noexcept { return busiest_ != nullptr || !deferred_.empty(); }
  /// Whether a connection has had input since the last call.
  bool take_activity() noexcept { return active_ && std::exchange(active_, false); }
  /// Leaves every connection to the reactor.
  void stop_polling() noexcept {
    if (last_active_ != nullptr) stop_polling(*last_active_);
  }
  /// In place of a poll() that is not needed.
  void skip_poll() noexcept { ++round_; }

 private:
  static constexpr std::chrono::seconds delivery_check_interval{1};

  template <class Hook>
  using List = boost::intrusive::list<Connection, boost::intrusive::base_hook<Hook>,
                                      boost::intrusive::constant_time_size<false>>;

  /// Returns the bytes that peers' hosts have yet to acknowledge.
  std::size_t check_deliveries() noexcept;
  void flush_deferred() noexcept;
  bool poll_busiest() noexcept;
  void watch_busiest() noexcept;

  TransportHost& host_;
  Settings settings_;
  std::string device_;
  Address address_;
  BufferPool buffers_;
  Closer closer_{host_.reactor()};
  /// Connections that may have unacknowledged output.
  List<SendingHook> sending_;
  Timer delivery_timer_{host_.reactor(), [this] {
                          if (check_deliveries() != 0)
                            delivery_timer_.start(delivery_check_interval);
                        }};
  List<StreamHook> streams_;
  List<DeferredHook> deferred_;
  /// Where the reactor last found input.
  Connection* last_active_ = nullptr;
  /// The connection that poll() reads: null, or the same as `last_active_`.
  Connection* busiest_ = nullptr;
  /// Polls that found input on it, since it became the busiest or a thread last slept.
  std::uint32_t busy_polls_ = 0;
  bool armed_ = false;
  /// Whether a request has been posted since the last input.
  bool answer_due_ = false;
  bool active_ = false;
  std::uint64_t round_ = 1;
  std::uint64_t next_read_round_ = 0;
  Batch batch_;
};

}  // namespace dapl::tcp
