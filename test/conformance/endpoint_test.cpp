// Creating, querying and modifying endpoints.
#include <array>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

struct Idleness {
  DAT_BOOLEAN receives = DAT_FALSE;
  DAT_BOOLEAN requests = DAT_FALSE;
};

Idleness idleness_of(const Endpoint& endpoint) {
  Idleness idle;
  must(dat_ep_get_status(endpoint.handle, nullptr, &idle.receives, &idle.requests));
  return idle;
}

DAT_RETURN modify(const Endpoint& endpoint, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM& param) {
  return dat_ep_modify(endpoint.handle, mask, &param);
}

class Endpoints : public TwoSides {
 protected:
  Endpoints() { prepare(); }

  DAT_RETURN create(const Endpoint& evds, const DAT_EP_ATTR* attributes = nullptr) {
    return dat_ep_create(client_side.ia(), client_side.pz(), evds.recv_evd, evds.request_evd,
                         evds.connect_evd, attributes, &client.handle);
  }
};

TEST_F(Endpoints, ReportWhatTheyWereMadeWith) {
  const DAT_EP_PARAM param = client.query();
  EXPECT_EQ(param.ia_handle, client_side.ia());
  EXPECT_EQ(param.ep_state, DAT_EP_STATE_UNCONNECTED);
  EXPECT_EQ(param.pz_handle, client_side.pz());
  EXPECT_EQ(param.recv_evd_handle, client.recv_evd);
  EXPECT_EQ(param.request_evd_handle, client.request_evd);
  EXPECT_EQ(param.connect_evd_handle, client.connect_evd);
  EXPECT_EQ(param.srq_handle, DAT_HANDLE_NULL);
  expect_same_host(param.local_ia_address_ptr, client_side.limits().ia_address_ptr);
  expect_code(dat_ep_query(client.handle, DAT_EP_FIELD_ALL, nullptr), bad_argument(3));
}

TEST_F(Endpoints, KeepTheirAttributesThroughAConnection) {
  DAT_EP_ATTR asked = modest_attributes();
  asked.max_recv_dtos = 21;
  asked.max_request_dtos = 33;
  asked.max_recv_iov = 2;
  asked.max_request_iov = 3;
  asked.max_rdma_read_in = asked.max_rdma_read_out = 2;
  connect(asked, asked);
  for (const Endpoint& endpoint : {client, server}) {
    const DAT_EP_ATTR kept = endpoint.query().ep_attr;
    EXPECT_EQ(kept.service_type, DAT_SERVICE_TYPE_RC);
    for (const auto field : {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos,
                             &DAT_EP_ATTR::max_recv_iov, &DAT_EP_ATTR::max_request_iov,
                             &DAT_EP_ATTR::max_rdma_read_in, &DAT_EP_ATTR::max_rdma_read_out}) {
      EXPECT_EQ(kept.*field, asked.*field);
    }
  }
}

TEST_F(Endpoints, HaveUsableDefaults) {
  must(create(client));
  const DAT_EP_ATTR defaults = client.query().ep_attr;
  const DAT_COUNT segments = std::min(8, client_side.limits().max_iov_segments_per_dto);
  EXPECT_GE(defaults.max_recv_dtos, 16);
  EXPECT_GE(defaults.max_request_dtos, 16);
  EXPECT_GE(defaults.max_recv_iov, segments);
  EXPECT_GE(defaults.max_request_iov, segments);
  EXPECT_GE(defaults.max_rdma_read_in, 4);
  EXPECT_GE(defaults.max_rdma_read_out, 4);
  EXPECT_GE(defaults.max_message_size, mib);
  establish();
  exchange();
}

TEST_F(Endpoints, NeedEvdsOfTheRightKind) {
  expect_code(create({.recv_evd = client.connect_evd}), bad_handle(DAT_INVALID_HANDLE_EVD_RECV));
  expect_code(create({.request_evd = client.connect_evd}),
              bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST));
  expect_code(create({.connect_evd = client.recv_evd}), bad_handle(DAT_INVALID_HANDLE_EVD_CONN));
  expect_code(dat_ep_create(client_side.ia(), client_side.pz(), nullptr, nullptr, nullptr, nullptr,
                            nullptr),
              bad_argument(7));
  must(create({}));
}

TEST_F(Endpoints, RefuseSenselessAttributes) {
  for (const auto field : {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos,
                           &DAT_EP_ATTR::max_recv_iov, &DAT_EP_ATTR::max_request_iov,
                           &DAT_EP_ATTR::max_rdma_read_in, &DAT_EP_ATTR::max_rdma_read_out}) {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.*field = -1;
    expect_code(create({}, &attributes), bad_argument(6));
  }
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.recv_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG;
  expect_code(create({}, &attributes), bad_argument(6));
}

