// Event dispatchers: queues, waiters, thresholds, and which completions wake a waiter.
#include <array>
#include <thread>

#include "test/conformance/fixture.hpp"
#include "test/support/background.hpp"

namespace conformance {
namespace {

/// A thread blocked in dat_evd_wait.
struct Waiter {
  explicit Waiter(DAT_EVD_HANDLE evd, DAT_COUNT threshold = 1, Duration limit = 2 * patience())
      : call([=, this] { return dat_evd_wait(evd, timeout_of(limit), threshold, &event, &more); }) {
    call.await_sleep();
  }

  [[nodiscard]] bool sleeps_on() const {
    std::this_thread::sleep_for(glance);
    return !call.done();
  }

  DAT_EVENT event{};
  DAT_COUNT more = -1;
  Background call;
};

class Evds : public OneSide {
 protected:
  void post(std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i)
      must(post_software_event(evd, &marks.at(i)));
  }

  void expect_posted(std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i) {
      must(dat_evd_dequeue(evd, &event));
      ASSERT_EQ(event.event_data.software_event_data.pointer, &marks.at(i));
    }
  }

  DAT_RETURN wait(Duration limit, DAT_COUNT threshold) {
    return dat_evd_wait(evd, timeout_of(limit), threshold, &event, &more);
  }

  [[nodiscard]] bool is(DAT_EVD_STATE state) const {
    return (query_evd(evd).evd_state & state) != 0;
  }

  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG, 8);
  std::array<int, 64> marks{};
  DAT_EVENT event{};
  DAT_COUNT more = -1;
};

TEST_F(Evds, ReportWhatTheyWereMadeWith) {
  const DAT_EVD_PARAM param = query_evd(evd);
  EXPECT_EQ(param.ia_handle, side.ia());
  EXPECT_GE(param.evd_qlen, 8);
  EXPECT_EQ(param.evd_flags, DAT_EVD_SOFTWARE_FLAG);
  EXPECT_EQ(param.cno_handle, DAT_HANDLE_NULL);
  EXPECT_TRUE(is(DAT_EVD_STATE_ENABLED) && is(DAT_EVD_STATE_WAITABLE));
}

