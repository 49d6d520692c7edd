// Connecting, listening, answering requests and disconnecting.

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/endpoint/datagram_peers.hpp"
#include "dapl/endpoint/service_point.hpp"

namespace dapl::api {
namespace {

/// Throws Error.
Address address_from(const sockaddr* given, DAT_RETURN_SUBTYPE argument) {
  if (given == nullptr) throw Error(dat::invalid_parameter(argument), "the address is null");
  if (const auto address = Address::from(given)) return *address;
  throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
              "the address is neither AF_INET nor AF_INET6");
}

/// In each kind of connect the private data follows the time-out.
DAT_RETURN connect(Endpoint& endpoint, const Address& address, Qualifier qualifier,
                   DAT_TIMEOUT timeout, DAT_RETURN_SUBTYPE timeout_argument, DAT_COUNT size,
                   const void* data) {
  if (timeout == 0) return bad_argument(timeout_argument, "the time-out is 0");
  const Adapter& adapter = endpoint.adapter();
  if (const DAT_RETURN refusal = check_private_data(
          adapter, size, data, adapter.capabilities().max_connect_data, next(timeout_argument))) {
    return refusal;
  }
  const ConnectSpec spec{address.with_port(0), qualifier, bytes_of(size, data),
                         deadline_after(timeout)};
  auto peers = DatagramPeers::of(endpoint);
  return peers ? peers->connect(spec) : endpoint.connector().connect(spec);
}

DAT_RETURN ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                      DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS /*hint*/,
                      DAT_CONNECT_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  if ((flags & ~(DAT_CONNECT_MULTIPATH_FLAG | DAT_CONNECT_MULTIPATH_REQUIRED_FLAG)) != 0) {
    return bad_argument(DAT_INVALID_ARG8, "the connect flags are unknown");
  }
  if ((flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) != 0) {
    return not_supported(endpoint->adapter(), "multipath connections");
  }
  return connect(*endpoint, address_from(address, DAT_INVALID_ARG2), qualifier, timeout,
                 DAT_INVALID_ARG4, size, data);
}

DAT_RETURN ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                          DAT_COUNT size, DAT_PVOID data, DAT_QOS /*hint*/) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  auto* model = endpoint->adapter().find<Endpoint>(model_handle);
  if (model == nullptr) return stale<Endpoint>();
  if (model->state() != states::connected) {
    return dat::fail(dat::invalid_state(refusal_in(model->state())),
                     "%s: the endpoint to duplicate is not connected", model->adapter().label());
  }
  return connect(*endpoint, model->connector().remote_address(),
                 model->connector().remote_qualifier(), timeout, DAT_INVALID_ARG3, size, data);
}

DAT_RETURN ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR given, DAT_TIMEOUT timeout,
                             DAT_COUNT size, DAT_PVOID data) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  const Address address = address_from(given, DAT_INVALID_ARG2);
  return connect(*endpoint, address, address.port(), timeout, DAT_INVALID_ARG3, size, data);
}

/// Closes a connection that has ended. True if a peer's running copy prevents that for now.
bool awaits_copy(Endpoint& endpoint) noexcept {
  Connector& connector = endpoint.connector();
  if (connector.has_ended()) connector.settle();
  return connector.has_ended();
}

DAT_RETURN ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  {
    const Locked<Endpoint> endpoint(handle);
    if (!endpoint) return stale<Endpoint>();
    if (const DAT_RETURN refusal = check_close_flags(flags)) return refusal;
    const DAT_RETURN code = endpoint->connector().disconnect(flags);
    if (flags == DAT_CLOSE_GRACEFUL_FLAG || !awaits_copy(*endpoint)) return code;
  }
  // Consumers expect an abrupt disconnect to be over when it returns. Only a peer that is stalled
  // in a copy leaves the endpoint DISCONNECT_PENDING, until that copy ends.
  for (Backoff backoff; !backoff.overdue();) {
    backoff.pause();
    const Locked<Endpoint> endpoint(handle);
    if (!endpoint || !awaits_copy(*endpoint)) break;
  }
  return DAT_SUCCESS;
}

