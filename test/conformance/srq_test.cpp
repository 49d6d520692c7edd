// Shared receive queues and their watermarks.
#include <array>
#include <map>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

class Srqs : public TwoSides {
 protected:
  static constexpr DAT_COUNT depth = 8;
  static constexpr std::size_t room = 64;

  void SetUp() override {
    require(feature::srqs);
    must(create({.max_recv_dtos = depth, .max_recv_iov = 2}));
  }

  DAT_RETURN create(DAT_SRQ_ATTR attributes) {
    return dat_srq_create(server_side.ia(), server_side.pz(), &attributes, &srq);
  }

  DAT_RETURN create_server(DAT_PZ_HANDLE pz, const DAT_EP_ATTR* attributes) {
    return dat_ep_create_with_srq(server_side.ia(), pz, server.recv_evd, server.request_evd,
                                  server.connect_evd, srq, attributes, &server.handle);
  }

  /// Connects a new client to a new server that receives from the SRQ.
  void attach() {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.srq_soft_hw = DAT_HW_DEFAULT;
    prepare();
    must(dat_ep_free(server.handle));
    must(create_server(server_side.pz(), &attributes));
    establish();
  }

  /// Each buffer's cookie is its number.
  [[nodiscard]] Buffer slot(std::uint64_t number) const { return pool.slice(number * room, room); }

  DAT_RETURN post(DAT_LMR_TRIPLET segment, std::uint64_t id = 0) {
    return dat_srq_post_recv(srq, 1, &segment, cookie(id));
  }

  void supply(DAT_COUNT count) {
    for (DAT_COUNT i = 0; i < count; ++i, ++supplied_)
      must(post(slot(supplied_).local(), supplied_));
  }

  void send(const Endpoint& sender, std::uint64_t seed) {
    const Buffer from = client_side.buffer(room);
    from.fill(seed);
    sender.send(from);
  }

  void expect_received(const Endpoint& receiver, std::uint64_t seed, Where where = {}) const {
    const Completion received = next_success(receiver.recv_evd, where);
    EXPECT_EQ(received.ep_handle, receiver.handle);
    EXPECT_EQ(received.transfered_length, room);
    EXPECT_TRUE(slot(received.user_cookie.as_64).holds(seed));
  }

  void pass_messages(std::uint64_t count) {
    for (std::uint64_t seed = 0; seed < count; ++seed) {
      send(client, seed);
      expect_received(server, seed);
    }
  }

