// Setting connections up and ending them.
#include <sys/un.h>

#include <vector>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

std::string letters(DAT_COUNT size, char first) {
  std::string text;
  for (DAT_COUNT i = 0; i < size; ++i) text += static_cast<char>(first + i % 26);
  return text;
}

DAT_CONNECTION_EVENT_DATA next_connection_event(const Endpoint& endpoint, DAT_EVENT_NUMBER number,
                                                Where where = {}) {
  const DAT_EVENT event = next_event(endpoint.connect_evd, number, where);
  EXPECT_EQ(event.evd_handle, endpoint.connect_evd);
  EXPECT_EQ(event.event_data.connect_event_data.ep_handle, endpoint.handle);
  return event.event_data.connect_event_data;
}

class Connections : public TwoSides {
 protected:
  Connections() { prepare(); }

  DAT_CR_HANDLE request(std::string_view private_data = {}) {
    start_connect(client, listener.address, private_data);
    return next_request(listener.evd);
  }

  void accept_and_exchange(DAT_CR_HANDLE cr) {
    must(dat_cr_accept(cr, server.handle, 0, nullptr));
    await_established(server);
    await_established(client);
    exchange();
  }

  Listener listener = server_side.listen();
};

TEST_F(Connections, AreEstablishedOnBothSides) {
  start_connect(client, listener.address);
  const DAT_EVENT event = next_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT);
  const DAT_CR_ARRIVAL_EVENT_DATA& arrival = event.event_data.cr_arrival_event_data;
  EXPECT_EQ(event.evd_handle, listener.evd);
  EXPECT_EQ(arrival.sp_handle.psp_handle, listener.psp);
  EXPECT_EQ(arrival.conn_qual, listener.address.qualifier);
  EXPECT_EQ(arrival.truncate_flag, DAT_FALSE);
  expect_same_host(arrival.local_ia_address_ptr, server_side.limits().ia_address_ptr);
  const DAT_CR_PARAM param = query_request(arrival.cr_handle);
  EXPECT_EQ(param.local_ep_handle, DAT_HANDLE_NULL);
  expect_same_host(param.remote_ia_address_ptr, client_side.limits().ia_address_ptr);
  expect_state(client, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);

  must(dat_cr_accept(arrival.cr_handle, server.handle, 0, nullptr));
  next_connection_event(client, DAT_CONNECTION_EVENT_ESTABLISHED);
  EXPECT_EQ(next_connection_event(server, DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);
  expect_state(client, DAT_EP_STATE_CONNECTED);
  expect_state(server, DAT_EP_STATE_CONNECTED);
  exchange();
}

TEST_F(Connections, ReportTheirAddresses) {
  DAT_CR_HANDLE cr = request();
  const DAT_PORT_QUAL requester_port = query_request(cr).remote_port_qual;
  accept_and_exchange(cr);
  const DAT_EP_PARAM active = client.query();
  const DAT_EP_PARAM passive = server.query();
  expect_same_host(active.local_ia_address_ptr, client_side.limits().ia_address_ptr);
  expect_same_host(active.remote_ia_address_ptr, server_side.limits().ia_address_ptr);
  expect_same_host(passive.remote_ia_address_ptr, client_side.limits().ia_address_ptr);
  EXPECT_EQ(active.remote_port_qual, listener.address.qualifier);
  EXPECT_EQ(passive.local_port_qual, listener.address.qualifier);
  EXPECT_EQ(passive.remote_port_qual, requester_port);
  EXPECT_EQ(active.local_port_qual, requester_port);
}

TEST_F(Connections, JoinTwoEndpointsOfOneIa) {
  const Endpoint near = server_side.endpoint();
  const Buffer memory = server_side.buffer(128);
  support::connect(near, server_side, server);
  memory.slice(0, 64).fill(1);
  server.recv(memory.slice(64, 64));
  near.send(memory.slice(0, 64));
  next_success(server.recv_evd);
  EXPECT_TRUE(memory.slice(64, 64).holds(1));
}

TEST_F(Connections, CarryPrivateDataBothWays) {
  for (const DAT_COUNT size : {1, 48, client_side.provider().max_private_data_size}) {
    SCOPED_TRACE(size);
    prepare();
    DAT_CR_HANDLE cr = request(letters(size, 'a'));
    const DAT_CR_PARAM param = query_request(cr);
    expect_private_data(param.private_data, param.private_data_size, letters(size, 'a'));
    must(dat_cr_accept(cr, server.handle, size, letters(size, 'A').data()));
    const auto reply = next_connection_event(client, DAT_CONNECTION_EVENT_ESTABLISHED);
    await_established(server);
    exchange();
    expect_private_data(reply.private_data, reply.private_data_size, letters(size, 'A'));
  }
}

