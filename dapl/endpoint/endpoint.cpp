#include "dapl/endpoint/endpoint.hpp"

#include <algorithm>

#include "dapl/endpoint/datagram_peers.hpp"
#include "dat/base/names.hpp"

namespace dapl {
namespace {

/// An endpoint takes receives from its SRQ one at a time.
std::uint32_t receive_capacity(const EndpointLinks& links, const EndpointAttributes& attributes) {
  return links.srq ? 1 : static_cast<std::uint32_t>(attributes->max_recv_dtos);
}

}  // namespace

Endpoint::Endpoint(Adapter& adapter, Worker& worker, const EndpointLinks& links,
                   const EndpointAttributes& attributes)
    : Object(adapter, &worker), links_(links), attributes_(attributes) {
  requests_ = WorkQueue(static_cast<std::uint32_t>(attributes->max_request_dtos));
  receives_ = WorkQueue(receive_capacity(links, attributes));
  // A zero-filled structure asks for no watermark.
  if (links.srq && attributes->srq_soft_hw > 0) soft_watermark_ = attributes->srq_soft_hw;
  connector_.reserve();
  worker.add(*this);
  count_silent_streams(+1);
  update_short_limits();
}

Endpoint::~Endpoint() {
  silenced_ = true;
  update_short_limits();
  connector_.close();
  flush();
  count_silent_streams(-1);
  worker().remove(*this);
  adapter().tally().by_freed_endpoints += completed_;
}

void Endpoint::moved_from(Worker& former) noexcept {
  former.remove(*this);
  worker().add(*this);
  lock_ = &worker().lock();
}

DAT_EP_PARAM Endpoint::parameters() noexcept {
  return {.ia_handle = adapter().consumer_handle(),
          .ep_state = state_,
          .comm = {adapter().capabilities().address.family(), SOCK_STREAM, IPPROTO_TCP},
          .local_ia_address_ptr = adapter().address(),
          .local_port_qual = connector_.local_qualifier(),
          .remote_ia_address_ptr = connector_.remote_address().get(),
          .remote_port_qual = connector_.remote_qualifier(),
          .pz_handle = handle_of(links_.pz.get()),
          .recv_evd_handle = handle_of(links_.receive_evd.get()),
          .request_evd_handle = handle_of(links_.request_evd.get()),
          .connect_evd_handle =
              links_.connect_evd ? links_.connect_evd->handle() : links_.foreign_connect_evd,
          .srq_handle = handle_of(links_.srq.get()),
          .ep_attr = attributes_.get()};
}

DAT_RETURN Endpoint::check(Input input) const noexcept {
  if (transition(state_, input).action != Action::refuse) return DAT_SUCCESS;
  return dat::fail(dat::invalid_state(refusal_in(state_)), "%s: cannot %s EP %p in %s",
                   adapter().label(), name_of(input), handle(), dat::name_of(state_));
}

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

DAT_RETURN Endpoint::apply(Input input) noexcept {
  const Transition& step = transition(state_, input);
  if (step.action == Action::refuse || step.action == Action::ignore) return check(input);

  const bool was_connected = is_connected();
  const DAT_EP_STATE from = std::exchange(state_, step.next);
  if (from != state_) log_transition(from, input, step.event);
  if (step.action == Action::close) {
    connector_.close();
    flush();
  }
  if (step.event != no_event) connector_.raise(step.event);

  if (input == Input::drain || input == Input::abort) ++disconnects_;
  if (state_ == states::draining) worker().settle_later(connector_);
  // Consumers of an SRQ wait for this, to know that the endpoint holds no more of its receives.
  if (step.action == Action::close && links_.srq && was_connected) {
    adapter().raise(DAT_ASYNC_ERROR_EP_BROKEN, *this, DAT_EP_OTHER_ERROR);
  }
  if (input == Input::reset) connector_.reset();
  update_short_limits();
  if (input == Input::established) check_watermarks();
  return DAT_SUCCESS;
}

void Endpoint::device_error() noexcept {
  ++adapter().tally().device_errors;
  // An endpoint with an SRQ raises the same event when it closes.
  if (!links_.srq) adapter().raise(DAT_ASYNC_ERROR_EP_BROKEN, *this, DAT_EP_OTHER_ERROR);
}

void Endpoint::peer_found(const DatagramPeer& peer, Bytes private_data) noexcept {
  DatagramPeers(*this).found(peer, private_data);
}

void Endpoint::peer_failed(const Address& peer, Outcome outcome, std::string_view cause,
                           Bytes reject_data) noexcept {
  DatagramPeers(*this).failed(peer, outcome, cause, reject_data);
}

void Endpoint::log_transition(DAT_EP_STATE from, Input input,
                              DAT_EVENT_NUMBER event) const noexcept {
  const bool failed = state_ == states::disconnected && event != DAT_CONNECTION_EVENT_DISCONNECTED;
  if (event == DAT_CONNECTION_EVENT_PEER_REJECTED) {
    dat::log(dat::Topic::error, "%s: EP %p: %s: %s", adapter().label(), handle(),
             dat::name_of(event), connector_.failure().c_str());
  } else if (failed) {
    dat::announce_failure("%s: EP %p: %s: %s", adapter().label(), handle(), dat::name_of(event),
                          connector_.failure().c_str());
  }
  if (dat::logging(dat::Topic::endpoint)) {
    dat::log(dat::Topic::endpoint, "%s: EP %p: %s -> %s (%s)", adapter().label(), handle(),
             dat::name_of(from), dat::name_of(state_), name_of(input));
  }
}

void Endpoint::modify(Worker& worker, const EndpointLinks& links,
                      const EndpointAttributes& attributes) {
  if (connector_.connection() != nullptr) {
    throw Error(dat::invalid_state(DAT_INVALID_STATE_EP_ACTCONNPENDING),
                "%s: cannot modify a UD endpoint once it has connected or accepted",
                adapter().label());
  }
  if (!receives_.empty() &&
      attributes->recv_completion_flags != attributes_->recv_completion_flags) {
    throw Error(dat::invalid_state(refusal_in(state_)),
                "%s: cannot change recv_completion_flags while receives are posted",
                adapter().label());
  }
  for (Sequence at = receives_.head(); at != receives_.tail(); ++at) {
    if (receives_.size() <= receive_capacity(links, attributes) &&
        receives_[at].segment_count <= attributes->max_recv_iov) {
      continue;
    }
    throw Error(dat::invalid_parameter(DAT_INVALID_ARG3),
                "%s: max_recv_dtos and max_recv_iov must leave room for the %u posted receives",
                adapter().label(), receives_.size());
  }
  WorkQueue requests(static_cast<std::uint32_t>(attributes->max_request_dtos));
  WorkQueue receives(receive_capacity(links, attributes));

  connector_.close();  // One that was reserved has the old PZ and sizes.
  connector_.unlink();
  move_to(worker);
  const bool same_pz = links.pz.get() == links_.pz.get();
  if (links.srq && attributes->srq_soft_hw != attributes_->srq_soft_hw) {
    soft_watermark_ = attributes->srq_soft_hw > 0 ? attributes->srq_soft_hw : DAT_HW_DEFAULT;
  }
  count_silent_streams(-1);
  links_ = links;
  attributes_ = attributes;
  count_silent_streams(+1);

  for (; !receives_.empty(); receives_.pop()) {
    const Work& work = receives_.front();
    if (same_pz || adapter().keys().lies_in(work, links_.pz.get())) {
      receives.spare() = work;
      receives.push();
    } else {
      retire_receive(work, DAT_DTO_ERR_LOCAL_PROTECTION, {});
    }
  }
  requests_ = std::move(requests);
  receives_ = std::move(receives);
  update_short_limits();
}

void Endpoint::count_silent_streams(int change) noexcept {
  if (links_.receive_evd && attributes_.receives_can_be_silent()) {
    links_.receive_evd->count_silent_streams(change);
  }
  if (links_.request_evd && attributes_.requests_can_be_silent()) {
    links_.request_evd->count_silent_streams(change);
  }
}

void Endpoint::update_short_limits() noexcept {
  const Capabilities& can = adapter().capabilities();
  short_ = {.length = std::min(can.max_message_size, can.max_rdma_size),
            .unreaped = links_.srq ? &links_.srq->unreaped() : nullptr,
            .watermark = std::min(soft_watermark_, hard_watermark_)};
  if (!links_.pz || silenced_) return;
  if (transition(state_, Input::post_receive).action == Action::proceed && !links_.srq) {
    short_.receives = std::min(receive_capacity(links_, attributes_), short_.watermark);
  }
  if (state_ != states::connected || DatagramPeers::of(*this)) return;
  if (!receives_failed_ && !attributes_.wakes_only_if_solicited()) {
    short_.receive_evd = links_.receive_evd.get();
  }
  if (!held_.empty() || requests_failed_) return;
  short_.requests = static_cast<std::uint32_t>(attributes_->max_request_dtos);
  if (attributes_.service() == Service::reliable && attributes_->max_rdma_read_out != 0 &&
      !can.read_sinks_need_remote_write) {
    short_.reads = short_.requests;
  }
  short_.request_evd = links_.request_evd.get();
  if (links_.request_evd) short_.send_at_once = connector_.max_send_at_once();
}

void Endpoint::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) noexcept {
  soft_watermark_ = soft;
  hard_watermark_ = hard;
  update_short_limits();
  check_watermarks();
}

void Endpoint::report_watermarks() noexcept {
  if (receives_.size() > soft_watermark_) {
    soft_watermark_ = no_watermark;
    update_short_limits();
    // DAT defines the reason but no event number for watermarks.
    adapter().raise(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, *this,
                    DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (receives_.size() > hard_watermark_ && is_connected()) {
    receives_failed_ = true;
    update_short_limits();
    ended(Outcome::broken, "the endpoint held more receives than its hard watermark allows");
  }
}

void explain(const Endpoint* endpoint, const char* what) noexcept {
  if (endpoint == nullptr) return dat::set_last_failure(what);
  endpoint->connector().explain(what);
}

}  // namespace dapl