  [[nodiscard]] DAT_SRQ_PARAM query() const {
    DAT_SRQ_PARAM param{};
    must(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
    return param;
  }

  [[nodiscard]] std::array<DAT_COUNT, 2> counts() const {
    const DAT_SRQ_PARAM param = query();
    return {param.available_dto_count, param.outstanding_dto_count};
  }

  const Buffer pool = server_side.buffer(256 * room);
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;

 private:
  std::uint64_t supplied_ = 0;
};

TEST_F(Srqs, GiveAnEndpointWithNoAttributesTheDefaults) {
  prepare();
  must(create_server(server_side.pz(), nullptr));
  establish();
  supply(1);
  pass_messages(1);
}

TEST_F(Srqs, ServeEveryConnectionThatHasMessagesWaiting) {
  require(feature::sends_wait);
  constexpr std::size_t connections = 4;
  constexpr int waiting = 40;
  DAT_EVD_HANDLE received = server_side.evd(DAT_EVD_DTO_FLAG);
  const DAT_EP_ATTR attributes = modest_attributes();
  for (std::size_t connection = 0; connection < connections; ++connection) {
    prepare();
    server.recv_evd = received;
    must(create_server(server_side.pz(), &attributes));
    establish();
    for (int sent = 0; sent < waiting; ++sent) send(client, 0);
  }
  // A device serves whichever sender happens to try again first.
  if (!event_within(client.request_evd, 10 * glance)) skip("sends wait at the sender");
  must_be_empty(received, glance);

  std::map<DAT_EP_HANDLE, int> served;
  for (int taken = 0; taken < waiting; ++taken) {
    must(post(slot(0).local()));
    ++served[next_success(received).ep_handle];
  }
  EXPECT_EQ(served.size(), connections);
}

TEST_F(Srqs, ReportWhatTheyWereMadeWith) {
  const DAT_SRQ_PARAM param = query();
  EXPECT_EQ(param.ia_handle, server_side.ia());
  EXPECT_EQ(param.pz_handle, server_side.pz());
  EXPECT_EQ(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_GE(param.max_recv_dtos, depth);
  EXPECT_GE(param.max_recv_iov, 2);
  EXPECT_EQ(param.low_watermark, 0);
  attach();
  EXPECT_EQ(server.query().srq_handle, srq);
}

TEST_F(Srqs, RefuseBadArguments) {
  DAT_SRQ_ATTR good{.max_recv_dtos = 1, .max_recv_iov = 1};
  DAT_SRQ_HANDLE made = DAT_HANDLE_NULL;
  expect_code(dat_srq_create(server_side.ia(), server_side.pz(), nullptr, &made), bad_argument(3));
  expect_code(dat_srq_create(server_side.ia(), server_side.pz(), &good, nullptr), bad_argument(4));
  expect_code(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_srq_resize(srq, -1), bad_argument(2));
  expect_code(dat_srq_post_recv(srq, 1, nullptr, {}), bad_argument(3));
  expect_code(dat_srq_post_recv(srq, -1, nullptr, {}), bad_argument(2));
  expect_type(post({pool.address() + 1, pool.size(), pool.lmr_context}), DAT_INVALID_PARAMETER);
  expect_type(post(server_side.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG).local()),
              DAT_PRIVILEGES_VIOLATION);
  expect_type(post(server_side.buffer(8, Adapter::all_rights, server_side.new_pz()).local()),
              DAT_PROTECTION_VIOLATION);
  expect_code(create({.max_recv_dtos = -1, .max_recv_iov = 1}), bad_argument(3));
}

TEST_F(Srqs, ServeAnotherPzOnlyIfAdvertised) {
  const DAT_EP_ATTR attributes = modest_attributes();
  prepare();
  const DAT_RETURN code = create_server(server_side.new_pz(), &attributes);
  if (server_side.provider().srq_ep_pz_difference_supported == DAT_FALSE) {
    return expect_type(code, DAT_INVALID_PARAMETER);
  }
  must(code);
  establish();
  supply(1);
  pass_messages(1);
}

TEST_F(Srqs, AreHeldByEndpointsAndHoldTheirPz) {
  attach();
  DAT_LMR_TRIPLET segment = slot(0).local();
  expect_code(dat_ep_post_recv(server.handle, 1, &segment, {}, no_flags),
              bad_state(DAT_INVALID_STATE_SRQ_IN_USE));
  expect_code(dat_srq_free(srq), bad_state(DAT_INVALID_STATE_SRQ_IN_USE));
  supply(2);
  must(dat_ep_free(server.handle));
  must(dat_lmr_free(pool.lmr));
  expect_code(dat_pz_free(server_side.pz()), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
  must(dat_srq_free(srq));
  must(dat_pz_free(server_side.pz()));
}

TEST_F(Srqs, FeedSeveralEndpointsEachInItsOwnOrder) {
  supply(depth);
  attach();
  const Endpoint first_client = client;
  const Endpoint first_server = server;
  attach();
  for (std::uint64_t i = 0; i < depth / 2; ++i) {
    send(first_client, i);
    send(client, 100 + i);
  }
  for (std::uint64_t i = 0; i < depth / 2; ++i) expect_received(server, 100 + i);
  for (std::uint64_t i = 0; i < depth / 2; ++i) expect_received(first_server, i);
}

TEST_F(Srqs, ScatterALargeMessage) {
  attach();
  const Buffer from = client_side.buffer(300 * kib);
  const Buffer into = server_side.buffer(300 * kib);
  from.fill(1);
  std::array segments{into.slice(0, 100).local(), into.slice(100, into.size() - 100).local()};
  must(dat_srq_post_recv(srq, 2, segments.data(), {}));
  client.send(from);
  EXPECT_EQ(next_success(server.recv_evd).transfered_length, into.size());
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Srqs, CountAvailableAndOutstandingBuffers) {
  attach();
  supply(3);
  EXPECT_EQ(counts(), (std::array{3, 3}));
  send(client, 0);
  eventually([this] { return counts()[0] != 3; });
  EXPECT_EQ(counts(), (std::array{2, 3}));
  expect_received(server, 0);
  EXPECT_EQ(counts(), (std::array{2, 2}));
}

TEST_F(Srqs, RefuseBuffersBeyondTheirDepth) {
  supply(query().max_recv_dtos);
  expect_type(post(slot(255).local()), DAT_INSUFFICIENT_RESOURCES);
  attach();
  pass_messages(1);
  supply(1);
}

TEST_F(Srqs, WhenEmptyMakeSendsWait) {
  require(feature::sends_wait);
  attach();
  const Endpoint first_server = server;
  send(client, 1);
  attach();
  send(client, 2);
  must_be_empty(server.recv_evd, glance);
  supply(2);
  expect_received(first_server, 1);
  expect_received(server, 2);
}

TEST_F(Srqs, KeepTheirBuffersThroughADisconnectAndAReset) {
  supply(4);
  attach();
  pass_messages(1);
  must(dat_ep_disconnect(client.handle, graceful));
  for (const Endpoint& endpoint : {client, server}) {
    next_ending(endpoint.connect_evd);
    must(dat_ep_reset(endpoint.handle));
  }
  must_be_empty(server.recv_evd);
  establish();
  pass_messages(3);
}

// The stock dtestsrq waits for this event before it frees an endpoint.
TEST_F(Srqs, ReportWhenAnEndpointTakesNoMore) {
  attach();
  must(dat_ep_disconnect(client.handle, abrupt));
  next_event(server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  const DAT_EVENT event = next_event(server_side.async_evd(), DAT_ASYNC_ERROR_EP_BROKEN);
  EXPECT_EQ(event.event_data.asynch_error_event_data.dat_handle, server.handle);
}

TEST_F(Srqs, ResizeLosesNothing) {
  attach();
  supply(6);
  pass_messages(2);
  expect_type(dat_srq_resize(srq, 3), DAT_INVALID_STATE);
  must(dat_srq_resize(srq, 40));
  EXPECT_GE(query().max_recv_dtos, 40);
  supply(36);
  pass_messages(38);
  must(dat_srq_resize(srq, 2));
  pass_messages(2);
}

class Watermarks : public Srqs {
 protected:
  void SetUp() override {
    Srqs::SetUp();
    require(feature::watermarks);
    attach();
  }

  /// DAT gives these events a reason but no number.
  void expect_one_alarm(DAT_HANDLE subject, DAT_COUNT reason, Where where = {}) const {
    const DAT_EVENT event = next_event(server_side.async_evd(), where);
    EXPECT_EQ(event.event_data.asynch_error_event_data.dat_handle, subject);
    EXPECT_EQ(event.event_data.asynch_error_event_data.reason, reason);
    must_be_empty(server_side.async_evd(), {}, where);
  }
};

TEST_F(Watermarks, LowFiresOnceBelowTheMark) {
  supply(5);
  must(dat_srq_set_lw(srq, 3));
  EXPECT_EQ(query().low_watermark, 3);
  pass_messages(2);
  must_be_empty(server_side.async_evd(), glance);
  pass_messages(2);
  expect_one_alarm(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  supply(3);
  pass_messages(3);
  must_be_empty(server_side.async_evd(), glance);
}

TEST_F(Watermarks, LowFiresAtOnceIfAlreadyBelow) {
  supply(1);
  must(dat_srq_set_lw(srq, 2));
  expect_one_alarm(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  must(create({.max_recv_dtos = 4, .max_recv_iov = 1, .low_watermark = 1}));
  expect_one_alarm(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

TEST_F(Watermarks, LowLiesWithinTheQueue) {
  expect_code(dat_srq_set_lw(srq, query().max_recv_dtos + 1), bad_argument(2));
  supply(2);
  must(dat_srq_set_lw(srq, 6));
  expect_type(dat_srq_resize(srq, 4), DAT_INVALID_STATE);
}

TEST_F(Watermarks, SoftHighFiresOncePerSetting) {
  supply(6);
  must(dat_ep_set_watermark(server.handle, 1, DAT_WATERMARK_INFINITE));
  pass_messages(2);
  must_be_empty(server_side.async_evd());
  for (int setting = 0; setting < 2; ++setting) {
    must(dat_ep_set_watermark(server.handle, 0, DAT_WATERMARK_INFINITE));
    pass_messages(2);
    expect_one_alarm(server.handle, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
}

TEST_F(Watermarks, HardHighBreaksTheConnection) {
  supply(2);
  must(dat_ep_set_watermark(server.handle, DAT_WATERMARK_INFINITE, 1));
  pass_messages(1);
  must(dat_ep_set_watermark(server.handle, DAT_WATERMARK_INFINITE, 0));
  send(client, 0);
  next_event(server.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  next_ending(client.connect_evd);
}

}  // namespace
}  // namespace conformance
