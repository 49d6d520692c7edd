// Remote memory regions: binding, scopes, and invalidation by a send.
#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

constexpr unsigned local_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
constexpr unsigned remote_rights = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

/// The server binds an RMR to a window of an LMR that has no remote right of its own.
class Rmrs : public TwoSides {
 protected:
  void SetUp() override {
    require(feature::rmrs);
    must(dat_rmr_create(server_side.pz(), &rmr));
    reconnect();
  }

  /// On iWARP the passive side may post only after it has received.
  void reconnect() {
    connect();
    exchange();
  }

  DAT_RETURN post_bind(const Buffer& range, unsigned rights = remote_rights,
                       DAT_COMPLETION_FLAGS flags = no_flags,
                       DAT_VA_TYPE addressing = DAT_VA_TYPE_VA) {
    const DAT_LMR_TRIPLET segment = range.local();
    return dat_rmr_bind(rmr, range.lmr, &segment, static_cast<DAT_MEM_PRIV_FLAGS>(rights),
                        addressing, server.handle, cookie(7), flags, &key);
  }

  void await_bind() const {
    const DAT_EVENT event = next_event(server.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
    const DAT_RMR_BIND_COMPLETION_EVENT_DATA& done = event.event_data.rmr_completion_event_data;
    EXPECT_EQ(done.status, DAT_RMR_BIND_SUCCESS);
    EXPECT_EQ(done.rmr_handle, rmr);
    EXPECT_EQ(done.user_cookie.as_64, 7U);
  }

  DAT_RMR_TRIPLET bind(const Buffer& range, unsigned rights = remote_rights) {
    must(post_bind(range, rights));
    await_bind();
    return {range.address(), range.size(), key};
  }

  [[nodiscard]] DAT_RMR_PARAM query() const {
    DAT_RMR_PARAM param{};
    must(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    return param;
  }

  void expect_reachable(DAT_RMR_TRIPLET remote, const Buffer& landing) {
    const Buffer from = client_side.buffer(landing.size());
    const Buffer into = client_side.buffer(landing.size());
    from.fill(remote.rmr_context);
    client.write(from, remote, 0);
    client.read(into, remote, 1);
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
    exchange();
    EXPECT_TRUE(landing.holds(remote.rmr_context) && into.holds(remote.rmr_context));
  }

  void expect_unreachable(DAT_RMR_TRIPLET remote) {
    client.read(client_side.buffer(remote.segment_length), remote);
    expect_access_error();
  }

  const Buffer region = server_side.buffer(16 * kib, local_rights);
  const Buffer window = region.slice(5000, 100);
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  DAT_RMR_CONTEXT key = 0;
};

TEST_F(Rmrs, OpenAWindowOnAnLmr) {
  EXPECT_EQ(query().lmr_triplet.segment_length, 0U);
  expect_reachable(bind(window), window);
  const DAT_RMR_PARAM param = query();
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.pz_handle, server_side.pz());
  EXPECT_EQ(param.lmr_triplet.virtual_address, window.address());
  EXPECT_EQ(param.lmr_triplet.segment_length, window.size());
  EXPECT_EQ(param.lmr_triplet.lmr_context, region.lmr_context);
  EXPECT_EQ(param.mem_priv, remote_rights);
  EXPECT_EQ(param.rmr_context, key);
  EXPECT_EQ(param.rmr_scope, DAT_RMR_SCOPE_PZ);
}

TEST_F(Rmrs, ExposeNothingBeyondTheWindow) {
  bind(window);
  expect_unreachable({window.address() + 1, window.size(), key});
  reconnect();
  expect_unreachable({window.address() - 1, window.size(), key});
}

TEST_F(Rmrs, GrantOnlyTheRightsOfTheBind) {
  expect_unreachable(bind(window, DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
  reconnect();
  const Buffer from = client_side.buffer(window.size());
  from.fill(1);
  client.write(from, bind(window, DAT_MEM_PRIV_REMOTE_READ_FLAG));
  expect_refused();
  EXPECT_TRUE(region.is_zero());
}

TEST_F(Rmrs, AKeyMayGoOutInTheVeryNextSend) {
  const Buffer message = server_side.buffer(8);
  client.recv(client_side.buffer(8));
  must(post_bind(window, remote_rights, DAT_COMPLETION_SUPPRESS_FLAG));
  server.send(message, 1);
  next_success(client.recv_evd);
  expect_reachable({window.address(), window.size(), key}, window);
  expect_completions(server.request_evd, DAT_DTO_SUCCESS, 1, 1);
}

TEST_F(Rmrs, BindsCompleteInQueueOrder) {
  const Buffer large = server_side.buffer(mib);
  const Buffer source = client_side.buffer(mib);
  server.read(large, source.remote(), 0);
  must(post_bind(window));
  server.write(large.slice(0, 8), source.remote(), 1, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  expect_completions(server.request_evd, DAT_DTO_SUCCESS, 0, 1);
  await_bind();
  expect_completions(server.request_evd, DAT_DTO_SUCCESS, 1, 1);
}

TEST_F(Rmrs, ARebindRevokesTheOldKey) {
  const DAT_RMR_TRIPLET old = bind(window);
  const DAT_RMR_TRIPLET renewed = bind(window);
  EXPECT_NE(renewed.rmr_context, old.rmr_context);
  expect_reachable(renewed, window);
  expect_unreachable(old);
}

TEST_F(Rmrs, ABindOfNothingUnbinds) {
  const DAT_RMR_TRIPLET old = bind(window);
  expect_code(dat_lmr_free(region.lmr), bad_state(DAT_INVALID_STATE_LMR_IN_USE));
  bind(window.slice(0, 0));
  expect_unreachable(old);
  must(dat_lmr_free(region.lmr));
}

TEST_F(Rmrs, FreeUnbinds) {
  const DAT_RMR_TRIPLET old = bind(window);
  must(dat_rmr_free(rmr));
  expect_unreachable(old);
  must(dat_lmr_free(region.lmr));
}

TEST_F(Rmrs, HoldTheirPz) {
  DAT_PZ_HANDLE pz = server_side.new_pz();
  must(dat_rmr_create(pz, &rmr));
  expect_code(dat_pz_free(pz), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
  must(dat_rmr_free(rmr));
  must(dat_pz_free(pz));
}

TEST_F(Rmrs, RefuseBadBinds) {
  const DAT_RMR_TRIPLET bound = bind(window);
  Buffer beyond = region;
  beyond.bytes = server_side.memory(8);
  expect_type(post_bind(beyond), DAT_INVALID_PARAMETER);
  expect_type(post_bind(server_side.buffer(8, local_rights, server_side.new_pz())),
              DAT_PROTECTION_VIOLATION);
  expect_type(post_bind(server_side.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG)),
              DAT_PRIVILEGES_VIOLATION);
  const DAT_LMR_TRIPLET segment = window.local();
  const auto bind_with = [&](const DAT_LMR_TRIPLET* range, DAT_RMR_CONTEXT* context) {
    return dat_rmr_bind(rmr, region.lmr, range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                        server.handle, {}, no_flags, context);
  };
  expect_code(bind_with(nullptr, &key), bad_argument(3));
  expect_code(bind_with(&segment, nullptr), bad_argument(9));
  expect_code(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_rmr_create(server_side.pz(), nullptr), bad_argument(2));
  must_be_empty(server.request_evd);
  expect_reachable(bound, window);

  must(dat_rmr_create(server_side.new_pz(), &rmr));
  expect_type(post_bind(window), DAT_PROTECTION_VIOLATION);
}

TEST_F(Rmrs, MayBeAddressedFromZero) {
  require(feature::zero_based);
  const Buffer page = server_side.register_memory(page_aligned(server_side, 100), local_rights);
  must(post_bind(page, remote_rights, no_flags, DAT_VA_TYPE_ZB));
  await_bind();
  EXPECT_EQ(query().va_type, DAT_VA_TYPE_ZB);
  expect_reachable({10, 50, key}, page.slice(10, 50));
}

TEST_F(Rmrs, OfAPzServeAllItsEndpoints) {
  const DAT_RMR_TRIPLET remote = bind(window);
  must(dat_ep_free(server.handle));
  reconnect();
  expect_reachable(remote, window);
}

TEST_F(Rmrs, ForAnEndpointServeOnlyThatOne) {
  require(feature::endpoint_rmrs);
  must(dat_rmr_create_for_ep(server_side.pz(), &rmr));
  EXPECT_EQ(query().rmr_scope, DAT_RMR_SCOPE_EP);
  const DAT_RMR_TRIPLET remote = bind(window);
  expect_reachable(remote, window);
  reconnect();
  expect_unreachable(remote);
}

TEST_F(Rmrs, CanBeTheTargetOfARead) {
  const Buffer source = client_side.buffer(window.size());
  source.fill(1);
  publish(client_side, source);
  const DAT_RMR_TRIPLET remote = source.remote();
  const auto read_to = [&](DAT_RMR_TRIPLET local) {
    return dat_ep_post_rdma_read_to_rmr(server.handle, &local, cookie(3), &remote, no_flags);
  };
  const DAT_RMR_TRIPLET local = bind(window);
  expect_code(dat_ep_post_rdma_read_to_rmr(server.handle, nullptr, {}, &remote, no_flags),
              bad_argument(2));
  expect_type(read_to({local.virtual_address + 1, local.segment_length, key}),
              DAT_INVALID_PARAMETER);
  expect_type(read_to({local.virtual_address, local.segment_length, ~key}),
              DAT_PRIVILEGES_VIOLATION);
  must(read_to(local));
  expect_completions(server.request_evd, DAT_DTO_SUCCESS, 3, 1);
  EXPECT_TRUE(window.holds(1));
}

class Invalidate : public Rmrs {
 protected:
  DAT_RETURN send(DAT_BOOLEAN invalidates, DAT_RMR_CONTEXT context) {
    from.fill(1);
    server.recv(into);
    DAT_LMR_TRIPLET segment = from.local();
    return dat_ep_post_send_with_invalidate(client.handle, 1, &segment, {}, no_flags, invalidates,
                                            context);
  }

  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
};

TEST_F(Invalidate, RevokesAKeyAtThePeer) {
  require(feature::invalidate);
  if (has(feature::endpoint_rmrs)) must(dat_rmr_create_for_ep(server_side.pz(), &rmr));
  for (int round = 0; round < 2; ++round) {
    expect_reachable(bind(window), window);
    must(send(DAT_TRUE, key));
    next_success(client.request_evd);
    const Completion received = next_success(server.recv_evd);
    EXPECT_EQ(received.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
    EXPECT_EQ(received.rmr_context, key);
    EXPECT_TRUE(into.holds(1));
    EXPECT_EQ(query().lmr_triplet.segment_length, 0U);
  }
  expect_unreachable({window.address(), window.size(), key});
  must(dat_lmr_free(region.lmr));
}

TEST_F(Invalidate, WithTheFlagClearIsAPlainSend) {
  const DAT_RMR_TRIPLET remote = bind(window);
  must(send(DAT_FALSE, key));
  next_success(client.request_evd);
  EXPECT_EQ(next_success(server.recv_evd).operation, DAT_DTO_RECEIVE);
  expect_reachable(remote, window);
}

TEST_F(Invalidate, OfAnUnknownKeyBreaksTheConnection) {
  require(feature::invalidate);
  must(send(DAT_TRUE, bind(window).rmr_context ^ 0x5a5a5a));
  expect_refused();
}

}  // namespace
}  // namespace conformance
