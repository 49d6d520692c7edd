// Creating, changing, asking about and freeing endpoints.

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/endpoint/endpoint.hpp"

namespace dapl::api {
namespace {

/// Null for a null handle. Throws Error for one that is not an EVD of the kind that the role needs.
Evd* evd_for(Adapter& adapter, DAT_EVD_HANDLE handle, DAT_RETURN_SUBTYPE role) {
  if (handle == DAT_HANDLE_NULL) return nullptr;
  const bool connection = role == DAT_INVALID_HANDLE_EVD_CONN;
  auto* evd = adapter.find<Evd>(handle);
  if (evd != nullptr && evd->takes(connection ? DAT_EVD_CONNECTION_FLAG : DAT_EVD_DTO_FLAG)) {
    return evd;
  }
  throw Error(dat::invalid_handle(role), "%s: the %s EVD is not a live EVD of this IA with %s",
              adapter.label(),
              connection                            ? "connection"
              : role == DAT_INVALID_HANDLE_EVD_RECV ? "receive"
                                                    : "request",
              connection ? "DAT_EVD_CONNECTION_FLAG" : "DAT_EVD_DTO_FLAG");
}

Pz* pz_for(Adapter& adapter, DAT_PZ_HANDLE handle) {
  auto* pz = adapter.find<Pz>(handle);
  if (pz != nullptr || handle == DAT_HANDLE_NULL) return pz;
  throw Error(dat::invalid_handle(DAT_INVALID_HANDLE_PZ), "%s: the PZ is not a live PZ of this IA",
              adapter.label());
}

EndpointLinks links_for(Adapter& adapter, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                        DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd) {
  const auto zone = pz_for(adapter, pz);
  const auto receives = evd_for(adapter, receive_evd, DAT_INVALID_HANDLE_EVD_RECV);
  const auto requests = evd_for(adapter, request_evd, DAT_INVALID_HANDLE_EVD_REQUEST);
  const auto connections = evd_for(adapter, connect_evd, DAT_INVALID_HANDLE_EVD_CONN);
  return {zone, receives, requests, connections};
}

/// Throws Error.
Worker& worker_for(Adapter& adapter, const EndpointLinks& links, bool at_home = false) {
  const std::initializer_list<Object*> group{links.receive_evd.get(), links.request_evd.get(),
                                             links.srq.get()};
  return at_home ? adapter.workers().join_home(group) : adapter.workers().join(group);
}

/// Null unless the handle is a live connection EVD. No lock may be held, since it may be any IA's.
const Provider* provider_of_connection_evd(DAT_EVD_HANDLE handle) {
  const WorkerLocked<Evd> evd(handle);
  return evd && evd->takes(DAT_EVD_CONNECTION_FLAG) ? &evd->adapter().provider() : nullptr;
}

DAT_RETURN check_srq_zone(const Adapter& adapter, const EndpointLinks& links,
                          DAT_RETURN_SUBTYPE argument) {
  if (!links.srq || !links.pz || links.pz.get() == &links.srq->pz() ||
      adapter.capabilities().shared_queues_across_zones) {
    return DAT_SUCCESS;
  }
  return bad_argument(argument, "the device needs an endpoint to be in the PZ of its SRQ");
}

DAT_RETURN ep_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                     DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
                     const DAT_EP_ATTR* wanted, DAT_EP_HANDLE* result) {
  const Provider* const evds_provider = provider_of_connection_evd(connect_evd);
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  // dapltest gives the endpoints of all its IAs one connection EVD, and never connects them.
  const bool foreign =
      evds_provider == &adapter->provider() && adapter->find<Evd>(connect_evd) == nullptr;
  EndpointLinks links =
      links_for(*adapter, pz, receive_evd, request_evd, foreign ? DAT_HANDLE_NULL : connect_evd);
  if (foreign) links.foreign_connect_evd = connect_evd;
  const Capabilities& limits = adapter->capabilities();
  const auto attributes =
      wanted != nullptr
          ? EndpointAttributes::checked(*wanted, limits, adapter->label(), DAT_INVALID_ARG6)
          : EndpointAttributes::defaults(limits);
  if (result == nullptr) return null_result(DAT_INVALID_ARG7);
  *result = adapter->create<Endpoint>(worker_for(*adapter, links), links, attributes).handle();
  return DAT_SUCCESS;
}

DAT_RETURN ep_create_with_srq(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                              DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
                              DAT_SRQ_HANDLE srq, const DAT_EP_ATTR* wanted,
                              DAT_EP_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  EndpointLinks links = links_for(*adapter, pz, receive_evd, request_evd, connect_evd);
  links.srq = adapter->find<Srq>(srq);
  if (!links.srq) return stale<Srq>();
  if (const DAT_RETURN refusal = check_srq_zone(*adapter, links, DAT_INVALID_ARG2)) return refusal;
  DAT_EP_ATTR values =
      wanted != nullptr ? *wanted : EndpointAttributes::defaults(adapter->capabilities()).get();
  values.max_recv_iov = links.srq->segments();
  const auto attributes = EndpointAttributes::checked(values, adapter->capabilities(),
                                                      adapter->label(), DAT_INVALID_ARG7);
  if (result == nullptr) return null_result(DAT_INVALID_ARG8);
  *result = adapter->create<Endpoint>(worker_for(*adapter, links), links, attributes).handle();
  return DAT_SUCCESS;
}

/// Throws Error. These handles are fields of the third argument, so a bad one is a bad parameter.
EndpointLinks changed_links(Endpoint& endpoint, DAT_EP_PARAM_MASK mask,
                            const DAT_EP_PARAM& changes) try {
  const DAT_EP_PARAM now = endpoint.parameters();
  const auto pick = [&](DAT_EP_PARAM_MASK bit, DAT_HANDLE DAT_EP_PARAM::*field) {
    return ((mask & bit) != 0 ? changes : now).*field;
  };
  DAT_EVD_HANDLE connect_evd =
      pick(DAT_EP_FIELD_CONNECT_EVD_HANDLE, &DAT_EP_PARAM::connect_evd_handle);
  const bool foreign = connect_evd == endpoint.links().foreign_connect_evd;
  EndpointLinks links =
      links_for(endpoint.adapter(), pick(DAT_EP_FIELD_PZ_HANDLE, &DAT_EP_PARAM::pz_handle),
                pick(DAT_EP_FIELD_RECV_EVD_HANDLE, &DAT_EP_PARAM::recv_evd_handle),
                pick(DAT_EP_FIELD_REQUEST_EVD_HANDLE, &DAT_EP_PARAM::request_evd_handle),
                foreign ? DAT_HANDLE_NULL : connect_evd);
  if (foreign) links.foreign_connect_evd = connect_evd;
  links.srq = endpoint.links().srq;
  return links;
} catch (const Error& error) {
  throw Error(dat::invalid_parameter(DAT_INVALID_ARG3), "%s", error.what());
}

DAT_RETURN ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* changes) {
  constexpr DAT_EP_PARAM_MASK changeable =
      DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
      DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_COMM | DAT_EP_FIELD_EP_ATTR_ALL;
  constexpr DAT_EP_PARAM_MASK specific =
      DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR |
      DAT_EP_FIELD_EP_ATTR_NUM_PROVIDER_ATTR | DAT_EP_FIELD_EP_ATTR_PROVIDER_SPECIFIC_ATTR;

  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  if ((mask & ~changeable) != 0) {
    return bad_argument(DAT_INVALID_ARG2, "only the PZ, EVDs and attributes of an EP can change");
  }
  if (changes == nullptr) return bad_argument(DAT_INVALID_ARG3, "the parameters are null");
  const auto asks = [mask](DAT_EP_PARAM_MASK bits) { return (mask & bits) != 0; };
  if (const DAT_RETURN refusal =
          endpoint->check(asks(DAT_EP_FIELD_PZ_HANDLE) ? Input::modify_pz : Input::modify)) {
    return refusal;
  }

  Adapter& adapter = endpoint->adapter();
  if (asks(DAT_EP_FIELD_COMM)) {
    if (const DAT_RETURN refusal = check_protocol(adapter, changes->comm)) return refusal;
  }
  const auto attributes =
      EndpointAttributes::checked(endpoint->attributes().merged(mask, changes->ep_attr),
                                  adapter.capabilities(), adapter.label(), DAT_INVALID_ARG3);
  // Passing back every attribute of a query does not ask for the specific ones to change.
  const bool passed_back = (mask & DAT_EP_FIELD_EP_ATTR_ALL) == DAT_EP_FIELD_EP_ATTR_ALL &&
                           attributes.service() == endpoint->attributes().service();
  if (asks(specific) && !passed_back) {
    if (const DAT_RETURN refusal = endpoint->check(Input::modify_specific)) return refusal;
  }

  const EndpointLinks links = changed_links(*endpoint, mask, *changes);
  if (const DAT_RETURN refusal = check_srq_zone(adapter, links, DAT_INVALID_ARG3)) return refusal;
  // A listener, which is on the home worker, hands a reserved endpoint to its request.
  Worker& worker = worker_for(adapter, links, endpoint->state() == states::reserved);
  endpoint->modify(worker, links, attributes);
  return DAT_SUCCESS;
}