TEST_F(Endpoints, HoldTheirEvds) {
  const std::array evds{client.recv_evd, client.request_evd, client.connect_evd};
  for (DAT_EVD_HANDLE evd : evds)
    expect_code(dat_evd_free(evd), bad_state(DAT_INVALID_STATE_EVD_IN_USE));
  must(dat_ep_free(client.handle));
  for (DAT_EVD_HANDLE evd : evds) must(dat_evd_free(evd));
}

TEST_F(Endpoints, ConnectOnlyWithAConnectionEvdAndAPz) {
  Address to = server_side.listen().address;
  const auto attempt = [&] {
    return dat_ep_connect(client.handle, to.pointer(), to.qualifier, timeout_of(1s), 0, nullptr, {},
                          {});
  };
  must(create({.recv_evd = client.recv_evd}));
  expect_code(attempt(), bad_handle(DAT_INVALID_HANDLE_EVD_CONN));
  must(dat_ep_create(client_side.ia(), nullptr, nullptr, nullptr, client.connect_evd, nullptr,
                     &client.handle));
  expect_code(attempt(), bad_state(DAT_INVALID_STATE_EP_NOTREADY));
}

TEST_F(Endpoints, TellWhatIsPending) {
  establish();
  const Buffer into = server_side.buffer(8);
  EXPECT_EQ(idleness_of(server).receives, DAT_TRUE);
  server.recv(into);
  server.recv(into);
  EXPECT_EQ(idleness_of(server).receives, DAT_FALSE);
  EXPECT_EQ(idleness_of(server).requests, DAT_TRUE);
  DAT_COUNT held = 0;
  DAT_COUNT span = 0;
  must(dat_ep_recv_query(server.handle, &held, &span));
  EXPECT_TRUE(held == 2 || held == DAT_VALUE_UNKNOWN) << held;
  EXPECT_TRUE(span >= 2 || span == DAT_VALUE_UNKNOWN) << span;
  must(dat_ep_recv_query(server.handle, nullptr, nullptr));
  for (int i = 0; i < 2; ++i) {
    client.send(client_side.buffer(8));
    next_success(server.recv_evd);
    next_success(client.request_evd);
  }
  EXPECT_EQ(idleness_of(server).receives, DAT_TRUE);
  EXPECT_EQ(idleness_of(client).requests, DAT_TRUE);
}

TEST_F(Endpoints, RefuseReceivesBeyondTheirQueue) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_recv_dtos = 5;
  connect(modest_attributes(), attributes);
  const Buffer into = server_side.buffer(8);
  DAT_LMR_TRIPLET segment = into.local();
  const DAT_COUNT depth = server.query().ep_attr.max_recv_dtos;
  for (DAT_COUNT i = 0; i < depth; ++i) server.recv(into);
  expect_type(dat_ep_post_recv(server.handle, 1, &segment, {}, no_flags),
              DAT_INSUFFICIENT_RESOURCES);
  client.send(client_side.buffer(8));
  next_success(server.recv_evd);
  server.recv(into);
}

TEST_F(Endpoints, RefuseRequestsBeyondTheirQueue) {
  require(feature::sends_wait);
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_request_dtos = 5;
  connect(attributes);
  const Buffer local = client_side.buffer(8);
  DAT_LMR_TRIPLET segment = local.local();
  const DAT_RMR_TRIPLET remote = server_side.buffer(8).remote();
  // Reads cannot complete while a send waits ahead of them. The send itself may.
  client.send(local);
  const DAT_COUNT depth = client.query().ep_attr.max_request_dtos;
  DAT_COUNT reads = 0;
  DAT_RETURN code = DAT_SUCCESS;
  while (code == DAT_SUCCESS && reads <= depth) {
    code = dat_ep_post_rdma_read(client.handle, 1, &segment, {}, &remote, no_flags);
    if (code == DAT_SUCCESS) ++reads;
  }
  expect_type(code, DAT_INSUFFICIENT_RESOURCES);
  EXPECT_GE(reads, depth - 1);
  EXPECT_EQ(idleness_of(client).requests, DAT_FALSE);
}

using Modify = Endpoints;

TEST_F(Modify, ChangesOnlyWhatItsMaskNames) {
  DAT_EP_PARAM param{.ep_attr = {.max_recv_dtos = 77, .max_request_dtos = 3, .max_recv_iov = 2}};
  must(modify(client, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS | DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV,
              param));
  param = client.query();
  EXPECT_EQ(param.ep_attr.max_recv_dtos, 77);
  EXPECT_EQ(param.ep_attr.max_recv_iov, 2);
  EXPECT_EQ(param.ep_attr.max_request_dtos, modest_attributes().max_request_dtos);
  EXPECT_EQ(param.pz_handle, client_side.pz());
}

