#include "providers/auto/transport.hpp"

#include <cstdlib>

#include "dapl/provider/plugin.hpp"
#include "providers/shm/connection.hpp"
#include "providers/shm/listener.hpp"

namespace dapl::automatic {
namespace {

/// Some hundreds of microseconds, which outlasts a round trip on a local network.
constexpr std::uint32_t eager_polls_per_input = 1 << 12;

constexpr const char* interface_variable = "DAPL_AUTO_INTERFACE";

/// An entry of dat.conf that names an interface comes before the variable.
tcp::Transport open_tcp(TransportHost& host, const Instance& instance) {
  if (!instance.name.empty()) return {host, instance};
  const char* const setting = secure_getenv(interface_variable);
  Address address;
  try {
    const bool chosen = setting != nullptr && *setting != '\0';
    address = chosen ? Address::of_this_host(setting) : Address::external();
  } catch (const Error& error) {
    if (setting == nullptr) throw;
    throw Error(error.code(), "%s: %s", interface_variable, error.what());
  }
  return {host, address.text(), address};
}

class Listeners final : public Listener {
 public:
  Qualifier qualifier() const noexcept override { return tcp->qualifier(); }

  /// The port is what makes the qualifier this IA's, so it is taken first and given up last.
  std::unique_ptr<Listener> tcp;
  std::optional<shm::Listener> shm;
};

}  // namespace

template <class Step>
void Transport::try_shm(Step step) {
  try {
    step();
  } catch (const Error& error) {
    if (DAT_GET_TYPE(error.code()) == DAT_INVALID_PARAMETER) throw;  // a setting of the user's
    dat::log(dat::Topic::connection, "%s: using tcp in place of shm: %s", host_.name().c_str(),
             error.what());
  }
}

Transport::Transport(TransportHost& host, const Instance& instance)
    : host_(host), tcp_(open_tcp(host, instance)) {
  try_shm([this] { shm_.emplace(host_, tcp_.shared_keys()); });
}

Transport::Transport(TransportHost& host, const Transport& first)
    : host_(host), tcp_(host, first.tcp_) {
  if (first.shm_) shm_.emplace(host, *first.shm_);
}

// shm reaches every limit of tcp's.
Capabilities Transport::capabilities() const {
  Capabilities result = tcp_.capabilities();
  result.provider = "auto";
  if (shm_) result.polls_per_turn = shm_->capabilities().polls_per_turn;
  return result;
}

std::unique_ptr<Listener> Transport::listen(ListenerHost& host,
                                            std::optional<Qualifier> qualifier) {
  auto both = std::make_unique<Listeners>();
  both->tcp = tcp_.listen(host, qualifier);
  if (shm_) try_shm([&] { both->shm.emplace(host_, host, tcp_.address(), both->qualifier()); });
  return both;
}

std::unique_ptr<Connection> Transport::create_connection(ConnectionHost& host,
                                                         const ConnectionSpec& spec) {
  if (dynamic_cast<const shm::Request*>(spec.to_accept) != nullptr) {
    return shm_->create_connection(host, spec);
  }
  if (shm_ && spec.to_connect != nullptr) {
    auto local = std::make_unique<shm::Connection>(*shm_, host, spec);
    bool reached = false;
    try_shm([&] { reached = local->reach(tcp_.address(), *spec.to_connect); });
    if (reached) return local;
  }
  return tcp_.create_connection(host, spec);
}

// One system call takes longer than a message over shm, so idle sockets are left to the core's
// occasional turn of the reactor.
bool Transport::poll() noexcept {
  const bool moved = shm_ && shm_->poll();
  if (tcp_.take_activity()) eager_polls_ = eager_polls_per_input;
  if (eager_polls_ != 0 || tcp_.needs_poll()) return poll_tcp() || moved;
  tcp_.skip_poll();
  return moved;
}

bool Transport::poll_tcp() noexcept {
  if (tcp_.poll()) return true;
  if (eager_polls_ == 0 || --eager_polls_ == 0) tcp_.stop_polling();
  return ++polls_since_turn_ % tcp::Transport::polls_per_turn == 0 && host_.reactor().turn();
}

void Transport::set_armed(bool armed) noexcept {
  if (shm_) shm_->set_armed(armed);
  tcp_.set_armed(armed);
}

void Transport::linger(Deadline deadline) noexcept {
  if (shm_) shm_->linger(deadline);
  tcp_.linger(deadline);
}

}  // namespace dapl::automatic

DAPL_PROVIDER(dapl::automatic::Transport)
