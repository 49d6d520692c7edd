// Public, reserved and common service points, and what becomes of their requests.
#include <thread>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

/// A refusal may be retried until the time-out, so this one is short. Either event can then come
/// first on a slow machine.
void expect_turned_away(const Endpoint& endpoint, Address to, Where where = {}) {
  start_connect(endpoint, to, {}, 100ms, where);
  const DAT_EVENT_NUMBER number = next_event(endpoint.connect_evd, where).event_number;
  EXPECT_TRUE(number == DAT_CONNECTION_EVENT_NON_PEER_REJECTED ||
              number == DAT_CONNECTION_EVENT_TIMED_OUT)
      << describe(number);
}

class ServicePoints : public TwoSides {
 protected:
  ServicePoints() { prepare(); }

  DAT_RETURN listen_on(DAT_CONN_QUAL qualifier, DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG) {
    return dat_psp_create(server_side.ia(), qualifier, evd, flags, &point);
  }

  DAT_RETURN reserve(DAT_EP_HANDLE endpoint) {
    return dat_rsp_create(server_side.ia(), address.qualifier, endpoint, evd, &point);
  }

  DAT_CR_ARRIVAL_EVENT_DATA request(std::string_view private_data = {}) {
    start_connect(client, address, private_data);
    return next_event(evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  }

  void accept_and_exchange(DAT_CR_HANDLE cr, DAT_EP_HANDLE endpoint) {
    must(dat_cr_accept(cr, endpoint, 0, nullptr));
    await_established(server);
    await_established(client);
    exchange();
  }

  /// Gives the provider's endpoint a PZ and the server's EVDs, and makes it the server.
  void adopt(DAT_EP_HANDLE endpoint) {
    server.handle = endpoint;
    complete(server, server_side.pz());
  }

  DAT_EVD_HANDLE evd = server_side.evd(DAT_EVD_CR_FLAG, 8);
  Address address = unused_address(server_side);
  DAT_HANDLE point = DAT_HANDLE_NULL;
};

TEST_F(ServicePoints, ListenOnTheQualifierAsked) {
  must(listen_on(address.qualifier));
  DAT_PSP_PARAM param{};
  must(dat_psp_query(point, DAT_PSP_FIELD_ALL, &param));
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.conn_qual, address.qualifier);
  EXPECT_EQ(param.evd_handle, evd);
  EXPECT_EQ(param.psp_flags, DAT_PSP_CONSUMER_FLAG);
  accept_and_exchange(request().cr_handle, server.handle);
}

TEST_F(ServicePoints, CreateAnyPicksAFreeUnprivilegedQualifier) {
  const Listener first = server_side.listen();
  FarAdapter neighbour(adapter_name());
  const Listener second = neighbour.listen();
  EXPECT_NE(first.address.qualifier, second.address.qualifier);
  EXPECT_GE(first.address.qualifier, 1024U);
  DAT_PSP_PARAM param{};
  must(dat_psp_query(first.psp, DAT_PSP_FIELD_ALL, &param));
  EXPECT_EQ(param.conn_qual, first.address.qualifier);
}

TEST_F(ServicePoints, AQualifierHasOneListener) {
  FarAdapter neighbour(adapter_name());
  address = neighbour.listen().address;
  expect_code(listen_on(address.qualifier), DAT_CONN_QUAL_IN_USE);
  address = server_side.listen().address;
  expect_code(listen_on(address.qualifier), DAT_CONN_QUAL_IN_USE);
  expect_code(reserve(server.handle), DAT_CONN_QUAL_IN_USE);
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
  must(dat_evd_free(evd));
}

