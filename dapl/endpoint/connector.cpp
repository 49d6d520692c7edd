#include "dapl/endpoint/connector.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/event/extension_events.hpp"
#include "dapl/ia/failure.hpp"

namespace dapl {
namespace {

constexpr std::chrono::milliseconds first_pause{2};
constexpr Clock::duration longest_pause = std::chrono::milliseconds(100);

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

}  // namespace

Connector::Attempt::Attempt(Connector& connector, const ConnectSpec& spec)
    : private_data(spec.private_data.begin(), spec.private_data.end()),
      deadline(spec.deadline),
      last_retry(std::min(deadline, Clock::now() + refusal_grace)),
      pause(first_pause),
      timer(connector.endpoint_.worker().reactor(),
            [&connector] { connector.attempt_timer_expired(); }) {}

ConnectionSpec Connector::connection_spec() const noexcept {
  const auto unsigned_count = [](DAT_COUNT value) { return static_cast<std::uint32_t>(value); };
  const EndpointAttributes& attributes = endpoint_.attributes();
  const Srq* srq = endpoint_.links().srq.get();
  return {.zone = endpoint_.links().pz->zone(),
          .service = attributes.service(),
          .request_depth = unsigned_count(attributes->max_request_dtos),
          .receive_depth = unsigned_count(attributes->max_recv_dtos),
          .send_segments = unsigned_count(attributes->max_request_iov),
          .receive_segments = unsigned_count(attributes->max_recv_iov),
          .reads_in = unsigned_count(attributes->max_rdma_read_in),
          .reads_out = unsigned_count(attributes->max_rdma_read_out),
          .shared_queue = srq != nullptr ? srq->device_queue() : nullptr,
          .solicited_only = attributes.wakes_only_if_solicited()};
}

void Connector::reserve() {
  if (!endpoint_.links().pz) return;
  reserved_ = endpoint_.worker().transport().reserve_connection(endpoint_, connection_spec());
  if (reserved_) endpoint_.adapter().tally().connections.add(1);
}

/// Runs `start` on the connection, made for the purpose if need be and dropped again if it throws.
template <class Start>
void Connector::with_connection(const ConnectSpec* to_connect, const Request* to_accept,
                                Start&& start) {
  // A failure breaks connections once, so a later one could wait for ever on a silent device.
  if (endpoint_.adapter().has_failed()) {
    throw Error(dat::error(DAT_INVALID_STATE), "the device has failed; close the IA");
  }
  if (connection_) return std::forward<Start>(start)(*connection_);
  connection_ = std::move(reserved_);
  if (!connection_) {
    ConnectionSpec spec = connection_spec();
    spec.to_connect = to_connect;
    spec.to_accept = to_accept;
    connection_ = endpoint_.worker().transport().create_connection(endpoint_, spec);
    endpoint_.adapter().tally().connections.add(1);
  }
  shortcuts_ = connection_->shortcuts();
  wants_next_receive_ = shortcuts_.needs_every_receive;
  try {
    std::forward<Start>(start)(*connection_);
  } catch (...) {
    drop_connection();
    throw;
  }
  transport_name_ = connection_->transport_name();
  if (transport_name_ == nullptr) {
    transport_name_ = endpoint_.adapter().capabilities().provider.c_str();
  }
}

void Connector::drop_connection() noexcept {
  if (connection_ || reserved_) --endpoint_.adapter().tally().connections.live;
  connection_.reset();
  reserved_.reset();
  outcome_.reset();
  established_ = awaiting_peer_ = wants_next_receive_ = false;
  endpoint_.stop_waiting_for_srq();
}

void Connector::try_connect(const ConnectSpec& spec) {
  with_connection(&spec, nullptr, [&spec](Connection& connection) { connection.connect(spec); });
}

void Connector::start_connect(const ConnectSpec& spec) {
  try_connect(spec);
  remote_address_ = spec.address;
  remote_qualifier_ = spec.qualifier;
  ++connects_;
  ++endpoint_.adapter().tally().connects;
}

DAT_RETURN Connector::start_accept(Request& request, const RequestInfo& info, Qualifier qualifier,
                                   Bytes private_data) {
  if (info.service != endpoint_.attributes().service()) {
    return dat::fail(dat::invalid_handle(DAT_INVALID_HANDLE_EP),
                     "%s: cannot accept: the request and the endpoint are not both RC, UC or UD",
                     endpoint_.adapter().label());
  }
  with_connection(nullptr, &request,
                  [&](Connection& connection) { connection.accept(request, private_data); });
  remote_address_ = info.address.with_port(0);
  remote_qualifier_ = info.address.port();
  local_qualifier_ = qualifier;
  ++endpoint_.adapter().tally().accepts;
  return DAT_SUCCESS;
}

DAT_RETURN Connector::connect(const ConnectSpec& spec) {
  if (const DAT_RETURN refusal = endpoint_.check_ready(Input::connect)) return refusal;
  auto attempt = std::make_unique<Attempt>(*this, spec);
  start_connect(spec);
  attempt_ = std::move(attempt);
  attempt_->timer.start(spec.deadline);
  return endpoint_.apply(Input::connect);
}

DAT_RETURN Connector::accept(Request& request, const RequestInfo& info, Qualifier qualifier,
                             bool offered, Bytes private_data) {
  const Input input = offered ? Input::accept_offered : Input::accept;
  if (const DAT_RETURN refusal = endpoint_.check_ready(input)) return refusal;
  if (const DAT_RETURN refusal = start_accept(request, info, qualifier, private_data))
    return refusal;
  return endpoint_.apply(input);
}

DAT_RETURN Connector::disconnect(DAT_CLOSE_FLAGS flags) noexcept {
  const DAT_EP_STATE state = endpoint_.state();
  if (flags == DAT_CLOSE_GRACEFUL_FLAG) {
    if (state == states::connected && !outcome_) connection_->begin_disconnect();
    return endpoint_.apply(Input::drain);
  }
  if (!endpoint_.is_connected()) return endpoint_.apply(Input::abort);
  if (!outcome_) connection_->deliver_arrived();
  // What has arrived may be the peer's refusal, and then that is how the connection ends.
  if (!outcome_ && quiesce()) return endpoint_.apply(Input::abort);
  ended(Outcome::disconnected, {});
  return endpoint_.apply(Input::drain);
}

void Connector::attempt_timer_expired() noexcept {
  if (established_) return;
  if (connection_) return ended(Outcome::timed_out, "the peer did not answer within the time-out");
  try {
    try_connect({remote_address_, remote_qualifier_, attempt_->private_data, attempt_->deadline});
    attempt_->timer.start(attempt_->deadline);
  } catch (...) {
    ended(Outcome::broken, current_error(nullptr).what());
  }
}

bool Connector::retry_later() noexcept {
  // The try must have time to be refused again, or a refusal would turn into a time-out.
  if (!attempt_ || Clock::now() + 2 * attempt_->pause >= attempt_->last_retry) return false;
  drop_connection();
  const std::lock_guard guard(details_mutex_);
  failure_.clear();
  attempt_->timer.start(attempt_->pause);
  attempt_->pause = std::min(2 * attempt_->pause, longest_pause);
  return true;
}

void Connector::established(std::uint16_t local_port, Bytes private_data) noexcept {
  if (!outcome_ && !private_data.empty()) keep(private_data);
  if (outcome_) return;
  if (local_qualifier_ == 0) local_qualifier_ = local_port;
  established_ = true;
  endpoint_.worker().settle_later(*this);
}

void Connector::ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  if (outcome_ || (!connection_ && !attempt_)) return;
  outcome_ = outcome;
  endpoint_.worker().settle_later(*this);
  if (outcome != Outcome::disconnected || !(established_ || endpoint_.is_connected())) {
    note_failure(cause);
  }
  if (outcome == Outcome::peer_rejected && !reject_data.empty()) keep(reject_data);
}