DAT_RETURN ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle,
                         DAT_BOOLEAN* requests_idle) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  // Consumers spin on this call, so it drives the transport as a dequeue does.
  endpoint->worker().poller().poll(Traffic::data);
  give(state, endpoint->state());
  give(receives_idle, endpoint->receives().empty() ? DAT_TRUE : DAT_FALSE);
  give(requests_idle, endpoint->outstanding_requests() == 0 ? DAT_TRUE : DAT_FALSE);
  return DAT_SUCCESS;
}

/// Messages arrive in order, so the receives held never span more than their number.
DAT_RETURN ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT* held, DAT_COUNT* span) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  const auto count = static_cast<DAT_COUNT>(endpoint->receives().size());
  give(held, count);
  give(span, count);
  return DAT_SUCCESS;
}

DAT_RETURN ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  const auto is_bad = [](DAT_COUNT mark) { return mark < 0 && mark != DAT_WATERMARK_INFINITE; };
  if (is_bad(soft) || is_bad(hard)) {
    return bad_argument(is_bad(soft) ? DAT_INVALID_ARG2 : DAT_INVALID_ARG3,
                        "a watermark is a count or DAT_WATERMARK_INFINITE");
  }
  endpoint->set_watermarks(soft, hard);
  return DAT_SUCCESS;
}