TEST_F(ServicePoints, RefuseBadArguments) {
  DAT_IA_HANDLE ia = server_side.ia();
  DAT_CONN_QUAL qualifier = address.qualifier;
  constexpr DAT_RETURN wrong_evd = bad_handle(DAT_INVALID_HANDLE_EVD_CR);
  expect_code(dat_psp_create(ia, qualifier, server.connect_evd, {}, &point), wrong_evd);
  expect_code(dat_psp_create_any(ia, &qualifier, server.connect_evd, {}, &point), wrong_evd);
  expect_code(dat_rsp_create(ia, qualifier, server.handle, server.connect_evd, &point), wrong_evd);
  expect_code(listen_on(qualifier, static_cast<DAT_PSP_FLAGS>(2)), bad_argument(4));
  expect_code(dat_psp_create(ia, qualifier, evd, {}, nullptr), bad_argument(5));
  expect_code(dat_psp_create_any(ia, nullptr, evd, {}, &point), bad_argument(2));
  expect_code(dat_psp_create_any(ia, &qualifier, evd, {}, nullptr), bad_argument(5));
  expect_code(dat_rsp_create(ia, qualifier, server.handle, evd, nullptr), bad_argument(5));
  must(listen_on(address.qualifier));
  expect_code(dat_psp_query(point, DAT_PSP_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_evd_free(evd), bad_state(DAT_INVALID_STATE_EVD_IN_USE));
}

TEST_F(ServicePoints, RequestsAndConnectionsOutliveThem) {
  must(listen_on(address.qualifier));
  DAT_CR_HANDLE cr = request().cr_handle;
  must(dat_psp_free(point));
  accept_and_exchange(cr, server.handle);
  expect_turned_away(client_side.endpoint(), address);
  must_be_empty(evd);
  exchange();
}

TEST_F(ServicePoints, AQualifierIsFreeAgainOnceItsConnectionsEnd) {
  for (int round = 0; round < 3; ++round) {
    prepare();
    must(listen_on(address.qualifier));
    accept_and_exchange(request().cr_handle, server.handle);
    must(dat_ep_disconnect(server.handle, abrupt));
    next_ending(server.connect_evd);
    next_ending(client.connect_evd);
    must(dat_psp_free(point));
  }
}

TEST_F(ServicePoints, TheBacklogIsTheLengthOfTheEvd) {
  const Listener listener = server_side.listen(2);
  const DAT_COUNT backlog = query_evd(listener.evd).evd_qlen;
  const Endpoint evds{.connect_evd = client_side.evd(DAT_EVD_CONNECTION_FLAG)};
  for (DAT_COUNT i = 0; i <= backlog; ++i) {
    start_connect(client_side.endpoint_on(evds), listener.address);
  }
  next_event(evds.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  for (DAT_COUNT i = 0; i < backlog; ++i) next_request(listener.evd);
  must_be_empty(listener.evd);
  must_be_empty(evds.connect_evd);
  must_be_empty(server_side.async_evd());
}

TEST_F(ServicePoints, MayListenAMomentAfterTheConnect) {
  // The grace period is short, so a stalled machine is given more than one try.
  eventually([this] {
    prepare();
    address = unused_address(server_side);
    start_connect(client, address);
    std::this_thread::sleep_for(50ms);
    must(listen_on(address.qualifier));
    const auto event = event_within(evd, 2s);
    if (event)
      accept_and_exchange(event->event_data.cr_arrival_event_data.cr_handle, server.handle);
    return event.has_value();
  });
}

using ProviderEndpoints = ServicePoints;

TEST_F(ProviderEndpoints, ComeWithTheRequest) {
  require(feature::provider_endpoints);
  must(listen_on(address.qualifier, DAT_PSP_PROVIDER_FLAG));
  DAT_CR_HANDLE cr = request().cr_handle;
  const Endpoint made{query_request(cr).local_ep_handle};
  const DAT_EP_PARAM param = made.query();
  EXPECT_EQ(param.ep_state, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
  for (DAT_HANDLE part : {param.pz_handle, param.recv_evd_handle, param.request_evd_handle,
                          param.connect_evd_handle}) {
    EXPECT_EQ(part, DAT_HANDLE_NULL);
  }
  expect_code(dat_cr_accept(cr, server.handle, 0, nullptr), bad_handle(DAT_INVALID_HANDLE_EP));
  EXPECT_NE(dat_cr_accept(cr, DAT_HANDLE_NULL, 0, nullptr), DAT_SUCCESS) << "it has no PZ yet";
  adopt(made.handle);
  accept_and_exchange(cr, DAT_HANDLE_NULL);
  must(dat_ep_free(made.handle));
}

TEST_F(ProviderEndpoints, DieWithARejectedRequest) {
  require(feature::provider_endpoints);
  must(listen_on(address.qualifier, DAT_PSP_PROVIDER_FLAG));
  DAT_CR_HANDLE cr = request().cr_handle;
  DAT_EP_HANDLE made = query_request(cr).local_ep_handle;
  must(dat_cr_reject(cr, 0, nullptr));
  next_event(client.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
  expect_code(dat_ep_free(made), bad_handle(DAT_INVALID_HANDLE_EP));
}

TEST_F(ProviderEndpoints, ServeAnRspThatNamesNone) {
  require(feature::provider_endpoints);
  must(reserve(DAT_HANDLE_NULL));
  DAT_CR_HANDLE cr = request().cr_handle;
  adopt(query_request(cr).local_ep_handle);
  accept_and_exchange(cr, DAT_HANDLE_NULL);
}

using ReservedServicePoints = ServicePoints;

TEST_F(ReservedServicePoints, ConnectTheirEndpoint) {
  must(reserve(server.handle));
  expect_state(server, DAT_EP_STATE_RESERVED);
  DAT_RSP_PARAM param{};
  must(dat_rsp_query(point, DAT_RSP_FIELD_ALL, &param));
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.conn_qual, address.qualifier);
  EXPECT_EQ(param.evd_handle, evd);
  EXPECT_EQ(param.ep_handle, server.handle);
  expect_code(dat_rsp_query(point, DAT_RSP_FIELD_ALL, nullptr), bad_argument(3));

  const DAT_CR_ARRIVAL_EVENT_DATA arrival = request();
  EXPECT_EQ(arrival.sp_handle.rsp_handle, point);
  EXPECT_EQ(query_request(arrival.cr_handle).local_ep_handle, server.handle);
  expect_state(server, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  expect_code(dat_cr_accept(arrival.cr_handle, server_side.endpoint().handle, 0, nullptr),
              bad_handle(DAT_INVALID_HANDLE_EP));
  accept_and_exchange(arrival.cr_handle, DAT_HANDLE_NULL);
  must(dat_rsp_free(point));
  exchange();
}

TEST_F(ReservedServicePoints, YieldOneRequest) {
  must(reserve(server.handle));
  DAT_CR_HANDLE cr = request().cr_handle;
  expect_turned_away(client_side.endpoint(), address);
  must_be_empty(evd);
  accept_and_exchange(cr, DAT_HANDLE_NULL);
}

TEST_F(ReservedServicePoints, ReleaseTheEndpointWhenFreed) {
  must(reserve(server.handle));
  must(dat_rsp_free(point));
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
  must_be_empty(server.connect_evd);
  establish();
  exchange();
}

TEST_F(ReservedServicePoints, ReleaseTheEndpointOnAReject) {
  must(reserve(server.handle));
  must(dat_cr_reject(request().cr_handle, 0, nullptr));
  next_event(client.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
  must_be_empty(server.connect_evd);
  must(dat_ep_free(server.handle));
  must(dat_rsp_free(point));
}

TEST_F(ReservedServicePoints, LeaveADeliveredRequestWhenFreed) {
  must(reserve(server.handle));
  DAT_CR_HANDLE cr = request().cr_handle;
  must(dat_rsp_free(point));
  expect_state(server, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  accept_and_exchange(cr, DAT_HANDLE_NULL);
}

TEST_F(ReservedServicePoints, KeepWaitingWhenTheRequesterLeaves) {
  must(reserve(server.handle));
  DAT_CR_HANDLE cr = request().cr_handle;
  must(dat_ep_free(client.handle));
  must_be_empty(server.connect_evd, glance);
  expect_state(server, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  must(dat_cr_reject(cr, 0, nullptr));
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
}

class CommonServicePoints : public ServicePoints {
 protected:
  DAT_RETURN create(DAT_COMM comm) {
    return dat_csp_create(server_side.ia(), &comm, with_port(address).pointer(), evd, &point);
  }

  const DAT_COMM stream = stream_protocol(server_side);
};

TEST_F(CommonServicePoints, AreReachedByAddressAndPort) {
  must(create(stream));
  DAT_CSP_PARAM param{};
  must(dat_csp_query(point, DAT_CSP_FIELD_ALL, &param));
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.evd_handle, evd);
  ASSERT_TRUE(param.comm != nullptr && param.address_ptr != nullptr);
  EXPECT_EQ(param.comm->type, SOCK_STREAM);
  expect_same_host(param.address_ptr, address.pointer());
  EXPECT_EQ(ntohs(reinterpret_cast<sockaddr_in*>(param.address_ptr)->sin_port), address.qualifier);

  const DAT_EP_PARAM with_comm{.comm = stream};
  must(dat_ep_modify(client.handle, DAT_EP_FIELD_COMM, &with_comm));
  EXPECT_EQ(client.query().comm.domain, stream.domain);
  std::string data = "common";
  must(dat_ep_common_connect(client.handle, with_port(address).pointer(), timeout_of(patience()), 6,
                             data.data()));
  const auto arrival =
      next_event(evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.csp_handle, point);
  const DAT_CR_PARAM request = query_request(arrival.cr_handle);
  expect_private_data(request.private_data, request.private_data_size, data);
  accept_and_exchange(arrival.cr_handle, server.handle);
  must(dat_csp_free(point));
  exchange();
}

TEST_F(CommonServicePoints, RefuseBadArguments) {
  DAT_COMM comm = stream;
  DAT_IA_HANDLE ia = server_side.ia();
  expect_type(create({AF_UNIX, SOCK_STREAM, 0}), DAT_COMM_NOT_SUPPORTED);
  expect_type(create({stream.domain, SOCK_RAW, 0}), DAT_COMM_NOT_SUPPORTED);
  expect_code(dat_csp_create(ia, nullptr, address.pointer(), evd, &point), bad_argument(2));
  EXPECT_NE(dat_csp_create(ia, &comm, nullptr, evd, &point), DAT_SUCCESS);
  expect_code(dat_csp_create(ia, &comm, address.pointer(), evd, nullptr), bad_argument(5));
  must(create(stream));
  expect_code(dat_csp_query(point, DAT_CSP_FIELD_ALL, nullptr), bad_argument(3));
  expect_type(create(stream), DAT_PORT_IN_USE);
  expect_code(listen_on(address.qualifier), DAT_CONN_QUAL_IN_USE);

  const DAT_EP_PARAM with_comm{.comm = {AF_UNIX, SOCK_STREAM, 0}};
  expect_type(dat_ep_modify(client.handle, DAT_EP_FIELD_COMM, &with_comm), DAT_COMM_NOT_SUPPORTED);
  Address to = with_port(address);
  expect_code(dat_ep_common_connect(client.handle, to.pointer(), 0, 0, nullptr), bad_argument(3));
  expect_code(dat_ep_common_connect(client.handle, to.pointer(), 1000, -1, nullptr),
              bad_argument(4));
  expect_state(client, DAT_EP_STATE_UNCONNECTED);
}

using Handoff = ServicePoints;

TEST_F(Handoff, MovesARequestToAnotherQualifier) {
  const Listener other = server_side.listen();
  must(listen_on(address.qualifier));
  DAT_CR_HANDLE first = request("hello").cr_handle;
  must(dat_cr_handoff(first, other.address.qualifier));
  expect_code(dat_cr_reject(first, 0, nullptr), bad_handle(DAT_INVALID_HANDLE_CR));
  const auto arrival =
      next_event(other.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.psp_handle, other.psp);
  EXPECT_EQ(arrival.conn_qual, other.address.qualifier);
  const DAT_CR_PARAM param = query_request(arrival.cr_handle);
  expect_private_data(param.private_data, param.private_data_size, "hello");
  accept_and_exchange(arrival.cr_handle, server.handle);
}

TEST_F(Handoff, NeedsAListenerOfTheSameIa) {
  must(listen_on(address.qualifier));
  DAT_CR_HANDLE cr = request().cr_handle;
  expect_code(dat_cr_handoff(cr, unused_address(server_side).qualifier), bad_argument(2));
  expect_code(dat_cr_handoff(cr, client_side.listen().address.qualifier), bad_argument(2));
  accept_and_exchange(cr, server.handle);
}

TEST_F(Handoff, ReleasesAReservedEndpoint) {
  const Listener other = server_side.listen();
  must(reserve(server.handle));
  must(dat_cr_handoff(request().cr_handle, other.address.qualifier));
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
  accept_and_exchange(next_request(other.evd), server.handle);
}

TEST_F(Handoff, CanFillAReservation) {
  const Listener other = server_side.listen();
  must(reserve(server.handle));
  start_connect(client, other.address);
  must(dat_cr_handoff(next_request(other.evd), address.qualifier));
  DAT_CR_HANDLE cr = next_request(evd);
  expect_state(server, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  accept_and_exchange(cr, DAT_HANDLE_NULL);
}

}  // namespace
}  // namespace conformance
