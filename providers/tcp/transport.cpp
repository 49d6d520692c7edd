#include "providers/tcp/transport.hpp"

#include <algorithm>
#include <ctime>
#include <iterator>
#include <utility>

#include "providers/tcp/listener.hpp"

namespace dapl::tcp {
namespace {

/// Soft-iWARP's limit on private data, less MPA's depth fields and the reject mark.
constexpr int max_private_data = 244;

/// Merely being in an epoll set adds some 5% to a socket's latency, so the busiest socket is taken
/// out, once it has been busy for long enough to repay the two system calls.
constexpr std::uint32_t busy_polls_to_unwatch = 32;

/// A read that finds nothing costs as much as some fifty polls without one. Unless the peer has
/// something to answer, the next read therefore waits for a few polls.
constexpr std::uint32_t polls_per_unprompted_read = 4;

/// While closing or exiting, each sign that a peer is taking data earns it this much more time.
constexpr std::chrono::seconds linger_extension{5};

}  // namespace

Transport::Transport(TransportHost& host, const Instance& instance)
    : Transport(
          host, instance.name.empty() ? "lo" : instance.name,
          instance.name.empty() ? Address::loopback() : Address::of_this_host(instance.name)) {}

Transport::Transport(TransportHost& host, std::string device, const Address& address)
    : host_(host),
      settings_(Settings::from_environment()),
      device_(std::move(device)),
      address_(address) {}

Transport::Transport(TransportHost& host, const Transport& first)
    : soft::Transport(first.shared_keys()),
      host_(host),
      settings_(first.settings_),
      device_(first.device_),
      address_(first.address_) {}

Capabilities Transport::capabilities() const {
  Capabilities result = soft::capabilities("tcp", device_, address_);
  result.max_connect_data = result.max_accept_data = result.max_reject_data = max_private_data;
  result.polls_per_turn = polls_per_turn;
  return result;
}

std::unique_ptr<dapl::Listener> Transport::listen(ListenerHost& host,
                                                  std::optional<Qualifier> qualifier) {
  return std::make_unique<Listener>(*this, host, qualifier);
}

std::unique_ptr<dapl::Connection> Transport::create_connection(ConnectionHost& host,
                                                               const ConnectionSpec& spec) {
  return std::make_unique<Connection>(*this, host, spec);
}

bool Transport::poll() noexcept {
  ++round_;
  if (deferred_.empty()) return poll_busiest();
  flush_deferred();
  return true;
}

void Transport::flush_deferred() noexcept {
  while (!deferred_.empty()) deferred_.front().flush();
}

bool Transport::poll_busiest() noexcept {
  // While armed, the reactor watches this socket too.
  if (busiest_ == nullptr || (!answer_due_ && (armed_ || round_ < next_read_round_))) return false;
  if (busiest_->receive() == 0) {
    next_read_round_ = round_ + polls_per_unprompted_read;
    return false;
  }
  answer_due_ = false;
  active_ = true;
  if (busiest_ != nullptr && !armed_ && ++busy_polls_ == busy_polls_to_unwatch)
    busiest_->set_polled(true);
  return true;
}

void Transport::note_input(Connection& connection) noexcept {
  active_ = true;
  answer_due_ = false;
  if (last_active_ == &connection) {
    busiest_ = last_active_;
    return;
  }
  stop_polling();
  last_active_ = &connection;
}

void Transport::stop_polling(const Connection& connection) noexcept {
  if (last_active_ != &connection) return;
  watch_busiest();
  last_active_ = busiest_ = nullptr;
}

void Transport::watch_busiest() noexcept {
  busy_polls_ = 0;
  if (busiest_ != nullptr) busiest_->set_polled(false);
}

void Transport::set_armed(bool armed) noexcept {
  armed_ = armed;
  if (armed) watch_busiest();
}

std::size_t Transport::check_deliveries() noexcept {
  std::size_t total = 0;
  for (auto at = sending_.begin(); at != sending_.end();) {
    const std::size_t undelivered = at->check_delivery();
    total += undelivered;
    at = undelivered != 0 ? std::next(at) : sending_.erase(at);
  }
  return total;
}

void Transport::linger(Deadline deadline) noexcept {
  flush_deferred();
  // The kernel has no event for "all acknowledged", so this polls.
  for (std::size_t before = 0;;) {
    const bool closed = closer_.sweep();
    const std::size_t left = closer_.undelivered() + check_deliveries();
    if (left < std::exchange(before, left)) {
      deadline = std::max(deadline, Clock::now() + linger_extension);
    }
    if ((closed && left == 0) || Clock::now() >= deadline) break;
    const timespec pause{.tv_nsec = 500'000};
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, nullptr);
  }
  for (Connection& connection : streams_) connection.announce_exit();
}

}  // namespace dapl::tcp