void Connector::announce_establishment() noexcept {
  if (!established_ || transition(endpoint_.state(), Input::established).action == Action::ignore) {
    return;
  }
  established_ = false;
  Adapter& adapter = endpoint_.adapter();
  ++(attempt_ ? adapter.tally().established_actively : adapter.tally().established_passively);
  attempt_.reset();
  if (dat::logging(dat::Topic::connection)) {
    dat::log(dat::Topic::connection, "%s: EP %p is connected to %s, qualifier %ju, over %s",
             adapter.label(), endpoint_.handle(), remote_address_.text().c_str(), remote_qualifier_,
             transport_name_);
  }
  endpoint_.apply(Input::established);
}

void Connector::settle() noexcept {
  announce_establishment();
  if (!outcome_) endpoint_.release_held();
  if (outcome_) {
    const Outcome outcome = *outcome_;
    if (outcome == Outcome::refused && retry_later()) return;
    // A flushed buffer is the consumer's again, so nothing is flushed under a running copy.
    if (!quiesce()) return endpoint_.worker().settle_again_soon(*this);
    count(outcome);
    endpoint_.apply(input_for(outcome));
    // A datagram endpoint that has no peer yet keeps its state, and starts afresh next time.
    drop_connection();
  } else if (endpoint_.state() == states::draining && endpoint_.outstanding_requests() == 0 &&
             !std::exchange(awaiting_peer_, true) && connection_->finish_disconnect()) {
    ended(Outcome::disconnected, {});
  }
}

