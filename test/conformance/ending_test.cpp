// A send may complete before it has found a receive. However its connection ends, such a send is
// delivered, given up by the consumer that it was for, or reported as lost.
#include <cstring>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

class Endings : public TwoSides {
 protected:
  static constexpr std::uint64_t count = 3;

  void SetUp() override {
    require(feature::sends_wait);
    connect();
  }

  static void send_several(Adapter& side, const Endpoint& sender) {
    for (std::uint64_t id = 0; id < count; ++id) {
      const Buffer message = side.buffer(100);
      message.fill(id);
      sender.send(message, id);
    }
  }

  /// The client's sends find no receive, and yet complete.
  void complete_sends_early() {
    send_several(client_side, client);
    if (!event_within(client.request_evd, 10 * glance))
      skip("no send completes before its receive");
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, 1, count - 1);
  }

  void receive_next(std::uint64_t id) {
    const Buffer into = server_side.buffer(100);
    server.recv(into);
    next_success(server.recv_evd);
    EXPECT_TRUE(into.holds(id));
  }

  void expect_both(DAT_EVENT_NUMBER ending) {
    EXPECT_EQ(next_ending(client.connect_evd), ending);
    EXPECT_EQ(next_ending(server.connect_evd), ending);
  }
};

TEST_F(Endings, AGracefulDisconnectWaitsUntilEveryMessageIsTaken) {
  send_several(client_side, client);
  must(dat_ep_disconnect(client.handle, graceful));
  for (std::uint64_t id = 0; id < count; ++id) {
    must_be_empty(client.connect_evd, glance);
    expect_state(client, DAT_EP_STATE_DISCONNECT_PENDING);
    receive_next(id);
  }
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
  expect_both(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Endings, AGracefulDisconnectReportsAMessageThatWasRefused) {
  complete_sends_early();
  must(dat_ep_disconnect(client.handle, graceful));
  server.recv(server_side.buffer(99));
  next_completion(server.recv_evd, DAT_DTO_ERR_LOCAL_LENGTH);
  expect_both(DAT_CONNECTION_EVENT_BROKEN);
}

TEST_F(Endings, AConsumerThatDisconnectsGivesUpWhatItHadNoReceiveFor) {
  for (const DAT_CLOSE_FLAGS how : {graceful, abrupt}) {
    connect();
    complete_sends_early();
    must(dat_ep_disconnect(client.handle, graceful));
    must_be_empty(client.connect_evd, glance);
    must(dat_ep_disconnect(server.handle, how));
    expect_both(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

TEST_F(Endings, BothDisconnectWithMessagesThatNeitherWants) {
  complete_sends_early();
  send_several(server_side, server);
  // These are too large to complete unread.
  client.send(client_side.buffer(16 * mib));
  server.send(server_side.buffer(16 * mib));
  must(dat_ep_disconnect(client.handle, graceful));
  must(dat_ep_disconnect(server.handle, graceful));
  expect_both(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Endings, WhatHasArrivedIsReceivedBeforeAnyReceiveIsFlushed) {
  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
  for (int round = 0; round < 10; ++round) {
    connect();
    server.recv(into, 0);
    server.recv(into, 1);
    // A consumer that has been polling is left to go on, so no other thread takes the message.
    for (int polls = 0; polls < 50; ++polls) must_be_empty(server.recv_evd);
    client.send(from);
    poll_event(client.request_evd);
    must(dat_ep_disconnect(server.handle, round % 2 == 0 ? graceful : abrupt));
    expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 0, 1);
    expect_completions(server.recv_evd, DAT_DTO_ERR_FLUSHED, 1, 1);
  }
}

TEST_F(Endings, MessagesOfAPeerThatHasGoneAreDeliveredOrCounted) {
  complete_sends_early();
  must(dat_ep_disconnect(client.handle, abrupt));
  must_be_empty(server.connect_evd, glance);
  receive_next(0);
  EXPECT_EQ(next_ending(server.connect_evd), DAT_CONNECTION_EVENT_BROKEN);
  if (has(feature::diagnostics)) {
    EXPECT_NE(std::strstr(last_failure(), " 2 "), nullptr) << last_failure();
  }
}

}  // namespace
}  // namespace conformance
