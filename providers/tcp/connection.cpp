#include "providers/tcp/connection.hpp"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "providers/soft/causality.hpp"
#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

// What one connection may do before the others get a turn.
constexpr int reads_per_turn = 20;
constexpr int writes_per_turn = 4;

/// Beyond this, joining messages saves too little to be worth the wait.
constexpr std::size_t max_deferred_bytes = std::size_t{48} * 1024;
/// Enough for the end of one frame and the header of the next, with a small message between them.
constexpr std::size_t bulk_lookahead = 256;

/// How long what a departed peer sent waits for its next receive. Consumers sleep for a second
/// before they post one, and wait for three to hear of a disconnect.
constexpr auto last_call_grace = 1500ms;
constexpr auto stall_probe_interval = 200ms;

}  // namespace

Connection::Connection(Transport& transport, ConnectionHost& host,
                       const ConnectionSpec& spec) noexcept
    : soft::Connection(transport.keys(), spec.zone),
      transport_(transport),
      host_(host),
      outbound_(host, transport.keys(), requester(), transport.buffers()),
      inbound_(host, transport.keys(), requester(), outbound_),
      depths_{static_cast<std::uint16_t>(spec.reads_in),
              static_cast<std::uint16_t>(spec.reads_out)},
      watch_(transport.reactor(), [this](std::uint32_t events) { on_ready(events); }),
      handshake_timer_(transport.reactor(), [this] { on_handshake_timer(); }),
      stall_timer_(transport.reactor(), [this] { on_stall_timer(); }) {}

Connection::~Connection() {
  if (peer_present_) flush();
  phase_ = Phase::ended;
  transport_.cool(*this);
  watch_.stop();
  if (peer_present_) transport_.closer().close(std::move(socket_), outbound_.last_words());
}

// The first request after a poll goes at once. Any that follow it before the next poll are a burst,
// and go together.
void Connection::post_request(const Work& work) noexcept {
  if (wants_to_write_) return;
  if (std::exchange(written_in_round_, transport_.round()) == transport_.round()) {
    deferred_bytes_ += min_frame_size + work.length;
    if (deferred_bytes_ < max_deferred_bytes && transport_.defer(*this)) return;
  }
  flush();
}

void Connection::flush() noexcept {
  DeferredHook::unlink();
  deferred_bytes_ = 0;
  // After a Terminate has been decided on, the responses owed before it still go.
  const bool may_write =
      phase_ == Phase::open || (phase_ == Phase::ended && outbound_.terminated());
  if (!may_write || write_error_ != 0) return;

  Batch& batch = transport_.batch();
  bool more = false;
  for (int turn = 0; !more && outbound_.pending() && outbound_.fill(batch); ++turn) {
    soft::before_sending();
    const Transfer written = socket_.write(batch.vectors());
    if (written.error != 0 && !written.would_block()) [[unlikely]] {
      write_error_ = written.error;
      // The socket itself is sound, so it would never report an end.
      if (write_error_ != EPIPE && write_error_ != ECONNRESET) return end_of_input(write_error_);
      break;
    }
    transport_.watch_delivery(*this);
    outbound_.commit(batch, written.count);
    more = written.count != batch.size() || turn + 1 == writes_per_turn;
  }
  if (outbound_.terminated()) [[unlikely]] {
    return end(Outcome::broken, {});
  }
  if (std::exchange(wants_to_write_, more) != more) update_watch();
}

void Connection::on_ready(std::uint32_t events) noexcept {
  if (phase_ == Phase::requesting) return write_request();
  if (phase_ == Phase::awaiting_reply) return read_reply();
  if ((events & ~EPOLLOUT) != 0) {
    if (stall_ != Stall::none) {
      on_ready_while_stalled(events);
    } else if (receive() && phase_ == Phase::open && stall_ == Stall::none) {
      transport_.heat(*this);
    }
  }
  if ((events & EPOLLOUT) != 0) flush();
}

bool Connection::receive() noexcept {
  bool progress = false;
  bool more = true;
  for (int turn = 0; more && turn < reads_per_turn; ++turn) {
    if (stall_ != Stall::none || phase_ == Phase::ended || !borrow_input()) break;
    const Transfer got = read_some(more);
    if (got.would_block() && !outbound_.terminated()) {
      if (input_->empty()) input_.reset();
      break;
    }
    soft::after_receiving();
    progress = true;
    if (got.count == 0) {
      end_of_input(got.error);
      break;
    }
    nudges_left_ = 0;
    written_in_round_ = 0;
    if (phase_ == Phase::listening) phase_ = Phase::open;
    consume_input();
  }
  return progress;
}

bool Connection::borrow_input() noexcept {
  if (!input_) input_ = transport_.buffers().borrow();
  if (!input_) end(Outcome::broken, "there is no memory left for the connection's input");
  return input_ != nullptr;
}