void Connector::close() noexcept {
  attempt_.reset();
  drop_connection();
}

void Connector::reset() noexcept {
  transport_name_ = nullptr;
  remote_address_ = {};
  remote_qualifier_ = local_qualifier_ = 0;
  private_data_.clear();
  failure_.clear();
}

void Connector::keep(Bytes private_data) noexcept {
  try {
    const std::lock_guard guard(details_mutex_);
    next_events_data_ = private_data_.keep(private_data);
  } catch (const std::bad_alloc&) {
    ended(Outcome::broken, "there was no memory for the peer's private data");
  }
}

bool Connector::holds_private_data(void* address) const noexcept {
  const std::lock_guard guard(details_mutex_);
  return private_data_.holds(address);
}

bool Connector::drop_private_data(void* address) noexcept {
  const std::lock_guard guard(details_mutex_);
  return private_data_.drop(address);
}

void Connector::explain(const char* what) const noexcept {
  std::array<char, 512> sentence{};
  const std::lock_guard guard(details_mutex_);
  std::snprintf(sentence.data(), sentence.size(), "%s: %s: %s", endpoint_.adapter().label(), what,
                failure_.empty() ? "the endpoint was disconnected" : failure_.c_str());
  dat::set_last_failure(sentence.data());
}

void Connector::count(Outcome outcome) noexcept {
  Tally& tally = endpoint_.adapter().tally();
  switch (outcome) {
    case Outcome::refused: ++tally.refusals; break;
    case Outcome::peer_rejected: ++tally.peer_rejections; break;
    case Outcome::timed_out: ++tally.time_outs; break;
    case Outcome::unreachable:
    case Outcome::broken: ++tally.failures; break;
    case Outcome::disconnected: break;
  }
}

void Connector::note_failure(std::string_view cause) noexcept {
  try {
    const std::lock_guard guard(details_mutex_);
    failure_ = cause;
    if (remote_address_.family() == AF_UNSPEC) return;
    failure_ += " (peer " + remote_address_.text() + ", qualifier " +
                std::to_string(remote_qualifier_) + ")";
  } catch (const std::bad_alloc&) {  // The event still tells what happened, if not why.
  }
}

void Connector::raise(DAT_EVENT_NUMBER number,
                      const DAT_IB_EXTENSION_EVENT_DATA* extension) noexcept {
  const std::span<std::byte> data = std::exchange(next_events_data_, {});
  Evd* const evd = endpoint_.links().connect_evd.get();
  if (evd == nullptr) return;
  DAT_EVENT event{.event_number = number};
  event.event_data.connect_event_data = {endpoint_.handle(), static_cast<DAT_COUNT>(data.size()),
                                         data.data()};
  if (extension != nullptr) attach(event, *extension);
  endpoint_.adapter().send_home(endpoint_, {evd, event});
}

}  // namespace dapl