TEST_F(Evds, RefuseBadArguments) {
  DAT_EVD_HANDLE made = DAT_HANDLE_NULL;
  expect_code(dat_evd_create(side.ia(), 0, nullptr, DAT_EVD_DTO_FLAG, &made), bad_argument(2));
  expect_code(dat_evd_create(side.ia(), -1, nullptr, DAT_EVD_DTO_FLAG, &made), bad_argument(2));
  expect_code(dat_evd_create(side.ia(), 8, nullptr, static_cast<DAT_EVD_FLAGS>(0x2), &made),
              bad_argument(4));
  expect_code(dat_evd_create(side.ia(), 8, nullptr, DAT_EVD_DTO_FLAG, nullptr), bad_argument(5));
  expect_code(dat_evd_query(evd, DAT_EVD_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_evd_resize(evd, 0), bad_argument(2));
  post(0, 1);
  expect_code(dat_evd_dequeue(evd, nullptr), bad_argument(2));
  expect_code(dat_evd_wait(evd, 0, 1, nullptr, &more), bad_argument(4));
  expect_code(wait(0s, 0), bad_argument(3));
  expect_code(wait(0s, query_evd(evd).evd_qlen + 1), bad_argument(3));
  expect_posted(0, 1);
}

TEST_F(Evds, MergeTheStreamsThatTheyAdvertise) {
  constexpr std::array<unsigned, 5> streams{DAT_EVD_SOFTWARE_FLAG, DAT_EVD_CR_FLAG,
                                            DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG,
                                            DAT_EVD_RMR_BIND_FLAG};
  for (std::size_t i = 0; i < streams.size(); ++i) {
    for (std::size_t j = 0; j < streams.size(); ++j) {
      if (i != j && side.provider().evd_stream_merging_supported[i][j] == DAT_FALSE) continue;
      const unsigned flags = streams.at(i) | streams.at(j);
      EXPECT_EQ(query_evd(side.evd(flags)).evd_flags, flags);
    }
  }
}

// Programs compare these two codes without masking the class bit.
TEST_F(Evds, WhenEmptyReturnBareCodes) {
  for (DAT_EVD_HANDLE empty : {evd, side.evd(DAT_EVD_DTO_FLAG), side.evd(DAT_EVD_CR_FLAG),
                               side.evd(DAT_EVD_CONNECTION_FLAG), side.async_evd()}) {
    expect_code(dat_evd_dequeue(empty, &event), DAT_QUEUE_EMPTY);
    expect_code(dat_evd_wait(empty, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
  }
}

TEST_F(Evds, DeliverSoftwareEventsInOrder) {
  for (std::size_t first = 0; first < 60; first += 5) {
    post(first, 5);
    expect_posted(first, 5);
  }
  EXPECT_EQ(event.event_number, DAT_SOFTWARE_EVENT);
  EXPECT_EQ(event.evd_handle, evd);
}

TEST_F(Evds, TakeOnlySoftwareEventsFromTheConsumer) {
  event.event_number = DAT_DTO_COMPLETION_EVENT;
  expect_code(dat_evd_post_se(evd, &event), bad_argument(2));
  expect_code(dat_evd_post_se(evd, nullptr), bad_argument(2));
  EXPECT_NE(post_software_event(side.evd(DAT_EVD_DTO_FLAG)), DAT_SUCCESS);
  must_be_empty(evd);
}

TEST_F(Evds, WhenFullRefuseASoftwareEventQuietly) {
  const auto length = static_cast<std::size_t>(query_evd(evd).evd_qlen);
  post(0, length);
  expect_type(post_software_event(evd), DAT_QUEUE_FULL);
  must_be_empty(side.async_evd());
  expect_posted(0, length);
}

TEST_F(Evds, ResizeLosesNothing) {
  post(0, 6);
  expect_posted(0, 4);
  post(6, 5);
  must(dat_evd_resize(evd, 40));
  EXPECT_GE(query_evd(evd).evd_qlen, 40);
  post(11, 33);
  const DAT_RETURN shrunk = dat_evd_resize(evd, 10);
  if (shrunk != DAT_SUCCESS) expect_type(shrunk, DAT_INVALID_STATE);
  expect_posted(4, 38);
  must(dat_evd_resize(evd, 2));
  expect_posted(42, 2);
}

TEST_F(Evds, AWaitLastsItsTimeOut) {
  for (DAT_EVD_HANDLE empty : {evd, side.evd(DAT_EVD_DTO_FLAG)}) {
    for (const Duration limit : {Duration(700), Duration(20ms)}) {
      const auto start = std::chrono::steady_clock::now();
      expect_type(dat_evd_wait(empty, timeout_of(limit), 1, &event, &more), DAT_TIMEOUT_EXPIRED);
      EXPECT_TRUE(std::chrono::steady_clock::now() - start >= limit);
    }
  }
}

TEST_F(Evds, AThresholdCountsEventsAndRemovesOne) {
  post(0, 2);
  expect_type(wait(1ms, 3), DAT_TIMEOUT_EXPIRED);
  EXPECT_EQ(more, 2);
  post(2, 2);
  must(wait(0s, 3));
  EXPECT_EQ(more, 3);
  EXPECT_EQ(event.event_data.software_event_data.pointer, marks.data());
  expect_posted(1, 3);
}

TEST_F(Evds, AWaiterSleepsUntilItsThreshold) {
  Waiter waiter(evd, 3);
  post(0, 2);
  EXPECT_TRUE(waiter.sleeps_on());
  post(2, 1);
  must(waiter.call.result());
  EXPECT_EQ(waiter.more, 2);
  EXPECT_EQ(waiter.event.event_data.software_event_data.pointer, marks.data());
}

TEST_F(Evds, HaveOneWaiterAtATime) {
  Waiter waiter(evd);
  expect_code(wait(0s, 1), bad_state(DAT_INVALID_STATE_EVD_WAITER));
  expect_code(dat_evd_dequeue(evd, &event), bad_state(DAT_INVALID_STATE_EVD_WAITER));
  post(0, 1);
  must(waiter.call.result());
  expect_type(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY);
}

TEST_F(Evds, UnwaitableEndsAndRefusesWaits) {
  constexpr DAT_RETURN unwaitable = bad_state(DAT_INVALID_STATE_EVD_UNWAITABLE);
  evd = side.evd(DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
  Waiter waiter(evd);
  must(dat_evd_set_unwaitable(evd));
  expect_code(waiter.call.result(), unwaitable);
  EXPECT_TRUE(is(DAT_EVD_STATE_UNWAITABLE) && !is(DAT_EVD_STATE_WAITABLE));
  post(0, 2);
  expect_code(wait(0s, 1), unwaitable);
  expect_posted(0, 1);
  must(dat_evd_clear_unwaitable(evd));
  must(wait(0s, 1));
}

TEST_F(Evds, DisablingDoesNotAffectAWaiter) {
  Waiter waiter(evd);
  must(dat_evd_disable(evd));
  must(dat_evd_disable(evd));
  EXPECT_TRUE(is(DAT_EVD_STATE_DISABLED) && !is(DAT_EVD_STATE_ENABLED));
  post(0, 1);
  must(waiter.call.result());
  must(dat_evd_enable(evd));
  EXPECT_TRUE(is(DAT_EVD_STATE_ENABLED));
}

TEST_F(Evds, FreeAbortsAWaiter) {
  Waiter waiter(evd);
  must(dat_evd_free(evd));
  expect_type(waiter.call.result(), DAT_ABORT);
}

TEST_F(Evds, CloseAbortsEveryWaiter) {
  Waiter software(evd);
  Waiter completions(side.endpoint().recv_evd);
  Waiter errors(side.async_evd());
  must(side.close());
  for (Waiter* waiter : {&software, &completions, &errors})
    expect_type(waiter->call.result(), DAT_ABORT);
}

TEST_F(Evds, ASignalInterruptsAWait) {
  post(0, 1);
  Waiter first(evd, 2);
  Waiter second(side.endpoint().recv_evd);
  for (Waiter* waiter : {&second, &first}) {
    waiter->call.await_sleep();
    waiter->call.interrupt();
    expect_type(waiter->call.result(), DAT_INTERRUPTED_CALL);
  }
  EXPECT_EQ(first.more, 1);
  expect_posted(0, 1);
}

class Notification : public TwoSides {
 protected:
  static DAT_EP_ATTR with_flags(unsigned receives, unsigned requests) {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.recv_completion_flags = static_cast<DAT_COMPLETION_FLAGS>(receives);
    attributes.request_completion_flags = static_cast<DAT_COMPLETION_FLAGS>(requests);
    return attributes;
  }

  /// The waiter slept through completion 0, and was woken by completion 1.
  static void expect_woken_with_both(Waiter& waiter, DAT_EVD_HANDLE evd) {
    must(waiter.call.result());
    EXPECT_EQ(waiter.event.event_data.dto_completion_event_data.user_cookie.as_64, 0U);
    expect_completions(evd, DAT_DTO_SUCCESS, 1, 1);
  }

  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
};

TEST_F(Notification, CompletionsCountTowardsAThreshold) {
  const auto threshold =
      with_flags(DAT_COMPLETION_EVD_THRESHOLD_FLAG, DAT_COMPLETION_EVD_THRESHOLD_FLAG);
  connect(threshold, threshold);
  for (std::uint64_t id = 0; id < 3; ++id) server.recv(into, id);
  Waiter waiter(server.recv_evd, 3);
  client.send(from, 0);
  client.send(from, 1);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  EXPECT_TRUE(waiter.sleeps_on());
  client.send(from, 2);
  must(waiter.call.result());
  EXPECT_EQ(waiter.more, 2);
}

TEST_F(Notification, OnlyASolicitedSendWakesASolicitedWait) {
  require(feature::solicited);
  connect(modest_attributes(), with_flags(DAT_COMPLETION_SOLICITED_WAIT_FLAG, 0));
  server.recv(into, 0);
  server.recv(into, 1);
  Waiter waiter(server.recv_evd);
  client.send(from);
  next_success(client.request_evd);
  EXPECT_TRUE(waiter.sleeps_on());
  client.send(from, 0, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
  expect_woken_with_both(waiter, server.recv_evd);
}

TEST_F(Notification, AnUnsignalledRequestIsQueuedSilently) {
  require(feature::unsignalled);
  connect(with_flags(0, DAT_COMPLETION_UNSIGNALLED_FLAG));
  server.recv(into);
  server.recv(into);
  Waiter waiter(client.request_evd);
  client.send(from, 0, DAT_COMPLETION_UNSIGNALLED_FLAG);
  next_success(server.recv_evd);
  EXPECT_TRUE(waiter.sleeps_on());
  client.send(from, 1);
  expect_woken_with_both(waiter, client.request_evd);
}

TEST_F(Notification, AnUnsignalledReceiveIsQueuedSilently) {
  require(feature::unsignalled);
  connect(modest_attributes(), with_flags(DAT_COMPLETION_UNSIGNALLED_FLAG, 0));
  server.recv(into, 0, DAT_COMPLETION_UNSIGNALLED_FLAG);
  server.recv(into, 1);
  Waiter waiter(server.recv_evd);
  client.send(from);
  next_success(client.request_evd);
  EXPECT_TRUE(waiter.sleeps_on());
  client.send(from);
  expect_woken_with_both(waiter, server.recv_evd);
}

TEST_F(Notification, SilentCompletionsCanBeDequeued) {
  require(feature::solicited);
  connect(modest_attributes(), with_flags(DAT_COMPLETION_SOLICITED_WAIT_FLAG, 0));
  server.recv(into, 7);
  client.send(from);
  EXPECT_EQ(poll_event(server.recv_evd).event_data.dto_completion_event_data.user_cookie.as_64, 7U);
}

TEST_F(Notification, AFailureAlwaysWakes) {
  require(feature::solicited);
  connect(modest_attributes(), with_flags(DAT_COMPLETION_SOLICITED_WAIT_FLAG, 0));
  server.recv(into);
  Waiter waiter(server.recv_evd);
  must(dat_ep_disconnect(client.handle, abrupt));
  must(waiter.call.result());
  EXPECT_EQ(waiter.event.event_data.dto_completion_event_data.status, DAT_DTO_ERR_FLUSHED);
}

TEST_F(Notification, ASilentStreamRulesOutAThreshold) {
  require(feature::solicited);
  require(feature::unsignalled);
  prepare(with_flags(DAT_COMPLETION_SOLICITED_WAIT_FLAG, DAT_COMPLETION_UNSIGNALLED_FLAG));
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  expect_type(dat_evd_wait(client.recv_evd, 0, 2, &event, &more), DAT_INVALID_STATE);
  expect_type(dat_evd_wait(client.request_evd, 0, 2, &event, &more), DAT_INVALID_STATE);
  must(dat_ep_free(client.handle));
  expect_type(dat_evd_wait(client.recv_evd, 0, 2, &event, &more), DAT_TIMEOUT_EXPIRED);
}

using Overflow = TwoSides;

// A provider may grow the queue or report the overflow. It may not lose events quietly.
TEST_F(Overflow, IsAbsorbedOrReported) {
  constexpr std::uint64_t count = 100;
  prepare();
  server.recv_evd = server_side.evd(DAT_EVD_DTO_FLAG, 2);
  server = server_side.endpoint_on(server);
  establish();
  const Buffer into = server_side.buffer(8);
  for (std::uint64_t id = 0; id < count; ++id) server.recv(into, id);
  must(dat_ep_disconnect(server.handle, abrupt));
  next_ending(server.connect_evd);
  if (const auto event = event_within(server_side.async_evd(), glance)) {
    EXPECT_EQ(event->event_number, DAT_ASYNC_ERROR_EVD_OVERFLOW);
  } else {
    expect_completions(server.recv_evd, DAT_DTO_ERR_FLUSHED, 0, count);
  }
}

TEST_F(Overflow, BeyondTheLongestQueueIsReported) {
  connect();
  must(dat_ep_disconnect(server.handle, abrupt));
  next_ending(server.connect_evd);
  // Each of these posts is flushed at once.
  for (DAT_COUNT i = 0; i <= server_side.limits().max_evd_qlen; ++i) {
    must(dat_ep_post_recv(server.handle, 0, nullptr, {}, no_flags));
  }
  const DAT_EVENT event = next_event(server_side.async_evd(), DAT_ASYNC_ERROR_EVD_OVERFLOW);
  EXPECT_EQ(event.event_data.asynch_error_event_data.dat_handle, server.recv_evd);
  EXPECT_EQ(event.event_data.asynch_error_event_data.reason, DAT_EVD_OVERFLOW_ERROR);
}

}  // namespace
}  // namespace conformance