/// Throws Error.
Evd& request_evd(Adapter& adapter, DAT_EVD_HANDLE handle) {
  auto* evd = adapter.find<Evd>(handle);
  if (evd != nullptr && evd->takes(DAT_EVD_CR_FLAG)) return *evd;
  throw Error(dat::invalid_handle(DAT_INVALID_HANDLE_EVD_CR),
              "%s: a service point needs a live EVD of this IA with DAT_EVD_CR_FLAG",
              adapter.label());
}

/// For the calls that have a code of their own for a qualifier that cannot be had.
template <class Create>
DAT_RETURN listen_or(DAT_RETURN_TYPE taken, Create create) {
  try {
    create();
    return DAT_SUCCESS;
  } catch (const Error& error) {
    if (error.code() != DAT_CONN_QUAL_IN_USE) throw;
    return dat::fail(dat::error(taken), "%s", error.what());
  }
}

DAT_RETURN check_psp(DAT_PSP_FLAGS flags, const DAT_PSP_HANDLE* result) {
  if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG) {
    return bad_argument(DAT_INVALID_ARG4, "the PSP flags are unknown");
  }
  return result == nullptr ? null_result(DAT_INVALID_ARG5) : DAT_RETURN{DAT_SUCCESS};
}

DAT_RETURN psp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd_handle,
                      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  Evd& evd = request_evd(*adapter, evd_handle);
  if (const DAT_RETURN refusal = check_psp(flags, result)) return refusal;
  *result = adapter->create<Psp>(evd, qualifier, flags).handle();
  return DAT_SUCCESS;
}

DAT_RETURN psp_create_any(DAT_IA_HANDLE handle, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd_handle,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (qualifier == nullptr) return null_result(DAT_INVALID_ARG2);
  Evd& evd = request_evd(*adapter, evd_handle);
  if (const DAT_RETURN refusal = check_psp(flags, result)) return refusal;
  return listen_or(DAT_CONN_QUAL_UNAVAILABLE, [&] {
    const Psp& psp = adapter->create<Psp>(evd, std::nullopt, flags);
    ++adapter->tally().any_qualifier_listens;
    *qualifier = psp.qualifier();
    *result = psp.handle();
  });
}

DAT_RETURN rsp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                      DAT_EVD_HANDLE evd_handle, DAT_RSP_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  auto* endpoint = adapter->find<Endpoint>(ep_handle);
  if (endpoint == nullptr && ep_handle != DAT_HANDLE_NULL) return stale<Endpoint>();
  Evd& evd = request_evd(*adapter, evd_handle);
  if (result == nullptr) return null_result(DAT_INVALID_ARG5);
  if (endpoint != nullptr) {
    if (const DAT_RETURN refusal = endpoint->check(Input::reserve)) return refusal;
    adapter->workers().join_home({endpoint});
  }
  *result = adapter->create<Rsp>(evd, qualifier, endpoint).handle();
  return DAT_SUCCESS;
}

DAT_RETURN csp_create(DAT_IA_HANDLE handle, DAT_COMM* comm, DAT_IA_ADDRESS_PTR given,
                      DAT_EVD_HANDLE evd_handle, DAT_CSP_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (comm == nullptr) return bad_argument(DAT_INVALID_ARG2, "the DAT_COMM is null");
  if (const DAT_RETURN refusal = check_protocol(*adapter, *comm)) return refusal;
  const Address& own = adapter->capabilities().address;
  const Address address = address_from(given, DAT_INVALID_ARG3);
  if (!address.is_wildcard() && !address.same_host(own)) {
    return dat::fail(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                     "%s listens only on its own address, %s", adapter->label(),
                     own.text().c_str());
  }
  Evd& evd = request_evd(*adapter, evd_handle);
  if (result == nullptr) return null_result(DAT_INVALID_ARG5);
  return listen_or(DAT_PORT_IN_USE,
                   [&] { *result = adapter->create<Csp>(evd, *comm, address).handle(); });
}

