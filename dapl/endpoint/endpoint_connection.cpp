// Making and ending an endpoint's connection.

#include <algorithm>

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/event/extension_events.hpp"
#include "dapl/ia/failure.hpp"

namespace dapl {
namespace {

using namespace std::chrono_literals;

constexpr auto first_pause = 2ms;
constexpr auto longest_pause = 100ms;

Input input_for(Outcome outcome) {
  switch (outcome) {
    case Outcome::refused: return Input::refused;
    case Outcome::peer_rejected: return Input::peer_rejected;
    case Outcome::unreachable: return Input::unreachable;
    case Outcome::timed_out: return Input::timed_out;
    case Outcome::disconnected: return Input::disconnected;
    case Outcome::broken: break;
  }
  return Input::broken;
}

void count(Tally& tally, Outcome outcome) {
  switch (outcome) {
    case Outcome::refused: ++tally.refusals; break;
    case Outcome::peer_rejected: ++tally.peer_rejections; break;
    case Outcome::timed_out: ++tally.time_outs; break;
    case Outcome::unreachable:
    case Outcome::broken: ++tally.failures; break;
    case Outcome::disconnected: break;
  }
}

}  // namespace

Endpoint::Attempt::Attempt(Endpoint& endpoint, Bytes data, Deadline until)
    : private_data(data.begin(), data.end()),
      deadline(until),
      last_retry(std::min(until, Clock::now() + refusal_grace)),
      pause(first_pause),
      timer(endpoint.adapter().reactor(), [&endpoint] { endpoint.attempt_timer_expired(); }) {}

DAT_RETURN Endpoint::check_ready(Input input) const noexcept {
  if (const DAT_RETURN refusal = check(input)) return refusal;
  const bool active = input == Input::connect;
  if (!links_.connect_evd) {
    return dat::fail(
        dat::invalid_handle(active ? DAT_INVALID_HANDLE_EVD_CONN : DAT_INVALID_HANDLE_EP),
        "%s: the endpoint has no connection EVD of its own IA; give it one with dat_ep_modify",
        adapter().label());
  }
  if (!links_.pz) {
    return dat::fail(active ? dat::invalid_state(DAT_INVALID_STATE_EP_NOTREADY)
                            : dat::invalid_handle(DAT_INVALID_HANDLE_EP),
                     "%s: the endpoint has no PZ; give it one with dat_ep_modify",
                     adapter().label());
  }
  return DAT_SUCCESS;
}

ConnectionSpec Endpoint::connection_spec() const noexcept {
  const auto unsigned_count = [](DAT_COUNT value) { return static_cast<std::uint32_t>(value); };
  const Srq* srq = links_.srq.get();
  return {.zone = links_.pz->zone(),
          .service = attributes_.service(),
          .request_depth = unsigned_count(attributes_->max_request_dtos),
          .receive_depth = unsigned_count(attributes_->max_recv_dtos),
          .send_segments = unsigned_count(attributes_->max_request_iov),
          .receive_segments = unsigned_count(attributes_->max_recv_iov),
          .reads_in = unsigned_count(attributes_->max_rdma_read_in),
          .reads_out = unsigned_count(attributes_->max_rdma_read_out),
          .shared_queue = srq != nullptr ? srq->device_queue() : nullptr,
          .solicited_only =
              (attributes_->recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0};
}

void Endpoint::reserve_connection() {
  if (!links_.pz) return;
  reserved_ = adapter().transport().reserve_connection(*this, connection_spec());
  if (reserved_) adapter().tally().connections.add(1);
}

/// Runs `start` on the connection, made for the purpose if need be and dropped again if it throws.
template <class Start>
void Endpoint::with_connection(Start&& start) {
  if (connection_) return std::forward<Start>(start)(*connection_);
  connection_ = std::move(reserved_);
  if (!connection_) {
    connection_ = adapter().transport().create_connection(*this, connection_spec());
    adapter().tally().connections.add(1);
  }
  try {
    std::forward<Start>(start)(*connection_);
  } catch (...) {
    drop_connection();
    throw;
  }
}

void Endpoint::drop_connection() noexcept {
  if (connection_ || reserved_) --adapter().tally().connections.live;
  connection_.reset();
  reserved_.reset();
  outcome_.reset();
  established_early_ = awaiting_peer_ = false;
  SrqWaiter::unlink();
}

DAT_RETURN Endpoint::connect(const Address& address, Qualifier qualifier, DAT_TIMEOUT timeout,
                             Bytes private_data) {
  const bool datagram = attributes_.service() == Service::datagram;
  // An endpoint that belongs to a request is introduced only by accepting that request.
  const Input input = datagram && state_ == states::connected ? Input::introduce : Input::connect;
  if (const DAT_RETURN refusal = check_ready(input)) return refusal;

  const ConnectSpec spec{address.with_port(0), qualifier, private_data, deadline_after(timeout)};
  auto attempt = datagram ? nullptr : std::make_unique<Attempt>(*this, private_data, spec.deadline);
  with_connection([&spec](Connection& connection) { connection.connect(spec); });

  remote_address_ = spec.address;
  remote_qualifier_ = qualifier;
  attempt_ = std::move(attempt);
  if (attempt_) attempt_->timer.start(spec.deadline);
  ++connects_;
  ++adapter().tally().connects;
  return begin(datagram ? Input::introduce : Input::connect);
}

DAT_RETURN Endpoint::accept(Request& request, const RequestInfo& info, Qualifier qualifier,
                            bool offered, Bytes private_data) {
  const bool datagram = attributes_.service() == Service::datagram;
  const Input input = offered ? Input::accept_offered : Input::accept;
  if (const DAT_RETURN refusal =
          check_ready(datagram && state_ == states::connected ? Input::introduce : input)) {
    return refusal;
  }
  if (info.service != attributes_.service()) {
    return dat::fail(dat::invalid_handle(DAT_INVALID_HANDLE_EP),
                     "%s: cannot accept: the request and the endpoint are not both RC, UC or UD",
                     adapter().label());
  }
  with_connection([&](Connection& connection) { connection.accept(request, private_data); });

  remote_address_ = info.address.with_port(0);
  remote_qualifier_ = info.address.port();
  local_qualifier_ = qualifier;
  ++adapter().tally().accepts;
  return begin(datagram ? Input::introduce : input);
}

/// A provider may finish its handshake inside connect or accept, before the state has moved.
DAT_RETURN Endpoint::begin(Input input) noexcept {
  apply(input);
  if (std::exchange(established_early_, false)) become_established();
  return DAT_SUCCESS;
}

void Endpoint::attempt_timer_expired() noexcept {
  if (connection_) return ended(Outcome::timed_out, "the peer did not answer within the time-out");
  try {
    with_connection([this](Connection& connection) {
      connection.connect(
          {remote_address_, remote_qualifier_, attempt_->private_data, attempt_->deadline});
    });
    if (attempt_) attempt_->timer.start(attempt_->deadline);
  } catch (...) {
    ended(Outcome::broken, current_error(&adapter()).what());
  }
}

bool Endpoint::retry_later() noexcept {
  // The try must have time to be refused again, or a refusal would turn into a time-out.
  if (!attempt_ || Clock::now() + 2 * attempt_->pause >= attempt_->last_retry) return false;
  drop_connection();
  failure_.clear();
  attempt_->timer.start(attempt_->pause);
  attempt_->pause = std::min<Clock::duration>(2 * attempt_->pause, longest_pause);
  return true;
}

void Endpoint::established(std::uint16_t local_port, Bytes private_data) noexcept {
  if (outcome_) return;
  carried_ = keep(private_data);
  if (outcome_) return;
  if (local_qualifier_ == 0) local_qualifier_ = local_port;
  if (transition(state_, Input::established).action == Action::ignore) {
    established_early_ = state_ != states::connected && state_ != states::disconnected;
  } else {
    become_established();
  }
}

void Endpoint::become_established() noexcept {
  Tally& tally = adapter().tally();
  ++(attempt_ ? tally.established_actively : tally.established_passively);
  attempt_.reset();
  if (dat::logging(dat::Topic::connection)) {
    dat::log(dat::Topic::connection, "%s: EP %p is connected to %s, qualifier %ju",
             adapter().label(), handle(), remote_address_.text().c_str(), remote_qualifier_);
  }
  apply(Input::established);
  check_watermarks();
}

void Endpoint::ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  if (outcome_ || (!connection_ && !attempt_)) return;
  outcome_ = outcome;
  adapter().settle_later(*this);
  if (outcome != Outcome::disconnected || state_ == states::active || state_ == states::accepting) {
    note_failure(cause);
  }
  if (outcome == Outcome::peer_rejected) carried_ = keep(reject_data);
}

void Endpoint::device_error() noexcept {
  ++adapter().tally().device_errors;
  // An endpoint with an SRQ raises the same event when it closes.
  if (!links_.srq) adapter().raise(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
}

void Endpoint::settle() noexcept {
  if (!outcome_) release_held();
  if (outcome_) {
    const Outcome outcome = *outcome_;
    if (outcome == Outcome::refused && retry_later()) return;
    // A flushed buffer is the consumer's again, so nothing is flushed under a running copy.
    if (!quiesce()) return adapter().settle_again_soon(*this);
    count(adapter().tally(), outcome);
    apply(input_for(outcome));
    // A datagram endpoint that has no peer yet keeps its state, and starts afresh next time.
    drop_connection();
  } else if (state_ == states::draining && outstanding_requests() == 0 &&
             !std::exchange(awaiting_peer_, true) && connection_->finish_disconnect()) {
    ended(Outcome::disconnected, {});
  }
}

DAT_RETURN Endpoint::disconnect(DAT_CLOSE_FLAGS flags) noexcept {
  if (flags == DAT_CLOSE_GRACEFUL_FLAG) {
    if (state_ == states::connected && !outcome_) connection_->begin_disconnect();
    return apply(Input::drain);
  }
  if (state_ != states::connected && state_ != states::draining) return apply(Input::abort);
  if (!outcome_) connection_->deliver_arrived();
  // What has arrived may be the peer's refusal, and then that is how the connection ends.
  if (!outcome_ && quiesce()) return apply(Input::abort);
  ended(Outcome::disconnected, {});
  return apply(Input::drain);
}

void Endpoint::close() noexcept {
  attempt_.reset();
  drop_connection();
  flush();
}

Endpoint::Carried Endpoint::keep(Bytes private_data) noexcept {
  if (private_data.empty() && attributes_.service() != Service::datagram) return {};
  try {
    return {private_data_.keep(private_data), static_cast<DAT_COUNT>(private_data.size())};
  } catch (const std::bad_alloc&) {
    ended(Outcome::broken, "there was no memory for the peer's private data");
    return {};
  }
}

void Endpoint::note_failure(std::string_view cause) noexcept {
  try {
    failure_ = cause;
    if (remote_address_.family() == AF_UNSPEC) return;
    failure_ += " (peer " + remote_address_.text() + ", qualifier " +
                std::to_string(remote_qualifier_) + ")";
  } catch (const std::bad_alloc&) {  // The event still tells what happened, if not why.
  }
}

void Endpoint::raise(DAT_EVENT_NUMBER number, Carried carried,
                     const DAT_IB_EXTENSION_EVENT_DATA* extension) noexcept {
  if (!links_.connect_evd) return;
  links_.connect_evd->post(number, true, [&](QueuedEvent& queued) {
    queued.event.event_data.connect_event_data = {handle(), carried.size, carried.data};
    if (extension != nullptr) attach(queued.event, *extension);
  });
}

void Endpoint::peer_found(const DatagramPeer& peer, Bytes private_data) noexcept {
  const Carried carried = keep(private_data);
  auto data =
      extension_data(peer.passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH, true);
  data.remote_ah.ah = static_cast<ibv_ah*>(peer.route);
  data.remote_ah.qpn = peer.queue_number;
  std::memcpy(&data.remote_ah.ia_addr, peer.address.get(), peer.address.size());
  data.context.as_ptr = carried.data;
  // Accepting an offered request may report before the endpoint has left the request.
  if (state_ != states::connected) apply(Input::introduce);
  apply(Input::peer_found);
  raise(event_number(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED), carried, &data);
}

void Endpoint::peer_failed(const Address& peer, Outcome outcome, std::string_view cause,
                           Bytes reject_data) noexcept {
  const bool rejected = outcome == Outcome::peer_rejected;
  const Carried carried = reject_data.empty() ? Carried{} : keep(reject_data);
  auto data = extension_data(rejected ? DAT_IB_UD_CONNECT_REJECT : DAT_IB_UD_CONNECT_ERROR, false);
  std::memcpy(&data.remote_ah.ia_addr, peer.get(), peer.size());
  data.context.as_ptr = carried.data;
  count(adapter().tally(), outcome);
  note_failure(cause);
  dat::log(dat::Topic::error, "%s: UD EP %p: %s", adapter().label(), handle(), failure_.c_str());
  raise(
      event_number(rejected ? DAT_IB_UD_CONNECTION_REJECT_EVENT : DAT_IB_UD_CONNECTION_ERROR_EVENT),
      carried, &data);
}

}  // namespace dapl
