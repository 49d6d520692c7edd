// Consumer notification objects: waits, proxy agents and descriptors.
#include <fcntl.h>
#include <sys/epoll.h>

#include <atomic>

#include "test/conformance/fixture.hpp"
#include "test/support/background.hpp"
#include "test/support/descriptor.hpp"

namespace conformance {
namespace {

/// Records its calls, and takes the event, which shows that no lock is held.
struct Agent {
  static void call(DAT_PVOID instance, DAT_EVD_HANDLE evd) {
    auto& self = *static_cast<Agent*>(instance);
    DAT_EVENT event{};
    if (evd != DAT_HANDLE_NULL && dat_evd_dequeue(evd, &event) == DAT_SUCCESS) ++self.events;
    self.last_evd = evd;
    if (self.rearm != DAT_HANDLE_NULL) dat_cno_modify_agent(self.rearm, self.proxy());
    ++self.calls;
  }

  DAT_OS_WAIT_PROXY_AGENT proxy() { return {this, call}; }
  void await_calls(int count) const {
    eventually([&] { return calls >= count; });
  }

  std::atomic<int> calls = 0;
  std::atomic<int> events = 0;
  std::atomic<DAT_EVD_HANDLE> last_evd = DAT_HANDLE_NULL;
  DAT_CNO_HANDLE rearm = DAT_HANDLE_NULL;
};

/// The agent is a base, so that it outlives the adapters, whose closing calls it.
struct WithAgent {
  Agent agent;
};

class Cnos : protected WithAgent, public TwoSides {
 protected:
  DAT_CNO_HANDLE create(DAT_OS_WAIT_PROXY_AGENT proxy = {}) {
    DAT_CNO_HANDLE made = DAT_HANDLE_NULL;
    must(dat_cno_create(server_side.ia(), proxy, &made));
    return made;
  }

