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

  const std::string& name() const noexcept { return host_.name(); }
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

  /// The next message mostly comes where the last one did, so poll() reads that socket without
  /// asking epoll first.
  void heat(Connection& connection) noexcept {
    if (hot_ == &connection) return;
    end_streak();
    hot_ = &connection;
  }
  void cool(const Connection& connection) noexcept {
    if (hot_ != &connection) return;
    end_streak();
    hot_ = nullptr;
  }

 private:
  template <class Hook>
  using List = boost::intrusive::list<Connection, boost::intrusive::base_hook<Hook>,
                                      boost::intrusive::constant_time_size<false>>;

  bool poll_hot() noexcept;
  void end_streak() noexcept;

  TransportHost& host_;
  Settings settings_;
  std::string device_;
  Address address_;
  BufferPool buffers_;
  Closer closer_;
  List<AllHook> connections_;
  List<DeferredHook> deferred_;
  Connection* hot_ = nullptr;
  /// The polls that found input there since it became hot, or a thread last slept.
  std::uint32_t streak_ = 0;
  bool armed_ = false;
  std::uint64_t round_ = 1;
  Batch batch_;
};

}  // namespace dapl::tcp