// Only a frame's header says where its payload belongs, so each read of a large message takes the
// rest of one payload, straight into place, and the next header.
Transfer Connection::read_some(bool& more) noexcept {
  std::array<iovec, 64> vectors;
  soft::Cursor::Described direct;
  if (input_->empty()) direct = inbound_.destination(std::span(vectors).first(vectors.size() - 1));
  std::span<std::byte> room = input_->room();
  if (inbound_.in_bulk()) room = room.first(bulk_lookahead);

  vectors[direct.vectors] = {room.data(), room.size()};
  const Transfer got = direct.vectors == 0
                           ? socket_.read(room)
                           : socket_.read(std::span(vectors).first(direct.vectors + 1));
  const std::size_t placed = std::min(got.count, direct.bytes);
  inbound_.placed(placed);
  input_->grow(got.count - placed);
  more = got.count == direct.bytes + room.size();
  return got;
}

void Connection::consume_input() noexcept {
  Bytes rest = input_->bytes();
  Inbound::Stop stop = inbound_.consume(rest);
  if (stop == Inbound::Stop::ready) [[unlikely]] {
    handshake_timer_.stop();
    establish(Phase::open, {});
    stop = inbound_.consume(rest);
  }
  input_->drop(input_->bytes().size() - rest.size());
  if (rest.empty()) input_.reset();

  if (stop == Inbound::Stop::terminated) return end(Outcome::broken, {});
  if (stop == Inbound::Stop::stalled) {
    if (stall_ == Stall::none) stall_ = Stall::fresh;
    // Only the reactor can now tell of the peer's end.
    transport_.cool(*this);
  } else if (std::exchange(stall_, Stall::none) > Stall::fresh) {
    stall_timer_.stop();
    update_watch();
  }
  // The input may have asked for a response, or have answered what a request was waiting for.
  if (!wants_to_write_ && outbound_.pending()) flush();
}

void Connection::receive_available() noexcept {
  if (stall_ == Stall::none || phase_ == Phase::ended) return;
  if (stall_ != Stall::fresh) start_stall_timer();
  consume_input();
}

void Connection::start_stall_timer() noexcept {
  stall_timer_.start(stall_ == Stall::last_call ? last_call_grace : stall_probe_interval);
}

// Most stalls are over before anything else happens, so the watch is changed only now.
void Connection::on_ready_while_stalled(std::uint32_t events) noexcept {
  if (stall_ == Stall::last_call) return;
  const bool peer_gone = (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  stall_ = peer_gone ? Stall::last_call : Stall::backed_up;
  start_stall_timer();
  update_watch();
}

void Connection::on_stall_timer() noexcept {
  if (stall_ == Stall::backed_up) {
    // A dead peer's FIN may be stuck behind its data, but its kernel answers input with a reset.
    start_stall_timer();
    outbound_.send_empty(Ready::write);
    return flush();
  }
  // The messages are lost, but a Terminate behind them says that the end was no orderly one.
  inbound_.skim();
  consume_input();
}

bool Connection::check_delivery() noexcept {
  if (socket_.undelivered() == 0) return false;
  if (!socket_.unanswered_for(transport_.settings().peer_timeout)) return true;
  end_of_input(ETIMEDOUT);
  return false;
}

void Connection::end_of_input(int error) noexcept {
  if (phase_ == Phase::awaiting_reply) return fail_connect(error);
  if (outbound_.terminated()) return end(Outcome::broken, {});
  // A failed write uses up the socket's error. EPIPE means that a FIN came before the reset.
  if (error == 0) error = write_error_;
  if (error == EFAULT) {
    return end(Outcome::broken, "registered memory was unmapped or protected while in use");
  }
  peer_present_ = false;
  if (phase_ == Phase::awaiting_ready) {
    end(Outcome::broken, "the requester gave up before the accept");
  } else if (error == 0 || error == EPIPE) {
    end(Outcome::disconnected, "the peer closed the connection");
  } else if (error == ETIMEDOUT) {
    socket_.reset_on_close();
    end(Outcome::broken, "the peer's host has not answered for DAPL_TCP_PEER_TIMEOUT seconds");
  } else {
    end_with_errno(Outcome::broken, error, "the TCP connection failed");
  }
}

void Connection::set_polled(bool polled) noexcept {
  if (std::exchange(polled_, polled) != polled) update_watch();
}

void Connection::update_watch() noexcept {
  // A hang-up cannot be masked, so the last call goes unwatched.
  if (phase_ == Phase::ended || stall_ == Stall::last_call) return watch_.stop();
  if (polled_ && !wants_to_write_) return watch_.stop();
  std::uint32_t events = stall_ == Stall::backed_up ? EPOLLRDHUP : EPOLLIN;
  if (wants_to_write_) events |= EPOLLOUT;
  try {
    watch_.start(socket_.get(), events);
  } catch (const Error& failure) {
    end(Outcome::broken, failure.what());
  }
}

/// The host heeds only the first report, so `cause` may be empty if it has had one.
void Connection::end(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  if (std::exchange(phase_, Phase::ended) == Phase::ended) return;
  watch_.stop();
  handshake_timer_.stop();
  stall_timer_.stop();
  host_.ended(outcome, cause, reject_data);
}

void Connection::end_with_errno(Outcome outcome, int error, const char* format, ...) noexcept {
  std::array<char, 96> attempt{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(attempt.data(), attempt.size(), format, arguments);
  va_end(arguments);
  end(outcome, Error::from_errno(error, DAT_NO_SUBTYPE, "%s", attempt.data()).what());
}

}  // namespace dapl::tcp