  [[nodiscard]] DAT_CNO_PARAM query() const {
    DAT_CNO_PARAM param{};
    must(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
    return param;
  }

  void expect_triggered_by(DAT_EVD_HANDLE expected, Where where = {}) const {
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    must(dat_cno_wait(cno, timeout_of(patience()), &hint), where);
    EXPECT_EQ(hint, expected);
  }

  void expect_quiet(Where where = {}) const {
    DAT_EVD_HANDLE hint = evd;
    expect_code(dat_cno_wait(cno, timeout_of(1ms), &hint), DAT_QUEUE_EMPTY, where);
    EXPECT_EQ(hint, DAT_HANDLE_NULL);
  }

  std::function<DAT_RETURN()> long_wait(DAT_EVD_HANDLE& hint) const {
    return [this, &hint] { return dat_cno_wait(cno, timeout_of(2 * patience()), &hint); };
  }

  /// Sends a message whose receive completes on an EVD of the CNO. The server then makes no call.
  void deliver_a_message() {
    if (server.handle == DAT_HANDLE_NULL) {
      connect();
      must(dat_evd_modify_cno(server.recv_evd, cno));
    }
    server.recv(server_side.buffer(8));
    client.send(client_side.buffer(8));
    next_success(client.request_evd);
  }

  DAT_CNO_HANDLE cno = create();
  DAT_EVD_HANDLE evd = server_side.evd(DAT_EVD_SOFTWARE_FLAG, 8, cno);
};

TEST_F(Cnos, ReportWhatTheyWereMadeWith) {
  EXPECT_EQ(query().ia_handle, server_side.ia());
  EXPECT_EQ(query().proxy_type, DAT_PROXY_TYPE_NONE);
  EXPECT_EQ(query_evd(evd).cno_handle, cno);
  expect_code(dat_cno_create(server_side.ia(), {}, nullptr), bad_argument(3));
  expect_code(dat_cno_query(cno, DAT_CNO_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_cno_wait(cno, 0, nullptr), bad_argument(3));
}

TEST_F(Cnos, RememberTriggersAsOne) {
  expect_quiet();
  must(post_software_event(evd));
  must(post_software_event(evd));
  expect_triggered_by(evd);
  next_event(evd);
  next_event(evd);
  expect_quiet();
}

TEST_F(Cnos, NameTheEvdThatTriggered) {
  DAT_EVD_HANDLE second = server_side.evd(DAT_EVD_SOFTWARE_FLAG, 8, cno);
  for (DAT_EVD_HANDLE source : {second, evd}) {
    must(post_software_event(source));
    expect_triggered_by(source);
    next_event(source);
  }
}

TEST_F(Cnos, WakeForCompletionsAndConnectionEvents) {
  for (int i = 0; i < 3; ++i) {
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    Background waiter(long_wait(hint));
    waiter.await_sleep();
    deliver_a_message();
    must(waiter.result());
    EXPECT_EQ(hint, server.recv_evd);
    next_success(server.recv_evd);
  }
  must(dat_evd_modify_cno(server.connect_evd, cno));
  must(dat_ep_disconnect(client.handle, abrupt));
  expect_triggered_by(server.connect_evd);
}

TEST_F(Cnos, IgnoreADisabledEvdUntilItIsEnabled) {
  must(dat_evd_disable(evd));
  must(post_software_event(evd));
  expect_quiet();
  must(dat_evd_enable(evd));
  expect_triggered_by(evd);
}

TEST_F(Cnos, FollowModifyCno) {
  must(dat_evd_modify_cno(evd, DAT_HANDLE_NULL));
  must(post_software_event(evd));
  expect_quiet();
  must(dat_cno_free(cno));
  cno = create();
  must(dat_evd_modify_cno(evd, cno));
  expect_triggered_by(evd);
  must(dat_evd_modify_cno(server_side.async_evd(), cno));
  EXPECT_EQ(query_evd(server_side.async_evd()).cno_handle, cno);
}

TEST_F(Cnos, YieldToTheEvdsOwnWaiter) {
  Background waiter([this] { return next_event(evd), DAT_SUCCESS; });
  waiter.await_sleep();
  must(post_software_event(evd));
  must(waiter.result());
  expect_quiet();
}

TEST_F(Cnos, StillHearAnUnwaitableEvd) {
  must(dat_evd_set_unwaitable(evd));
  must(post_software_event(evd));
  expect_triggered_by(evd);
}

TEST_F(Cnos, DoNotHearSilentCompletions) {
  require(feature::solicited);
  DAT_EP_ATTR solicited = modest_attributes();
  solicited.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  connect(modest_attributes(), solicited);
  must(dat_evd_modify_cno(server.recv_evd, cno));
  deliver_a_message();
  poll_event(server.recv_evd);
  expect_quiet();
}

TEST_F(Cnos, AreHeldByEvdsAndWaiters) {
  constexpr DAT_RETURN in_use = bad_state(DAT_INVALID_STATE_CNO_IN_USE);
  expect_code(dat_cno_free(cno), in_use);
  cno = create();
  DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
  Background waiter(long_wait(hint));
  waiter.await_sleep();
  expect_code(dat_cno_free(cno), in_use);
  must(dat_evd_modify_cno(evd, cno));
  must(post_software_event(evd));
  must(waiter.result());
}

TEST_F(Cnos, WakeEveryWaiterWhenTheLastEvdIsFreed) {
  DAT_EVD_HANDLE first_hint = evd;
  DAT_EVD_HANDLE second_hint = evd;
  Background first(long_wait(first_hint));
  Background second(long_wait(second_hint));
  first.await_sleep();
  second.await_sleep();
  must(dat_evd_free(evd));
  must(first.result());
  must(second.result());
  EXPECT_TRUE(first_hint == DAT_HANDLE_NULL && second_hint == DAT_HANDLE_NULL);
  must(dat_cno_free(cno));
}

TEST_F(Cnos, WakeWaitersAndTheAgentOnClose) {
  must(dat_cno_modify_agent(cno, agent.proxy()));
  agent.last_evd = evd;
  DAT_EVD_HANDLE hint = evd;
  Background waiter(long_wait(hint));
  waiter.await_sleep();
  must(server_side.close());
  waiter.result();
  EXPECT_EQ(hint, DAT_HANDLE_NULL);
  agent.await_calls(1);
  EXPECT_EQ(agent.last_evd, DAT_HANDLE_NULL);
}

TEST_F(Cnos, ASignalInterruptsAWait) {
  DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
  Background waiter(long_wait(hint));
  waiter.await_sleep();
  waiter.interrupt();
  expect_type(waiter.result(), DAT_INTERRUPTED_CALL);
}

TEST_F(Cnos, CallTheirAgentOncePerArming) {
  cno = create(agent.proxy());
  EXPECT_EQ(query().proxy_type, DAT_PROXY_TYPE_AGENT);
  EXPECT_EQ(query().proxy.agent.instance_data, &agent);
  must(dat_evd_modify_cno(evd, cno));
  must(post_software_event(evd));
  agent.await_calls(1);
  EXPECT_EQ(agent.last_evd, evd);
  EXPECT_EQ(agent.events, 1);

  must(post_software_event(evd));
  std::this_thread::sleep_for(glance);
  EXPECT_EQ(agent.calls, 1);
  next_event(evd);

  must(dat_cno_modify_agent(cno, agent.proxy()));
  must(post_software_event(evd));
  agent.await_calls(2);
}

TEST_F(Cnos, CallTheirAgentWhileTheConsumerIsAway) {
  agent.rearm = cno;
  must(dat_cno_modify_agent(cno, agent.proxy()));
  for (int calls = 1; calls <= 3; ++calls) {
    deliver_a_message();
    agent.await_calls(calls);
  }
  EXPECT_EQ(agent.events, 3);
  EXPECT_EQ(agent.last_evd, server.recv_evd);
}

TEST_F(Cnos, HaveADescriptorForEpoll) {
  DAT_FD fd = -1;
  expect_code(dat_cno_fd_create(server_side.ia(), nullptr, &cno), bad_argument(2));
  expect_code(dat_cno_fd_create(server_side.ia(), &fd, nullptr), bad_argument(3));
  must(dat_cno_fd_create(server_side.ia(), &fd, &cno));
  EXPECT_EQ(query().proxy_type, DAT_PROXY_TYPE_FD);
  EXPECT_EQ(query().proxy.fd, fd);
  EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  const Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  epoll_event interest{.events = EPOLLIN};
  must_syscall(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &interest), "epoll_ctl");
  const auto readable = [&] { return epoll_wait(epoll.get(), &interest, 1, 0) == 1; };

  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(readable());
    deliver_a_message();
    eventually(readable);
    EXPECT_TRUE(readable());
    DAT_EVD_HANDLE source = DAT_HANDLE_NULL;
    must(dat_cno_trigger(cno, &source));
    EXPECT_EQ(source, server.recv_evd);
    next_success(server.recv_evd);
  }
  expect_code(dat_cno_trigger(cno, nullptr), bad_argument(2));
  must(dat_evd_modify_cno(server.recv_evd, DAT_HANDLE_NULL));
  must(dat_cno_free(cno));
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

}  // namespace
}  // namespace conformance