DAT_RETURN ep_transport(DAT_EP_HANDLE handle, const char** name) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  if (name == nullptr) return null_result(DAT_INVALID_ARG2);
  const char* const transport = endpoint->connector().transport_name();
  if (transport == nullptr) {
    return dat::fail(dat::invalid_state(refusal_in(endpoint->state())),
                     "%s: the endpoint has no transport until it connects or accepts",
                     endpoint->adapter().label());
  }
  *name = transport;
  return DAT_SUCCESS;
}

DAT_RETURN ep_reset(DAT_EP_HANDLE handle) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  return endpoint->apply(Input::reset);
}

/// Consumers reuse the buffers whatever this returns, so it waits for a copy however long it takes.
DAT_RETURN ep_free(DAT_EP_HANDLE handle) {
  return outwait_copies<Endpoint>(
      handle, [](Endpoint& endpoint, bool /*overdue*/) -> std::optional<DAT_RETURN> {
        if (const DAT_RETURN refusal = endpoint.check(Input::free)) return refusal;
        if (!endpoint.connector().quiesce()) return std::nullopt;
        endpoint.adapter().destroy(endpoint);
        return DAT_SUCCESS;
      });
}

}  // namespace

void install_endpoint_calls(DAT_PROVIDER& table, dat::NativeCalls& native) {
  native.ep_transport = entry<ep_transport>;
  table.ep_create_func = entry<ep_create>;
  table.ep_create_with_srq_func = entry<ep_create_with_srq>;
  table.ep_query_func = entry<query<Endpoint, DAT_EP_FIELD_ALL, DAT_EP_PARAM_MASK, DAT_EP_PARAM>>;
  table.ep_modify_func = entry<ep_modify>;
  table.ep_get_status_func = entry<ep_get_status>;
  table.ep_recv_query_func = entry<ep_recv_query>;
  table.ep_set_watermark_func = entry<ep_set_watermark>;
  table.ep_reset_func = entry<ep_reset>;
  table.ep_free_func = entry<ep_free>;
}

}  // namespace dapl::api