TEST_F(Connections, CanBeRejectedWithPrivateData) {
  for (const DAT_COUNT size : {0, 5, client_side.provider().max_private_data_size}) {
    SCOPED_TRACE(size);
    prepare();
    client.recv(client_side.buffer(8), 7);
    must(dat_cr_reject(request(), size, size > 0 ? letters(size, 'a').data() : nullptr));
    const auto reply = next_connection_event(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
    expect_private_data(reply.private_data, reply.private_data_size, letters(size, 'a'));
    expect_state(client, DAT_EP_STATE_DISCONNECTED);
    expect_completions(client.recv_evd, DAT_DTO_ERR_FLUSHED, 7, 1);
  }
}

TEST_F(Connections, ConnectRefusesBadArguments) {
  Address to = listener.address;
  const DAT_COUNT too_much = client_side.provider().max_private_data_size + 1;
  std::string data = letters(too_much, 'a');
  const auto attempt = [&](DAT_IA_ADDRESS_PTR address, Duration timeout, DAT_COUNT size,
                           void* private_data) {
    return dat_ep_connect(client.handle, address, to.qualifier, timeout_of(timeout), size,
                          private_data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  };
  sockaddr_un foreign{.sun_family = AF_UNIX};
  expect_type(attempt(reinterpret_cast<sockaddr*>(&foreign), 1s, 0, nullptr), DAT_INVALID_ADDRESS);
  EXPECT_NE(attempt(nullptr, 1s, 0, nullptr), DAT_SUCCESS);
  expect_code(attempt(to.pointer(), 0s, 0, nullptr), bad_argument(4));
  expect_code(attempt(to.pointer(), 1s, -1, data.data()), bad_argument(5));
  expect_code(attempt(to.pointer(), 1s, too_much, data.data()), bad_argument(5));
  expect_code(attempt(to.pointer(), 1s, 4, nullptr), bad_argument(6));
  expect_state(client, DAT_EP_STATE_UNCONNECTED);
  must_be_empty(client.connect_evd);
  accept_and_exchange(request());
}

TEST_F(Connections, MultipathIsRefusedOnlyIfRequiredAndAbsent) {
  const auto attempt = [&](DAT_CONNECT_FLAGS flags) {
    return dat_ep_connect(client.handle, listener.address.pointer(), listener.address.qualifier,
                          timeout_of(patience()), 0, nullptr, DAT_QOS_BEST_EFFORT, flags);
  };
  if (client_side.provider().supports_multipath == DAT_FALSE) {
    expect_code(attempt(DAT_CONNECT_MULTIPATH_REQUIRED_FLAG), unsupported());
  }
  must(attempt(DAT_CONNECT_MULTIPATH_REQUESTED_FLAG));
  accept_and_exchange(next_request(listener.evd));
}

TEST_F(Connections, TakeAnyQualityOfServiceAsAHint) {
  for (const DAT_QOS qos :
       {DAT_QOS_HIGH_THROUGHPUT, DAT_QOS_LOW_LATENCY, DAT_QOS_ECONOMY, DAT_QOS_PREMIUM}) {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.qos = qos;
    prepare(attributes, attributes);
    must(dat_ep_connect(client.handle, listener.address.pointer(), listener.address.qualifier,
                        timeout_of(patience()), 0, nullptr, qos, DAT_CONNECT_DEFAULT_FLAG));
    accept_and_exchange(next_request(listener.evd));
  }
}

TEST_F(Connections, AFailedAnswerLeavesTheRequestOpen) {
  DAT_CR_HANDLE cr = request();
  // A reply may hold more than a request does, but no transport's holds this much.
  std::string data(64 * kib, 'x');
  const auto too_much = static_cast<DAT_COUNT>(data.size());
  expect_code(dat_cr_accept(cr, DAT_HANDLE_NULL, 0, nullptr), bad_handle(DAT_INVALID_HANDLE_EP));
  expect_code(dat_cr_accept(cr, server.handle, -1, data.data()), bad_argument(3));
  expect_code(dat_cr_accept(cr, server.handle, too_much, data.data()), bad_argument(3));
  expect_code(dat_cr_accept(cr, server.handle, 4, nullptr), bad_argument(4));
  expect_code(dat_cr_reject(cr, -1, data.data()), bad_argument(2));
  expect_code(dat_cr_reject(cr, too_much, data.data()), bad_argument(2));
  expect_code(dat_cr_reject(cr, 4, nullptr), bad_argument(3));
  expect_code(dat_cr_query(cr, DAT_CR_FIELD_ALL, nullptr), bad_argument(3));
  expect_state(server, DAT_EP_STATE_UNCONNECTED);
  accept_and_exchange(cr);
}

TEST_F(Connections, AnAnswerEndsTheRequest) {
  DAT_CR_HANDLE accepted = request();
  accept_and_exchange(accepted);
  expect_code(dat_cr_reject(accepted, 0, nullptr), bad_handle(DAT_INVALID_HANDLE_CR));
  prepare();
  DAT_CR_HANDLE rejected = request();
  must(dat_cr_reject(rejected, 0, nullptr));
  expect_code(dat_cr_accept(rejected, server.handle, 0, nullptr),
              bad_handle(DAT_INVALID_HANDLE_CR));
}

TEST_F(Connections, WithoutAListenerAreRefused) {
  client.recv(client_side.buffer(8), 7);
  start_connect(client, unused_address(server_side));
  next_connection_event(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_state(client, DAT_EP_STATE_DISCONNECTED);
  expect_completions(client.recv_evd, DAT_DTO_ERR_FLUSHED, 7, 1);

  must(dat_ep_reset(client.handle));
  accept_and_exchange(request());
}

TEST_F(Connections, TimeOutWhenNobodyAnswers) {
  constexpr Duration timeout = 100ms;
  client.recv(client_side.buffer(8), 7);
  const auto start = std::chrono::steady_clock::now();
  start_connect(client, listener.address, {}, timeout);
  next_connection_event(client, DAT_CONNECTION_EVENT_TIMED_OUT);
  EXPECT_TRUE(std::chrono::steady_clock::now() - start >= timeout);
  expect_state(client, DAT_EP_STATE_DISCONNECTED);
  expect_completions(client.recv_evd, DAT_DTO_ERR_FLUSHED, 7, 1);
  must_be_empty(client.connect_evd, glance);
}

TEST_F(Connections, AnAcceptFailsOnceTheRequesterHasLeft) {
  DAT_CR_HANDLE cr = request();
  must(dat_ep_disconnect(client.handle, abrupt));
  next_connection_event(client, DAT_CONNECTION_EVENT_DISCONNECTED);
  server.recv(server_side.buffer(8), 7);
  must(dat_cr_accept(cr, server.handle, 0, nullptr));
  // An accept can overtake the news, and then the connection ends as soon as it has begun.
  const DAT_EVENT_NUMBER first = next_event(server.connect_evd).event_number;
  if (first == DAT_CONNECTION_EVENT_ESTABLISHED) {
    next_ending(server.connect_evd);
  } else {
    EXPECT_EQ(describe(first), describe(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR));
  }
  expect_state(server, DAT_EP_STATE_DISCONNECTED);
  expect_completions(server.recv_evd, DAT_DTO_ERR_FLUSHED, 7, 1);
  must_be_empty(client.connect_evd);
}

TEST_F(Connections, DupConnectReachesTheSameListener) {
  accept_and_exchange(request());
  const Endpoint first = client;
  prepare();
  std::string data = "again";
  const auto duplicate = [&](const Endpoint& original, Duration timeout, DAT_COUNT size) {
    return dat_ep_dup_connect(client.handle, original.handle, timeout_of(timeout), size,
                              data.data(), DAT_QOS_BEST_EFFORT);
  };
  expect_code(duplicate(client_side.endpoint(), 1s, 0),
              bad_state(DAT_INVALID_STATE_EP_UNCONNECTED));
  expect_code(duplicate(first, 0s, 0), bad_argument(3));
  expect_code(duplicate(first, 1s, -1), bad_argument(4));
  must(duplicate(first, patience(), 5));
  DAT_CR_HANDLE cr = next_request(listener.evd);
  const DAT_CR_PARAM param = query_request(cr);
  expect_private_data(param.private_data, param.private_data_size, data);
  accept_and_exchange(cr);
  expect_state(first, DAT_EP_STATE_CONNECTED);
}

TEST_F(Connections, ManyAreSetUpAtOnce) {
  constexpr std::size_t count = 16;
  std::vector<Endpoint> clients;
  std::vector<Endpoint> servers(count);
  for (std::size_t i = 0; i < count; ++i) {
    clients.push_back(client_side.endpoint());
    start_connect(clients[i], listener.address, std::string(1, static_cast<char>(i)));
  }
  for (std::size_t i = 0; i < count; ++i) {
    DAT_CR_HANDLE cr = next_request(listener.evd);
    Endpoint& peer = servers.at(*static_cast<std::uint8_t*>(query_request(cr).private_data));
    peer = server_side.endpoint();
    must(dat_cr_accept(cr, peer.handle, 0, nullptr));
  }
  for (std::size_t i = 0; i < count; ++i) {
    client = clients[i];
    server = servers[i];
    await_established(client);
    await_established(server);
    exchange();
  }
}

class Disconnects : public TwoSides {
 protected:
  /// Each side gets one DISCONNECTED, and its receives back.
  void check_disconnect(const Endpoint& initiator, DAT_CLOSE_FLAGS flags) {
    for (std::uint64_t id = 0; id < 3; ++id) {
      client.recv(client_side.buffer(8), id);
      server.recv(server_side.buffer(8), id);
    }
    must(dat_ep_disconnect(initiator.handle, flags));
    for (const Endpoint& endpoint : {client, server}) {
      next_connection_event(endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
      expect_state(endpoint, DAT_EP_STATE_DISCONNECTED);
      expect_completions(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED, 0, 3);
      must(dat_ep_disconnect(endpoint.handle, flags));
    }
    must_be_empty(client.connect_evd, glance);
    for (DAT_EVD_HANDLE evd : {server.connect_evd, client.recv_evd, server.recv_evd,
                               client_side.async_evd(), server_side.async_evd()}) {
      must_be_empty(evd);
    }
  }
};

TEST_F(Disconnects, AbruptFromEitherSide) {
  connect();
  check_disconnect(client, abrupt);
  connect();
  check_disconnect(server, abrupt);
}

TEST_F(Disconnects, GracefulFromEitherSide) {
  connect();
  check_disconnect(client, graceful);
  connect();
  check_disconnect(server, graceful);
}

TEST_F(Disconnects, RefuseOtherFlags) {
  connect();
  expect_code(dat_ep_disconnect(client.handle, static_cast<DAT_CLOSE_FLAGS>(2)), bad_argument(2));
  exchange();
}

TEST_F(Disconnects, GracefulFinishesPostedRequests) {
  constexpr std::size_t count = 8;
  constexpr std::size_t size = 128 * kib;
  connect();
  const Buffer from = client_side.buffer(count * size);
  const Buffer into = server_side.buffer(count * size);
  from.fill(1);
  for (std::size_t i = 0; i < count; ++i) server.recv(into.slice(i * size, size), i);
  for (std::size_t i = 0; i < count; ++i) client.send(from.slice(i * size, size), i);
  must(dat_ep_disconnect(client.handle, graceful));
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
  expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 0, count);
  next_connection_event(client, DAT_CONNECTION_EVENT_DISCONNECTED);
  next_connection_event(server, DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Disconnects, GracefulFinishesSuppressedRequests) {
  connect();
  const Buffer from = client_side.buffer(256 * kib);
  const Buffer into = server_side.buffer(256 * kib);
  from.fill(1);
  server.recv(into);
  client.send(from, 0, DAT_COMPLETION_SUPPRESS_FLAG);
  must(dat_ep_disconnect(client.handle, graceful));
  next_connection_event(client, DAT_CONNECTION_EVENT_DISCONNECTED);
  next_success(server.recv_evd);
  EXPECT_TRUE(into.holds(1));
  must_be_empty(client.request_evd);
}

TEST_F(Disconnects, FollowTheCompletionsOnASharedEvd) {
  prepare();
  DAT_EVD_HANDLE evd = server_side.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  server = server_side.endpoint_on({.recv_evd = evd, .request_evd = evd, .connect_evd = evd});
  establish();
  const Buffer from = client_side.buffer(64);
  for (std::uint64_t id = 0; id < 10; ++id) server.recv(server_side.buffer(64), id);
  for (std::uint64_t id = 0; id < 10; ++id) client.send(from, id);
  must(dat_ep_disconnect(client.handle, graceful));
  expect_completions(evd, DAT_DTO_SUCCESS, 0, 10);
  next_event(evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Disconnects, FreeingAnEndpointTellsOnlyItsPeer) {
  connect();
  must(dat_ep_free(client.handle));
  next_ending(server.connect_evd);
  must_be_empty(client.connect_evd, glance);
}

TEST_F(Disconnects, ResetEndpointsConnectAgain) {
  prepare();
  for (int round = 0; round < 4; ++round) {
    establish();
    exchange();
    must(dat_ep_disconnect(round % 2 == 0 ? client.handle : server.handle, abrupt));
    for (const Endpoint& endpoint : {client, server}) {
      next_connection_event(endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
      must(dat_ep_reset(endpoint.handle));
      expect_state(endpoint, DAT_EP_STATE_UNCONNECTED);
    }
  }
}

}  // namespace
}  // namespace conformance
