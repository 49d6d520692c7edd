#include "providers/tcp/connection.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "providers/soft/causality.hpp"
#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

// What one connection may do before the others get a turn.
constexpr int reads_per_turn = 20;
constexpr int writes_per_turn = 4;

/// Deferred requests are written once they add up to this; a larger batch would save little more.
constexpr std::size_t max_deferred_bytes = std::size_t{48} * 1024;
/// Enough for the end of one frame and the header of the next, with a small message between them.
constexpr std::size_t bulk_lookahead = 256;

/// After a stall this long, input is moved to the backlog, so that a peer that wants to close need
/// not wait for this end's consumer. With the backlog full, the peer is probed at this interval.
constexpr auto stall_interval = 100ms;

}  // namespace

Connection::Connection(Transport& transport, ConnectionHost& host,
                       const ConnectionSpec& spec) noexcept
    : soft::Connection(transport.keys(), spec.zone),
      transport_(transport),
      host_(host),
      outbound_(host, transport.keys(), requester(), transport.buffers()),
      inbound_(host, transport.keys(), requester(), outbound_, transport.buffers()),
      depths_{static_cast<std::uint16_t>(spec.reads_in),
              static_cast<std::uint16_t>(spec.reads_out)},
      watch_(transport.reactor(), [this](std::uint32_t events) { on_ready(events); }),
      handshake_timer_(transport.reactor(), [this] { on_handshake_timer(); }),
      stall_timer_(transport.reactor(), [this] { on_stall_timer(); }),
      response_timer_(transport.reactor(), [this] {
        response_delay_.on_timeout();
        flush();
      }) {}

// The first request after a poll goes at once. Any that follow it before the next poll are a burst,
// and go together.
void Connection::post_request(const Work& work) noexcept {
  response_delay_.on_request();
  transport_.note_request();
  if (wants_to_write_) return;
  if (std::exchange(written_in_round_, transport_.round()) == transport_.round()) {
    deferred_bytes_ += min_frame_size + work.length;
    if (deferred_bytes_ < max_deferred_bytes && transport_.defer(*this)) return;
  }
  flush();
}

void Connection::flush() noexcept {
  write_output();
  if (phase_ != Phase::open) return;
  if (disconnect_ != Disconnect::none) [[unlikely]] {
    end_output_if_done();
  }
  // What the output now waits for may be behind a message that has no receive.
  const bool stalled = stall_ == Stall::fresh || stall_ == Stall::paused;
  if (stalled && outbound_.awaits_peer() && !inbound_.backlog_full()) consume_input();
}

void Connection::write_output() noexcept {
  DeferredHook::unlink();
  deferred_bytes_ = 0;
  response_timer_.stop();
  // After a Terminate has been decided on, the responses owed before it still go.
  const bool may_write =
      phase_ == Phase::open || (phase_ == Phase::ended && outbound_.terminated());
  if (!may_write || socket_error_ != 0 || disconnect_ == Disconnect::output_ended) return;

  Batch& batch = transport_.batch();
  bool more = false;
  for (int turn = 0; !more && outbound_.pending() && outbound_.fill(batch); ++turn) {
    soft::before_sending();
    // A card does not mind that a message has uninitialised bytes in it.
    if (transport_.settings().memcheck) checkers::mute_memcheck(true);
    const Transfer written = socket_.write(batch.vectors());
    if (transport_.settings().memcheck) checkers::mute_memcheck(false);
    if (written.error != 0 && !written.would_block()) [[unlikely]] {
      socket_error_ = written.error;
      // After an error such as EFAULT the socket is still sound, so no read would report an end.
      if (socket_error_ != EPIPE && socket_error_ != ECONNRESET) return end_of_input(socket_error_);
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
    } else if (receive() != 0 && phase_ == Phase::open && stall_ == Stall::none) {
      transport_.note_input(*this);
    }
  }
  if ((events & EPOLLOUT) != 0) flush();
}

std::size_t Connection::receive() noexcept {
  std::size_t count = 0;
  bool more = true;
  for (int turn = 0; more && turn < reads_per_turn; ++turn) {
    if (stall_ != Stall::none || phase_ == Phase::ended || !acquire_input()) break;
    const Transfer got = read_some(more);
    if (got.would_block() && !outbound_.terminated()) {
      if (input_->empty()) input_.reset();
      break;
    }
    soft::after_receiving();
    count += std::max<std::size_t>(got.count, 1);
    if (got.count == 0) {
      end_of_input(got.error);
      break;
    }
    repeats_left_ = 0;
    written_in_round_ = 0;
    if (phase_ == Phase::awaiting_first_frame) phase_ = Phase::open;
    consume_input();
  }
  return count;
}

