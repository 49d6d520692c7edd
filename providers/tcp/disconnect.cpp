// Every way in which an established connection ends.
#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "providers/tcp/connection.hpp"
#include "providers/tcp/transport.hpp"

namespace dapl::tcp {
namespace {

using Sentence = std::array<char, 256>;

/// Every IP path carries this much in one packet, so the MTU cannot be why less is lost.
constexpr std::size_t always_fits = 536;

double seconds(Clock::duration time) noexcept {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

Connection::~Connection() {
  if (peer_present_) write_output();
  const bool may_send = phase_ != Phase::awaiting_ready && disconnect_ != Disconnect::output_ended;
  phase_ = Phase::ended;
  transport_.stop_polling(*this);
  watch_.stop();
  if (!peer_present_) return;
  transport_.closer().close(std::move(socket_),
                            may_send ? outbound_.final_output() : BufferPool::Pointer());
}

void Connection::announce_exit() noexcept {
  outbound_.notify(Notice::closing);
  write_output();
}

void Connection::deliver_arrived() noexcept {
  // Bounded by what is there now, since a live peer could keep the socket filled for ever.
  for (std::size_t left = socket_.unread(); left != 0;) {
    const std::size_t count = receive();
    if (count == 0) return;
    left -= std::min(left, count);
  }
}

void Connection::begin_disconnect() noexcept {
  inbound_.begin_disconnect();
  receive_available();
}

// The peer closes its socket once it has taken every message, and that ends the handshake.
bool Connection::finish_disconnect() noexcept {
  disconnect_ = Disconnect::finishing;
  outbound_.notify(Notice::disconnect);
  flush();
  end_output_if_done();
  return false;
}

// A Dapple peer gets a notice rather than a FIN, so that it can tell this end is still there.
void Connection::end_output_if_done() noexcept {
  if (disconnect_ != Disconnect::finishing || outbound_.peer_kind() != PeerKind::other) return;
  if (phase_ == Phase::ended || outbound_.pending()) return;
  disconnect_ = Disconnect::output_ended;
  socket_.end_output();
}

void Connection::end_of_input(int error) noexcept {
  if (phase_ == Phase::awaiting_reply) return fail_connect(error);
  if (outbound_.terminated()) return end(Outcome::broken, {});
  // The kernel reports a socket's error only once. EPIPE means that a FIN came before the reset.
  if (error == 0) error = socket_error_;
  if (error == EFAULT) {
    return end(Outcome::broken, "registered memory was unmapped or protected while in use");
  }
  peer_present_ = false;
  if (phase_ == Phase::awaiting_ready) {
    return end(Outcome::broken, "the requester gave up before the accept");
  }
  if (error == ETIMEDOUT) return end_for_silence();
  if (error != 0 && error != EPIPE && error != ECONNRESET) {
    return end_with_errno(Outcome::broken, error, "the TCP connection failed");
  }

  socket_error_ = error;
  if (inbound_.backlog_messages() != 0) return keep_orphans();
  if (!inbound_.peer_closing()) {
    if (disconnect_ == Disconnect::finishing && outbound_.has_sent_messages() &&
        outbound_.peer_kind() == PeerKind::dapple) {
      return end(Outcome::broken,
                 "the peer died before confirming that it had taken every message");
    }
    if (error == ECONNRESET)
      return end_with_errno(Outcome::broken, error, "the TCP connection failed");
  }
  end(Outcome::disconnected, "the peer closed the connection");
}

/// The peer has gone, and its last messages have `orphan_timeout` to find the next receive.
void Connection::keep_orphans() noexcept {
  stall_ = Stall::orphaned;
  stalled_since_ = Clock::now();
  stall_timer_.start(orphan_timeout);
  transport_.stop_polling(*this);
  update_watch();
}

void Connection::drop_orphans() noexcept {
  const std::uint32_t count = std::max(inbound_.backlog_messages(), 1U);
  Sentence cause{};
  std::snprintf(cause.data(), cause.size(),
                "the peer has gone, and %s%u message%s that it sent found no receive for %.0f s",
                inbound_.backlog_full() ? "at least " : "", count, count == 1 ? "" : "s",
                seconds(Clock::now() - stalled_since_));
  end(Outcome::broken, cause.data());
}

/// The backlog is full, so a response behind it cannot be read until a receive is posted. The
/// consumer may well be waiting for that response first.
void Connection::check_blocked_response() noexcept {
  const Deadline now = Clock::now();
  stalled_since_ = outbound_.awaits_peer() ? std::min(stalled_since_, now) : never;
  if (stalled_since_ == never || now - stalled_since_ < orphan_timeout) return;
  Sentence cause{};
  std::snprintf(cause.data(), cause.size(),
                "the response to a read or write has waited %.0f s behind more than %u MiB of "
                "messages that have no receive; post receives before the peer sends",
                seconds(now - stalled_since_), window_size >> 20);
  outbound_.terminate({Cause::no_buffer}, cause.data());
  end(Outcome::broken, {});
}

std::size_t Connection::check_delivery() noexcept {
  const std::size_t undelivered = socket_.undelivered();
  if (undelivered == 0) return 0;
  const std::chrono::seconds timeout = transport_.settings().peer_timeout;
  const Delivery delivery = socket_.delivery();
  if (delivery.backing_off) socket_.limit_back_off(timeout);

  const Deadline now = Clock::now();
  if (!delivery.retransmitting || on_this_host_) {
    retransmission_.reset();
  } else if (!retransmission_ ||
             retransmission_->bytes_acknowledged != delivery.bytes_acknowledged) {
    retransmission_ = {now, delivery.bytes_acknowledged, delivery.packets_received};
  }
  // A host that is still sending packets is alive, so its silence is not the fault.
  if (retransmission_ && retransmission_->packets_received != delivery.packets_received) {
    if (now - retransmission_->since < timeout) return undelivered;
    Sentence cause{};
    const int length = std::snprintf(
        cause.data(), cause.size(),
        "packets still arrive from the peer's host, but it has acknowledged no data for %.0f s",
        seconds(now - retransmission_->since));
    if (undelivered > always_fits) {
      std::snprintf(cause.data() + length, cause.size() - length,
                    "; large packets are probably being lost, so check that the whole path carries "
                    "this host's MTU of %u",
                    delivery.path_mtu);
    }
    peer_present_ = false;
    socket_.reset_on_close();
    end(Outcome::broken, cause.data());
    return 0;
  }
  if (!delivery.answer_overdue || delivery.silence < timeout) return undelivered;
  end_of_input(ETIMEDOUT);
  return 0;
}

void Connection::end_for_silence() noexcept {
  socket_.reset_on_close();
  Sentence cause{};
  std::snprintf(cause.data(), cause.size(),
                "the peer's host has been silent for %.0f s (DAPL_TCP_PEER_TIMEOUT is %.0f)",
                seconds(socket_.delivery().silence), seconds(transport_.settings().peer_timeout));
  end(Outcome::broken, cause.data());
}

/// Only the first report to the host counts, so `cause` may be empty if Outbound has made one.
void Connection::end(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  if (std::exchange(phase_, Phase::ended) == Phase::ended) return;
  watch_.stop();
  handshake_timer_.stop();
  stall_timer_.stop();
  response_timer_.stop();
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