TEST_F(Modify, GrowsAQueueAndKeepsItsReceives) {
  constexpr std::size_t count = 200;
  const Buffer into = server_side.buffer(count * 8);
  const Buffer from = client_side.buffer(count * 8);
  from.fill(1);
  for (std::size_t i = 0; i < 3; ++i) server.recv(into.slice(i * 8, 8), i);
  const DAT_EP_PARAM deeper{.ep_attr = {.max_recv_dtos = count, .max_request_dtos = count}};
  must(modify(server, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, deeper));
  must(modify(client, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, deeper));
  for (std::size_t i = 3; i < count; ++i) server.recv(into.slice(i * 8, 8), i);
  establish();
  for (std::size_t i = 0; i < count; ++i) client.send(from.slice(i * 8, 8));
  expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 0, count);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Modify, MovesAnEndpointToOtherEvds) {
  const Endpoint old = client;
  client.recv_evd = client.request_evd = client.connect_evd =
      client_side.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  must(modify(client,
              DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                  DAT_EP_FIELD_CONNECT_EVD_HANDLE,
              {.recv_evd_handle = client.recv_evd,
               .request_evd_handle = client.request_evd,
               .connect_evd_handle = client.connect_evd}));
  for (DAT_EVD_HANDLE evd : {old.recv_evd, old.request_evd, old.connect_evd})
    must(dat_evd_free(evd));
  expect_code(dat_evd_free(client.recv_evd), bad_state(DAT_INVALID_STATE_EVD_IN_USE));
  establish();
  exchange();
}

TEST_F(Modify, MovesAnEndpointToAnotherPz) {
  must(modify(client, DAT_EP_FIELD_PZ_HANDLE, {.pz_handle = client_side.new_pz()}));
  must(dat_pz_free(client_side.pz()));
  establish();
  exchange();
}

TEST_F(Modify, OfThePzFailsReceivesOutsideIt) {
  const Buffer into = server_side.buffer(8);
  server.recv(into, 7);
  must(modify(server, DAT_EP_FIELD_PZ_HANDLE, {.pz_handle = server_side.new_pz()}));
  // The receive may fail at once, or when a message comes for it.
  if (const auto event = event_within(server.recv_evd, 0s)) {
    EXPECT_EQ(event->event_data.dto_completion_event_data.status, DAT_DTO_ERR_LOCAL_PROTECTION);
    return;
  }
  establish();
  const Buffer from = client_side.buffer(8);
  from.fill(1);
  client.send(from);
  expect_completions(server.recv_evd, DAT_DTO_ERR_LOCAL_PROTECTION, 7, 1);
  EXPECT_TRUE(into.is_zero());
}

TEST_F(Modify, NeverChangesIdentity) {
  const DAT_EP_PARAM param = client.query();
  for (const DAT_EP_PARAM_MASK field :
       {DAT_EP_FIELD_IA_HANDLE, DAT_EP_FIELD_EP_STATE, DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR,
        DAT_EP_FIELD_LOCAL_PORT_QUAL, DAT_EP_FIELD_REMOTE_IA_ADDRESS_PTR,
        DAT_EP_FIELD_REMOTE_PORT_QUAL, DAT_EP_FIELD_SRQ_HANDLE}) {
    expect_code(modify(client, field, param), bad_argument(2));
  }
  expect_code(dat_ep_modify(client.handle, DAT_EP_FIELD_PZ_HANDLE, nullptr), bad_argument(3));
}

TEST_F(Modify, IsAllOrNothing) {
  DAT_PZ_HANDLE other_pz = client_side.new_pz();
  const DAT_EP_PARAM param{.pz_handle = other_pz,
                           .recv_evd_handle = client.connect_evd,
                           .ep_attr = {.max_recv_dtos = 9, .max_request_dtos = -1}};
  constexpr DAT_EP_PARAM_MASK good = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS;
  expect_code(modify(client, good | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, param), bad_argument(3));
  expect_code(modify(client, good | DAT_EP_FIELD_RECV_EVD_HANDLE, param), bad_argument(3));
  EXPECT_EQ(client.query().ep_attr.max_recv_dtos, modest_attributes().max_recv_dtos);
  EXPECT_EQ(client.query().recv_evd_handle, client.recv_evd);
  must(dat_pz_free(other_pz));
  for (DAT_HANDLE no_pz : {other_pz, client.recv_evd, server_side.pz(), DAT_HANDLE{&other_pz}}) {
    expect_code(modify(client, DAT_EP_FIELD_PZ_HANDLE, {.pz_handle = no_pz}), bad_argument(3));
  }
}

TEST_F(Modify, RespectsPostedReceives) {
  const DAT_EP_PARAM param{
      .ep_attr = {.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG, .max_recv_dtos = 1}};
  must(modify(client, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, param));
  const Buffer into = server_side.buffer(8);
  server.recv(into);
  server.recv(into);
  EXPECT_NE(modify(server, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, param), DAT_SUCCESS);
  EXPECT_NE(modify(server, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, param), DAT_SUCCESS);
}

}  // namespace
}  // namespace conformance
