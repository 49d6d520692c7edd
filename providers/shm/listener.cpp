#include "providers/shm/listener.hpp"

#include <cerrno>
#include <cinttypes>

namespace dapl::shm {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_silent_callers = 128;
constexpr Clock::duration pause_when_starved = 50ms;
constexpr int accepts_per_turn = 16;

}  // namespace

Listener::Caller::Caller(Listener& listener, Socket accepted, pid_t process)
    : socket(std::move(accepted)),
      peer(process),
      watch(listener.adapter_.reactor(),
            [&listener, this](std::uint32_t) { listener.hear(*this); }),
      timer(listener.adapter_.reactor(),
            [&listener, this] { listener.hear_last(*this, "the peer sent no request in time"); }) {
  watch.start(socket.get(), EPOLLIN);
  timer.start(max_silence);
}

Listener::Listener(TransportHost& adapter, ListenerHost& host, std::optional<Qualifier> qualifier)
    : adapter_(adapter),
      host_(host),
      socket_(Socket::open(DAT_RESOURCE_DEVICE)),
      watch_(adapter.reactor(), [this](std::uint32_t) { accept_callers(); }),
      resume_(adapter.reactor(), [this] {
        resume_.start(pause_when_starved);  // in case the next line throws
        watch_.start(socket_.get(), EPOLLIN);
        resume_.stop();
      }) {
  if (!qualifier) {
    bind_any();
  } else if (const int failure = socket_.listen(qualifier_ = *qualifier)) {
    throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on qualifier %" PRIu64,
                            qualifier_);
  }
  watch_.start(socket_.get(), EPOLLIN);
}

// Consumers keep such a qualifier in a 16-bit port. The search starts somewhere new each time, so
// that a latecomer to a listener that has gone does not reach the next one.
void Listener::bind_any() {
  constexpr Qualifier first = 32768;
  constexpr Qualifier count = 65536 - first;
  const auto start = static_cast<Qualifier>(Clock::now().time_since_epoch().count());
  for (Qualifier tried = 0; tried < count; ++tried) {
    qualifier_ = first + (start + tried) % count;
    const int failure = socket_.listen(qualifier_);
    if (failure == 0) return;
    if (failure != EADDRINUSE) {
      throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on any qualifier");
    }
  }
  throw Error(DAT_CONN_QUAL_IN_USE, "every qualifier from 32768 to 65535 is in use");
}

void Listener::accept_callers() {
  for (int count = 0; count < accepts_per_turn; ++count) {
    Socket socket = socket_.accept();
    if (!socket) {
      if (errno != EAGAIN && errno != ECONNABORTED) pause(errno);
      return;
    }
    starved_ = false;
    const std::optional<pid_t> peer = socket.peer_of_same_user();
    if (!peer) {
      note_refusal("the peer is another user's process");
      continue;
    }
    if (callers_.size() == max_silent_callers) {
      hear_last(callers_.front(), "too many peers have connected and sent no request");
    }
    hear(callers_.emplace_back(*this, std::move(socket), *peer));
  }
}

// The socket stays readable while the kernel holds the caller, so watching it would spin.
void Listener::pause(int failure) noexcept {
  watch_.stop();
  resume_.start(pause_when_starved);
  if (std::exchange(starved_, true)) return;
  const Error error =
      Error::from_errno(failure, DAT_RESOURCE_TEP,
                        "connection requests for qualifier %" PRIu64 " must wait", qualifier_);
  dat::log(dat::Topic::error, "%s: %s", adapter_.name().c_str(), error.what());
}

// The silence may have been this process's own, if it was stopped.
void Listener::hear_last(Caller& caller, const char* cause) {
  if (hear(caller)) return;
  note_refusal(cause);
  dismiss(caller);
}

bool Listener::hear(Caller& caller) {
  Packet packet;
  const Socket::Received received = caller.socket.receive(packet);
  if (received == Socket::Received::nothing) return false;
  caller.watch.stop();
  Socket socket = std::move(caller.socket);
  const pid_t peer = caller.peer;
  dismiss(caller);
  if (received != Socket::Received::packet) return true;

  const auto decoded = decode_greeting(packet.bytes());
  const auto* greeting = std::get_if<Greeting>(&decoded);
  if (greeting == nullptr || greeting->step != Greeting::Step::request) {
    const GreetingFault fault =
        greeting == nullptr ? std::get<GreetingFault>(decoded) : GreetingFault::malformed;
    // The answer bears this end's version, so the peer can tell its user the same.
    if (fault == GreetingFault::other_version) socket.send({.step = Greeting::Step::reject});
    note_refusal(describe(fault));
    return true;
  }
  host_.request_arrived(std::make_unique<Request>(std::move(socket), peer),
                        {.address = Address::loopback(),
                         .private_data = greeting->private_data,
                         .reads_in = greeting->reads_in,
                         .reads_out = greeting->reads_out});
  return true;
}

void Listener::dismiss(const Caller& caller) noexcept {
  callers_.remove_if([gone = &caller](const Caller& each) { return &each == gone; });
}

// Off by default: a stranger must not be able to fill the log.
void Listener::note_refusal(const char* cause) const noexcept {
  dat::log(dat::Topic::connection, "%s: dropped a connection to qualifier %" PRIu64 ": %s",
           adapter_.name().c_str(), qualifier_, cause);
}

}  // namespace dapl::shm
