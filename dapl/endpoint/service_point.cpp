#include "dapl/endpoint/service_point.hpp"

#include <algorithm>

#include "dapl/endpoint/datagram_peers.hpp"
#include "dapl/event/extension_events.hpp"
#include "dapl/ia/failure.hpp"

namespace dapl {
namespace {

/// An endpoint that fits the requester, for the consumer to complete with dat_ep_modify.
Endpoint& create_tentative_endpoint(Adapter& adapter, const RequestInfo& info) {
  const Capabilities& limits = adapter.capabilities();
  const auto within = [](std::uint32_t wanted, int limit) {
    return static_cast<DAT_COUNT>(std::min(wanted, static_cast<std::uint32_t>(limit)));
  };
  DAT_EP_ATTR wanted = EndpointAttributes::defaults(limits, info.service).get();
  wanted.max_rdma_read_in = within(info.reads_out, limits.max_reads_in);
  wanted.max_rdma_read_out = within(info.reads_in, limits.max_reads_out);
  auto& endpoint = adapter.create<Endpoint>(
      adapter.workers().home(), EndpointLinks{},
      EndpointAttributes::checked(wanted, limits, adapter.label(), DAT_NO_SUBTYPE));
  endpoint.apply(Input::adopt);
  return endpoint;
}

}  // namespace

ConnectionRequest::ConnectionRequest(Adapter& adapter, const RequestInfo& info, Qualifier qualifier)
    : Object(adapter),
      private_data_(std::max(info.private_data.size(), PrivateData::padded_size)),
      info_(info),
      host_(info.address.with_port(0)),
      qualifier_(qualifier) {
  std::ranges::copy(info.private_data, private_data_.begin());
  info_.private_data = std::span(private_data_).first(info.private_data.size());
}

ConnectionRequest::~ConnectionRequest() {
  if (endpoint_ == nullptr) return;
  if (endpoint_->state() == states::tentative) {
    adapter().destroy(*endpoint_);
  } else {
    endpoint_->apply(Input::release);
  }
}

DAT_CR_PARAM ConnectionRequest::parameters() noexcept {
  return {.remote_ia_address_ptr = host_.get(),
          .remote_port_qual = info_.address.port(),
          .private_data_size = static_cast<DAT_COUNT>(info_.private_data.size()),
          .private_data = private_data_.data(),
          .local_ep_handle = handle_of(endpoint_)};
}

DAT_RETURN ConnectionRequest::accept(Endpoint& endpoint, Bytes private_data) {
  const auto accept_with = [&](auto&& acceptor) {
    return acceptor.accept(*request_, info_, qualifier_, endpoint_ != nullptr, private_data);
  };
  auto peers = DatagramPeers::of(endpoint);
  if (const DAT_RETURN refusal = peers ? accept_with(*peers) : accept_with(endpoint.connector())) {
    return refusal;
  }
  endpoint_ = nullptr;
  adapter().destroy(*this);
  return DAT_SUCCESS;
}

void ConnectionRequest::reject(Bytes private_data) noexcept {
  request_->reject(private_data);
  ++adapter().tally().rejects;
  adapter().destroy(*this);
}

DAT_RETURN ConnectionRequest::hand_off(ServicePoint& target) {
  if (const char* obstacle = target.obstacle()) {
    return dat::fail(dat::invalid_parameter(DAT_INVALID_ARG2),
                     "%s: cannot hand the request to qualifier %ju: %s", adapter().label(),
                     target.qualifier(), obstacle);
  }
  target.deliver(request_, info_);
  adapter().destroy(*this);
  return DAT_SUCCESS;
}

ServicePoint::ServicePoint(Adapter& adapter, Evd& evd, std::optional<Qualifier> qualifier)
    : Object(adapter),
      evd_(&evd),
      listener_(!qualifier && adapter.port_range()
                    ? adapter.port_range()->listen(adapter.transport(), *this)
                    : adapter.transport().listen(*this, qualifier)),
      qualifier_(qualifier.value_or(listener_->qualifier())) {
  dat::log(dat::Topic::connection, "%s: listening on qualifier %ju", adapter.label(), qualifier_);
  adapter.tally().service_points.add(1);
}

ServicePoint::~ServicePoint() { --adapter().tally().service_points.live; }

ServicePoint* ServicePoint::find(Adapter& adapter, Qualifier qualifier) noexcept {
  for (const auto type : {DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP}) {
    for (Object& object : adapter.inventory()[type].objects) {
      auto& point = static_cast<ServicePoint&>(object);
      if (point.qualifier() == qualifier) return &point;
    }
  }
  return nullptr;
}

const char* ServicePoint::obstacle() const noexcept {
  if (is_spent()) return "the RSP has had its one request";
  if (evd_->backlog_full()) return "the backlog, which is the length of the EVD, is full";
  return nullptr;
}

void ServicePoint::deliver(std::unique_ptr<Request>& request, const RequestInfo& info) {
  auto& pending = adapter().create<ConnectionRequest>(info, qualifier_);
  try {
    evd_->reserve_one();
    pending.endpoint_ = endpoint_for(info);
  } catch (...) {
    adapter().destroy(pending);
    throw;
  }
  pending.request_ = std::move(request);

  const bool datagram = info.service == Service::datagram;
  evd_->count_request();
  evd_->post(
      datagram ? event_number(DAT_IB_UD_CONNECTION_REQUEST_EVENT) : DAT_CONNECTION_REQUEST_EVENT,
      true, [&](QueuedEvent& queued) {
        queued.event.event_data.cr_arrival_event_data = {
            .sp_handle = {.psp_handle = handle()},
            .local_ia_address_ptr = adapter().address(),
            .conn_qual = qualifier_,
            .cr_handle = pending.handle(),
            .truncate_flag = DAT_FALSE};
        if (datagram) attach(queued.event, extension_data(DAT_IB_UD_CONNECT_REQUEST, true));
      });
}

void ServicePoint::request_arrived(std::unique_ptr<Request> request,
                                   const RequestInfo& info) noexcept {
  const auto drop = [this](const char* cause) {
    ++adapter().tally().requests_dropped;
    dat::log(dat::Topic::warning, "%s: dropped a request for qualifier %ju: %s", adapter().label(),
             qualifier_, cause);
  };
  if (const char* cause = obstacle()) return drop(cause);
  try {
    deliver(request, info);
  } catch (...) {
    drop(current_error(nullptr).what());
  }
}

Endpoint* Psp::endpoint_for(const RequestInfo& info) {
  return flags_ == DAT_PSP_PROVIDER_FLAG ? &create_tentative_endpoint(adapter(), info) : nullptr;
}

Rsp::Rsp(Adapter& adapter, Evd& evd, Qualifier qualifier, Endpoint* endpoint)
    : ServicePoint(adapter, evd, qualifier),
      reserved_(endpoint),
      endpoint_handle_(handle_of(endpoint)) {
  if (reserved_ != nullptr) reserved_->apply(Input::reserve);
}

Rsp::~Rsp() {
  if (reserved_ != nullptr) reserved_->apply(Input::release);
}

Endpoint* Rsp::endpoint_for(const RequestInfo& info) {
  Endpoint* endpoint = std::exchange(reserved_, nullptr);
  if (endpoint != nullptr) {
    endpoint->apply(Input::offer);
  } else {
    endpoint = &create_tentative_endpoint(adapter(), info);
    endpoint_handle_ = endpoint->handle();
  }
  spent_ = true;
  return endpoint;
}

Csp::Csp(Adapter& adapter, Evd& evd, const DAT_COMM& comm, const Address& address)
    : ServicePoint(adapter, evd,
                   address.port() != 0 ? std::optional<Qualifier>(address.port()) : std::nullopt),
      comm_(comm),
      address_(address.with_port(port_for(qualifier()))) {}

}  // namespace dapl