template <class Point>
DAT_RETURN service_point_free(DAT_HANDLE handle) {
  const Locked<Point> point(handle);
  if (!point) return stale<Point>();
  point->adapter().destroy(*point);
  return DAT_SUCCESS;
}

DAT_RETURN cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
                     DAT_PVOID data) {
  const Locked<ConnectionRequest> request(handle);
  if (!request) return stale<ConnectionRequest>();
  Adapter& adapter = request->adapter();
  Endpoint* endpoint = request->endpoint();
  if (endpoint != nullptr && ep_handle != DAT_HANDLE_NULL) {
    return bad_handle(DAT_INVALID_HANDLE_EP, "null, though the request came with its own EP");
  }
  if (endpoint == nullptr) endpoint = adapter.find<Endpoint>(ep_handle);
  if (endpoint == nullptr) return stale<Endpoint>();
  if (const DAT_RETURN refusal = check_private_data(
          adapter, size, data, adapter.capabilities().max_accept_data, DAT_INVALID_ARG3)) {
    return refusal;
  }
  return request->accept(*endpoint, bytes_of(size, data));
}

DAT_RETURN cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID data) {
  const Locked<ConnectionRequest> request(handle);
  if (!request) return stale<ConnectionRequest>();
  const Adapter& adapter = request->adapter();
  if (const DAT_RETURN refusal = check_private_data(
          adapter, size, data, adapter.capabilities().max_reject_data, DAT_INVALID_ARG2)) {
    return refusal;
  }
  request->reject(bytes_of(size, data));
  return DAT_SUCCESS;
}

DAT_RETURN cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier) {
  const Locked<ConnectionRequest> request(handle);
  if (!request) return stale<ConnectionRequest>();
  ServicePoint* target = ServicePoint::find(request->adapter(), qualifier);
  if (target == nullptr) {
    return bad_argument(DAT_INVALID_ARG2, "no service point of this IA has that qualifier");
  }
  return request->hand_off(*target);
}

}  // namespace

void install_connection_calls(DAT_PROVIDER& table) {
  table.ep_connect_func = entry<ep_connect>;
  table.ep_dup_connect_func = entry<ep_dup_connect>;
  table.ep_common_connect_func = entry<ep_common_connect>;
  table.ep_disconnect_func = entry<ep_disconnect>;

  table.psp_create_func = entry<psp_create>;
  table.psp_create_any_func = entry<psp_create_any>;
  table.psp_query_func = entry<query<Psp, DAT_PSP_FIELD_ALL, DAT_PSP_PARAM_MASK, DAT_PSP_PARAM>>;
  table.psp_free_func = entry<service_point_free<Psp>>;
  table.rsp_create_func = entry<rsp_create>;
  table.rsp_query_func = entry<query<Rsp, DAT_RSP_FIELD_ALL, DAT_RSP_PARAM_MASK, DAT_RSP_PARAM>>;
  table.rsp_free_func = entry<service_point_free<Rsp>>;
  table.csp_create_func = entry<csp_create>;
  table.csp_query_func = entry<query<Csp, DAT_CSP_FIELD_ALL, DAT_CSP_PARAM_MASK, DAT_CSP_PARAM>>;
  table.csp_free_func = entry<service_point_free<Csp>>;

  table.cr_query_func =
      entry<query<ConnectionRequest, DAT_CR_FIELD_ALL, DAT_CR_PARAM_MASK, DAT_CR_PARAM>>;
  table.cr_accept_func = entry<cr_accept>;
  table.cr_reject_func = entry<cr_reject>;
  table.cr_handoff_func = entry<cr_handoff>;
}

}  // namespace dapl::api