bool Connection::acquire_input() noexcept {
  if (!input_) input_ = transport_.buffers().acquire();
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
  if (inbound_.in_bulk()) {
    room = room.first(bulk_lookahead);
  } else if (const Bytes held = input_->bytes(); held.size() >= length_size) {
    // A large frame that has to be taken whole, as for its CRC. Reading far past its end would
    // leave much of the next one to be moved to the front of the buffer.
    const std::size_t size = frame_size(held.data());
    if (size > Buffer::capacity / 2 && size > held.size()) {
      room = room.first(size - held.size() + bulk_lookahead);
    }
  }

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
  Bytes rest = input_ ? input_->bytes() : Bytes();
  Inbound::Stop stop = inbound_.consume(rest);
  if (stop == Inbound::Stop::ready) [[unlikely]] {
    handshake_timer_.stop();
    establish(Phase::open, {});
    stop = inbound_.consume(rest);
  }
  if (rest.empty()) {
    input_.reset();
  } else {
    input_->drop(input_->bytes().size() - rest.size());
  }

  if (stop == Inbound::Stop::terminated) return end(Outcome::broken, {});
  if (stop == Inbound::Stop::disconnect) {
    write_output();
    return end(Outcome::disconnected, "the peer disconnected");
  }
  if (stop == Inbound::Stop::stalled) {
    if (stall_ == Stall::none) stall_ = Stall::fresh;
    // The socket is no longer read, so only the reactor can notice a hang-up.
    transport_.stop_polling(*this);
    // A response may be stuck in the input already, with no event to come.
    if (stall_ == Stall::fresh && inbound_.backlog_full()) pause_input();
  } else if (std::exchange(stall_, Stall::none) > Stall::fresh) {
    stall_timer_.stop();
    stalled_since_ = never;
    update_watch();
  }
  if (response_delay_.on_input(outbound_.owes_only_confirmation())) {
    response_timer_.start(ResponseDelay::limit);
  } else if (!wants_to_write_ && outbound_.pending()) {
    // The input asked for a response, or answered what a request was waiting for.
    flush();
  } else if (disconnect_ != Disconnect::none) [[unlikely]] {
    end_output_if_done();
  }
}

void Connection::receive_available() noexcept {
  if (!inbound_.needs_receive() || phase_ == Phase::ended) return;
  stalled_since_ = never;
  if (stall_ == Stall::orphaned) keep_orphans();
  consume_input();
}

// Most stalls end before the socket's next event, so changing the epoll set is put off until then.
void Connection::on_ready_while_stalled(std::uint32_t events) noexcept {
  if (stall_ == Stall::orphaned) return;
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
    return inbound_.backlog_full() ? keep_orphans() : read_ahead();
  }
  pause_input();
}

void Connection::pause_input() noexcept {
  stall_ = Stall::paused;
  stall_timer_.start(stall_interval);
  update_watch();
}

void Connection::read_ahead() noexcept {
  inbound_.read_ahead();
  consume_input();
}

void Connection::on_stall_timer() noexcept {
  if (stall_ == Stall::orphaned) return drop_orphans();
  if (!inbound_.backlog_full()) return read_ahead();
  stall_timer_.start(stall_interval);
  // A dead peer's FIN may be stuck behind its data, but its kernel answers input with a reset.
  outbound_.send_empty(Ready::write);
  flush();
  check_blocked_response();
}

Obstacle Connection::obstacle() const noexcept {
  if (phase_ != Phase::open) return Obstacle::none;
  if (inbound_.needs_receive()) return Obstacle::receive;
  const Delivery delivery = socket_.delivery();
  if (delivery.retransmitting || delivery.answer_overdue) return Obstacle::peer_host;
  return wants_to_write_ || outbound_.lacks_window() ? Obstacle::credit : Obstacle::none;
}

void Connection::set_polled(bool polled) noexcept {
  if (std::exchange(polled_, polled) != polled) update_watch();
}

void Connection::update_watch() noexcept {
  // A hang-up cannot be masked, so the socket of a peer that has gone is not watched.
  if (phase_ == Phase::ended || stall_ == Stall::orphaned) return watch_.stop();
  if (polled_ && !wants_to_write_) return watch_.stop();
  std::uint32_t events = stall_ == Stall::paused ? EPOLLRDHUP : EPOLLIN;
  if (wants_to_write_) events |= EPOLLOUT;
  try {
    watch_.start(socket_.get(), events);
  } catch (const Error& failure) {
    end(Outcome::broken, failure.what());
  }
}

}  // namespace dapl::tcp
