#include "providers/tcp/listener.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

/// A silent caller keeps its place at least this long, however many others want it.
constexpr auto least_hearing = 100ms;
constexpr auto rest_time = 20ms;

/// Silent callers must leave most descriptors to the consumer.
std::size_t caller_limit() noexcept {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<rlim_t>(descriptors.rlim_cur / 8, 8, 512);
}

Socket listen_on(const Address& address, std::optional<Qualifier> qualifier) {
  const std::uint16_t port = qualifier ? port_for(*qualifier) : 0;
  if (qualifier && port == 0) {
    throw Error(DAT_CONN_QUAL_IN_USE, "qualifier 0 is no TCP port; use dat_psp_create_any");
  }
  Socket socket = Socket::open(address);
  if (!socket) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open a socket");
  const int error = socket.listen(address.with_port(port));
  if (error == EACCES) {
    throw Error(DAT_CONN_QUAL_IN_USE, "TCP port %u is privileged; use a qualifier from 1024 up",
                port);
  }
  if (error != 0) {
    throw Error::from_errno(error, DAT_RESOURCE_DEVICE, "cannot listen on %s port %u",
                            address.text().c_str(), port);
  }
  return socket;
}

void log_dismissal(const Address& peer, const char* why) noexcept try {
  if (!dat::logging(dat::Topic::connection)) return;
  dat::log(dat::Topic::connection, "dropped a request from %s port %u: %s", peer.text().c_str(),
           peer.port(), why);
} catch (const std::bad_alloc&) {
  dat::log(dat::Topic::connection, "dropped a request: %s", why);
}

}  // namespace

Request::Request(Socket socket, const Address& peer, std::uint16_t local_port,
                 const Greeting& greeting) noexcept
    : socket_(std::move(socket)), peer_(peer), local_port_(local_port), greeting_(greeting) {
  greeting_.private_data = {};
}

void Request::reject(Bytes private_data) noexcept try {
  socket_.write(encode_rejection(greeting_, private_data));
} catch (const std::bad_alloc&) {
  log_dismissal(peer_, "there is no memory for the rejection");
}

Listener::Caller::Caller(Listener& listener, Socket accepted, const Address& address) noexcept
    : socket(std::move(accepted)),
      peer(address),
      watch(listener.transport_.reactor(), [this, &listener](std::uint32_t) {
        if (listener.hear(*this)) listener.callers_.erase(place);
      }) {}

Listener::Listener(Transport& transport, ListenerHost& host, std::optional<Qualifier> qualifier)
    : transport_(transport),
      host_(host),
      socket_(listen_on(transport.address(), qualifier)),
      qualifier_(qualifier ? *qualifier : socket_.local_address().port()),
      max_callers_(caller_limit()),
      watch_(transport.reactor(), [this](std::uint32_t) { take_caller(); }),
      rest_timer_(transport.reactor(), [this] { resume(); }),
      overdue_timer_(transport.reactor(), [this] { dismiss_overdue(); }) {
  watch_.start(socket_.get(), EPOLLIN);
}

// One caller a turn: the reactor tells of a further one for less than a failed accept costs.
void Listener::take_caller() {
  if (callers_.size() >= max_callers_ && !make_room()) return rest();
  Address peer;
  if (Socket socket = socket_.accept(peer)) {
    shortage_logged_ = false;
    return admit(std::move(socket), peer);
  }
  const int error = errno;
  if (error == EAGAIN || error == ECONNABORTED || error == EINTR || make_room()) return;
  if (!std::exchange(shortage_logged_, true)) {
    const Error failure =
        Error::from_errno(error, DAT_RESOURCE_DEVICE, "%s: requests to qualifier %llu have to wait",
                          transport_.name().c_str(), static_cast<unsigned long long>(qualifier_));
    dat::log(dat::Topic::error, "%s", failure.what());
  }
  rest();
}

void Listener::admit(Socket socket, const Address& peer) {
  Caller& caller = callers_.emplace_back(*this, std::move(socket), peer);
  caller.place = std::prev(callers_.end());
  if (hear(caller)) return callers_.pop_back();
  if (!overdue_timer_.running()) overdue_timer_.start(transport_.settings().handshake_timeout);
}

bool Listener::hear(Caller& caller) noexcept try {
  const Transfer got = caller.socket.read(std::span(caller.received).subspan(caller.size));
  if (got.count == 0 && !got.would_block()) return true;
  caller.size += got.count;

  const auto [state, size, greeting] =
      parse_greeting(Greeting::Kind::request, std::span(caller.received).first(caller.size));
  if (state == ParsedGreeting::State::partial) {
    caller.watch.start(caller.socket.get(), EPOLLIN);
    return false;
  }
  if (state == ParsedGreeting::State::malformed || size != caller.size) {
    log_dismissal(caller.peer, "it is no MPA request of revision 1 or 2");
  } else if (greeting.markers) {
    log_dismissal(caller.peer, "it asks for MPA markers");
    caller.socket.write(encode_rejection(greeting, std::nullopt));
  } else {
    pass_on(caller, greeting);
  }
  return true;
} catch (const std::exception& failure) {
  log_dismissal(caller.peer, failure.what());
  return true;
}

void Listener::pass_on(Caller& caller, const Greeting& greeting) {
  caller.watch.stop();
  // A requester that states no depths may still want to read.
  const Depths depths = greeting.enhanced ? greeting.enhanced->depths : Depths{1, 1};
  host_.request_arrived(std::make_unique<Request>(std::move(caller.socket), caller.peer,
                                                  port_for(qualifier_), greeting),
                        {.address = caller.peer,
                         .private_data = greeting.private_data,
                         .reads_in = depths.in,
                         .reads_out = depths.out});
}

bool Listener::make_room() noexcept {
  if (callers_.empty() || Clock::now() < callers_.front().since + least_hearing) return false;
  dismiss_oldest("it is silent, and others are waiting");
  return true;
}

void Listener::dismiss_oldest(const char* why) noexcept {
  // It may be this process that was slow, and the request may be there by now.
  if (!hear(callers_.front())) log_dismissal(callers_.front().peer, why);
  callers_.pop_front();
}

void Listener::dismiss_overdue() noexcept {
  while (!callers_.empty()) {
    const Deadline deadline = callers_.front().since + transport_.settings().handshake_timeout;
    if (Clock::now() < deadline) return overdue_timer_.start(deadline);
    dismiss_oldest("no MPA request came within DAPL_TCP_HANDSHAKE_MS");
  }
}

/// The socket stays readable, so watching it would spin. Callers wait in the kernel's backlog.
void Listener::rest() noexcept {
  watch_.stop();
  rest_timer_.start(rest_time);
}

void Listener::resume() noexcept try {
  watch_.start(socket_.get(), EPOLLIN);
} catch (const Error&) {
  rest();
}

}  // namespace dapl::tcp
