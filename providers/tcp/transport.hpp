// An IA of the tcp provider: what its connections share, and whose turn it is.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <string>

#include "providers/soft/transport.hpp"
#include "providers/tcp/batch.hpp"
#include "providers/tcp/closer.hpp"
#include "providers/tcp/connection.hpp"
#include "providers/tcp/settings.hpp"

namespace dapl::tcp {

class Transport final : public soft::Transport {
 public:
  Transport(TransportHost& host, const Instance& instance);

  Capabilities capabilities() const override;
  std::unique_ptr<dapl::Listener> listen(ListenerHost& host,
                                         std::optional<Qualifier> qualifier) override;
  std::unique_ptr<dapl::Connection> create_connection(ConnectionHost& host,
                                                      const ConnectionSpec& spec) override;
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

  /// The connection has an established stream, for as long as it lives.
  void add_stream(Connection& connection) noexcept { streams_.push_back(connection); }

  /// The connection has written something, which its peer's host must acknowledge in time.
  void watch_delivery(Connection& connection) noexcept {
    if (connection.SendingHook::is_linked()) return;
    sending_.push_back(connection);
    if (!delivery_timer_.running()) delivery_timer_.start(delivery_check_interval);
  }

  /// The reactor found input there. If it does so twice running, the connection becomes the hot
  /// one, which poll() reads without asking epoll first.
  void heat(Connection& connection) noexcept;
  void cool(const Connection& connection) noexcept;

 private:
  static constexpr std::chrono::seconds delivery_check_interval{1};

  template <class Hook>
  using List = boost::intrusive::list<Connection, boost::intrusive::base_hook<Hook>,
                                      boost::intrusive::constant_time_size<false>>;

  /// Returns the bytes that peers' hosts have yet to acknowledge.
  std::size_t check_deliveries() noexcept;
  void flush_deferred() noexcept;
  bool poll_hot() noexcept;
  void end_streak() noexcept;

  TransportHost& host_;
  Settings settings_;
  std::string device_;
  Address address_;
  BufferPool buffers_;
  Closer closer_;
  List<SendingHook> sending_;
  Timer delivery_timer_;
  List<StreamHook> streams_;
  List<DeferredHook> deferred_;
  Connection* warm_ = nullptr;
  /// Null, or the same as `warm_`.
  Connection* hot_ = nullptr;
  /// The polls that found input there since it became hot, or a thread last slept.
  std::uint32_t streak_ = 0;
  bool armed_ = false;
  std::uint64_t round_ = 1;
  Batch batch_;
};

}  // namespace dapl::tcp
