// What the core makes of each report of a provider, in each state that has a connection. No real
// transport can be made to produce all of these on demand.

#include <dat2/dapple.h>
#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "dat/base/native.hpp"
#include "test/core/scripted_provider.hpp"
#include "test/support/background.hpp"
#include "test/support/connection.hpp"

namespace {

using dapl::Outcome;
using scripted::play;
using scripted::Stage;
using namespace support;

constexpr auto active = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
constexpr auto accepting = DAT_EP_STATE_COMPLETION_PENDING;
constexpr auto connected = DAT_EP_STATE_CONNECTED;
constexpr auto draining = DAT_EP_STATE_DISCONNECT_PENDING;

void establish() {
  play([](const Stage& stage) { stage.endpoint->established(1, {}); });
}

class Reports : public testing::Test {
 protected:
  /// With receive 1 posted and, once connected, requests 2 and 3.
  Endpoint endpoint_in(DAT_EP_STATE state) {
    const Endpoint endpoint = adapter.endpoint();
    endpoint.recv(buffer, 1);
    if (state == active) {
      start_connect(endpoint, adapter.address(5000));
      return endpoint;
    }
    scripted::ring();
    EXPECT_EQ(dat_cr_accept(next_request(listener.evd), endpoint.handle, 0, nullptr), DAT_SUCCESS);
    if (state == accepting) return endpoint;
    establish();
    await_established(endpoint);
    endpoint.send(buffer, 2);
    endpoint.send(buffer, 3, DAT_COMPLETION_SUPPRESS_FLAG);
    if (state == draining) {
      EXPECT_EQ(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_GRACEFUL_FLAG), DAT_SUCCESS);
    }
    EXPECT_EQ(endpoint.state(), state);
    return endpoint;
  }

  static void expect_flushed(DAT_EVD_HANDLE evd, std::initializer_list<DAT_UINT64> cookies) {
    for (const DAT_UINT64 cookie : cookies) {
      EXPECT_EQ(next_completion(evd, DAT_DTO_ERR_FLUSHED).user_cookie.as_64, cookie);
    }
    must_be_empty(evd);
  }

  /// Posts the bind of a new RMR that serves only this endpoint.
  DAT_RMR_HANDLE bind_window(const Endpoint& endpoint) {
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    DAT_RMR_CONTEXT key = 0;
    const DAT_LMR_TRIPLET range = buffer.local();
    must(dat_rmr_create_for_ep(adapter.pz(), &rmr));
    must(dat_rmr_bind(rmr, buffer.lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                      endpoint.handle, {}, DAT_COMPLETION_DEFAULT_FLAG, &key));
    return rmr;
  }

  static DAT_RMR_CONTEXT key_of(DAT_RMR_HANDLE rmr) {
    DAT_RMR_PARAM parameters{};
    must(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &parameters));
    return parameters.rmr_context;
  }

  DAT_ASYNCH_ERROR_EVENT_DATA next_async(DAT_EVENT_NUMBER expected) {
    return next_event(adapter.async_evd(), expected).event_data.asynch_error_event_data;
  }

  Adapter adapter{scripted::adapter_name};
  Buffer buffer = adapter.buffer(64);
  Listener listener = adapter.listen();
};

TEST_F(Reports, ASignalEndsAWaitThatOtherTrafficKeepsAwake) {
  DAT_EVENT event;
  DAT_COUNT more = 0;
  scripted::set_busy(true);
  Background waiter(
      [&] { return dat_evd_wait(listener.evd, timeout_of(patience()), 1, &event, &more); });
  // A wait that has outlasted its first spin blocks signals, and lets them in from time to time.
  eventually([&] { return waiter.blocks(SIGUSR1); });
  waiter.interrupt();
  EXPECT_EQ(DAT_GET_TYPE(waiter.result()), DAT_INTERRUPTED_CALL);
  scripted::set_busy(false);
}

TEST_F(Reports, EveryEndingInEveryStateGivesOneEventAndFlushes) {
  constexpr auto not_accepted = DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
  constexpr auto broken = DAT_CONNECTION_EVENT_BROKEN;
  constexpr auto closed = DAT_CONNECTION_EVENT_DISCONNECTED;
  constexpr auto refused = DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
  constexpr std::array states{active, accepting, connected, draining};
  const std::vector<std::pair<Outcome, std::array<DAT_EVENT_NUMBER, states.size()>>> rows{
      {Outcome::refused, {refused, not_accepted, broken, broken}},
      {Outcome::peer_rejected, {DAT_CONNECTION_EVENT_PEER_REJECTED, not_accepted, broken, broken}},
      {Outcome::unreachable, {DAT_CONNECTION_EVENT_UNREACHABLE, not_accepted, broken, broken}},
      {Outcome::timed_out, {DAT_CONNECTION_EVENT_TIMED_OUT, not_accepted, broken, broken}},
      {Outcome::disconnected, {refused, not_accepted, closed, closed}},
      {Outcome::broken, {refused, not_accepted, broken, broken}},
  };
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < states.size(); ++column) {
      SCOPED_TRACE(testing::Message()
                   << "outcome " << int(row.first) << ", state " << states[column]);
      const auto start = std::chrono::steady_clock::now();
      const Endpoint endpoint = endpoint_in(states[column]);
      // A refused connect is tried again for a while, and each try is refused in turn.
      int reports = 0;
      do {
        play([&](const Stage& stage) {
          if (stage.endpoint == nullptr) return;
          ++reports;
          stage.endpoint->ended(row.first, "the script says so");
          stage.endpoint->ended(Outcome::unreachable, "only the first report counts");
        });
      } while (endpoint.state() != DAT_EP_STATE_DISCONNECTED);
      if (row.first != Outcome::refused || states[column] != active) {
        EXPECT_EQ(reports, 1);
      } else {
        // The last pause is a small part of the second, however few tries a stalled machine makes.
        EXPECT_GT(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(700));
      }

      next_event(endpoint.connect_evd, row.second[column]);
      if (row.second[column] != closed) {
        EXPECT_NE(std::string(dapple_last_failure()).find("the script says so"), std::string::npos);
      }
      must_be_empty(endpoint.connect_evd);
      expect_flushed(endpoint.recv_evd, {1});
      if (column >= 2) expect_flushed(endpoint.request_evd, {2, 3});
    }
  }
}

TEST_F(Reports, ASecondEstablishedIsIgnored) {
  for (const DAT_EP_STATE state : {connected, draining}) {
    const Endpoint endpoint = endpoint_in(state);
    establish();
    EXPECT_EQ(endpoint.state(), state);
    must_be_empty(endpoint.connect_evd);
  }
}

TEST_F(Reports, ADrainEndsWithTheLastRequest) {
  const Endpoint endpoint = endpoint_in(draining);
  const auto complete = [](const Stage& stage) {
    stage.endpoint->complete_request(DAT_DTO_SUCCESS);
  };
  play(complete);
  EXPECT_EQ(endpoint.state(), draining);
  play(complete);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_EQ(next_success(endpoint.request_evd).user_cookie.as_64, 2U);
  must_be_empty(endpoint.request_evd);
}

TEST_F(Reports, EveryFailedStatusBreaksTheConnectionAndFailsWhatFollows) {
  for (int number = DAT_DTO_ERR_LOCAL_LENGTH; number <= DAT_DTO_ERR_LOCAL_MM_ERROR; ++number) {
    const auto status = static_cast<DAT_DTO_COMPLETION_STATUS>(number);
    const Endpoint endpoint = endpoint_in(connected);
    play([status](const Stage& stage) {
      stage.endpoint->complete_request(status);
      stage.endpoint->complete_request(DAT_DTO_SUCCESS);
    });
    EXPECT_EQ(next_completion(endpoint.request_evd, status).user_cookie.as_64, 2U);
    expect_flushed(endpoint.request_evd, {3});
    next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  }
}

TEST_F(Reports, ADeviceErrorNamesItsEndpoint) {
  const Endpoint endpoint = endpoint_in(connected);
  play([](const Stage& stage) { stage.endpoint->device_error(); });
  const auto data = next_async(DAT_ASYNC_ERROR_EP_BROKEN);
  EXPECT_EQ(data.dat_handle, endpoint.handle);
  EXPECT_EQ(data.reason, DAT_EP_OTHER_ERROR);
}

TEST_F(Reports, AFailedDeviceBreaksEveryConnectionOnce) {
  const std::array endpoints{endpoint_in(connected), endpoint_in(draining)};
  const Endpoint idle = adapter.endpoint();
  play([](const Stage& stage) {
    stage.ia->device_failed("it fell out");
    stage.ia->device_failed("it fell out again");
  });
  const auto data = next_async(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
  EXPECT_EQ(data.dat_handle, adapter.ia());
  EXPECT_EQ(data.reason, DAT_IA_CATASTROPHIC_ERROR);
  EXPECT_STREQ(dapple_last_failure(), "DAT_ASYNC_ERROR_IA_CATASTROPHIC");
  must_be_empty(adapter.async_evd());
  for (const Endpoint& endpoint : endpoints) {
    next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
    expect_flushed(endpoint.request_evd, {2, 3});
  }
  EXPECT_EQ(idle.state(), DAT_EP_STATE_UNCONNECTED);
}

TEST_F(Reports, AFailedDeviceTakesNoNewConnection) {
  const Endpoint endpoint = adapter.endpoint();
  play([](const Stage& stage) { stage.ia->device_failed("it fell out"); });
  Address peer = adapter.address(5000);
  const DAT_RETURN code =
      dat_ep_connect(endpoint.handle, peer.pointer(), peer.qualifier, DAT_TIMEOUT_INFINITE, 0,
                     nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  EXPECT_EQ(DAT_GET_TYPE(code), DAT_INVALID_STATE);
  EXPECT_NE(std::string(dapple_last_failure()).find("device has failed"), std::string::npos);
  EXPECT_EQ(endpoint.state(), DAT_EP_STATE_UNCONNECTED);
}

TEST_F(Reports, AFailedSharedQueueSaysSo) {
  DAT_SRQ_ATTR attributes{4, 1, 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  ASSERT_EQ(dat_srq_create(adapter.ia(), adapter.pz(), &attributes, &srq), DAT_SUCCESS);
  play([](const Stage& stage) { stage.ia->shared_queue_failed(*stage.shared_queue); });
  const auto data = next_async(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
  EXPECT_EQ(data.dat_handle, srq);
  EXPECT_EQ(data.reason, DAT_SRQ_OTHER_ERROR);
  DAT_SRQ_PARAM parameters{};
  ASSERT_EQ(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters), DAT_SUCCESS);
  EXPECT_EQ(parameters.srq_state, DAT_SRQ_STATE_ERROR);
}

TEST_F(Reports, AWindowMayGetTheKeyOfOneWhoseConnectionHasEnded) {
  const auto complete_both_sends = [](const Stage& stage) {
    stage.endpoint->complete_request(DAT_DTO_SUCCESS);
    stage.endpoint->complete_request(DAT_DTO_SUCCESS);
  };
  const Endpoint first = endpoint_in(connected);
  play(complete_both_sends);
  DAT_RMR_HANDLE former = bind_window(first);
  must(dat_ep_disconnect(first.handle, DAT_CLOSE_ABRUPT_FLAG));

  const Endpoint second = endpoint_in(connected);
  play(complete_both_sends);
  DAT_RMR_HANDLE rmr = bind_window(second);
  must(dat_rmr_free(former));
  EXPECT_EQ(key_of(rmr), scripted::window_key);
  play([](const Stage& stage) {
    stage.endpoint->complete_receive(
        DAT_DTO_SUCCESS,
        {.value = scripted::window_key, .kind = dapl::Arrival::Kind::send_invalidate});
  });
  EXPECT_EQ(key_of(rmr), 0U);
}

TEST_F(Reports, AFailedBindBecomesTheLastFailure) {
  const Endpoint endpoint = endpoint_in(connected);
  bind_window(endpoint);
  must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_ABRUPT_FLAG));
  for (int send = 0; send < 2; ++send) next_completion(endpoint.request_evd, DAT_DTO_ERR_FLUSHED);
  next_event(endpoint.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
  EXPECT_STREQ(dapple_last_failure(), "DAT_DTO_ERR_FLUSHED");
}

TEST_F(Reports, AReceiveInTheReservedLmrOutlivesAChangeOfPz) {
  // The reserved LMR belongs to kDAPL, whose front cannot be linked beside this one.
  const auto* table = *static_cast<const DAT_PROVIDER* const*>(adapter.pz());
  const auto* native = static_cast<const dat::NativeCalls*>(table->extension);
  Buffer anywhere = buffer;
  must(native->ia_reserved_lmr(adapter.ia(), &anywhere.lmr, &anywhere.lmr_context));
  const Endpoint endpoint = adapter.endpoint();
  endpoint.recv(buffer, 1);
  endpoint.recv(anywhere, 2);

  const DAT_EP_PARAM changes{.pz_handle = adapter.new_pz()};
  must(dat_ep_modify(endpoint.handle, DAT_EP_FIELD_PZ_HANDLE, &changes));
  EXPECT_EQ(next_completion(endpoint.recv_evd, DAT_DTO_ERR_LOCAL_PROTECTION).user_cookie.as_64, 1U);
  must_be_empty(endpoint.recv_evd);
  EXPECT_EQ(dat_pz_free(changes.pz_handle), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
}

TEST_F(Reports, AnEndpointStaysInThePzOfItsSrqIfTheDeviceNeedsThat) {
  EXPECT_EQ(adapter.provider().srq_ep_pz_difference_supported, DAT_FALSE);
  DAT_SRQ_ATTR queue{4, 1, 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  must(dat_srq_create(adapter.ia(), adapter.pz(), &queue, &srq));
  const DAT_EP_ATTR attributes = modest_attributes();
  DAT_EP_HANDLE endpoint = DAT_HANDLE_NULL;
  const auto create_in = [&](DAT_PZ_HANDLE pz) {
    return dat_ep_create_with_srq(adapter.ia(), pz, {}, {}, {}, srq, &attributes, &endpoint);
  };
  const DAT_EP_PARAM elsewhere{.pz_handle = adapter.new_pz()};
  EXPECT_EQ(create_in(elsewhere.pz_handle), bad_argument(2));
  must(create_in(adapter.pz()));
  EXPECT_EQ(dat_ep_modify(endpoint, DAT_EP_FIELD_PZ_HANDLE, &elsewhere), bad_argument(3));
}

TEST_F(Reports, ACeilingIsRefusedWithTheLimitAndTheUse) {
  adapter.new_pz();
  DAT_PZ_HANDLE pz = adapter.new_pz();
  EXPECT_EQ(dat_pz_create(adapter.ia(), &pz), dat::no_resources(DAT_RESOURCE_PROTECTION_DOMAIN));
  EXPECT_STREQ(
      dapple_last_failure(),
      "cannot create another PZ: this IA holds 3, and the limit of scripted is 3; free some");
}

TEST(PlugIns, BuiltForAnotherInterfaceAreRefusedWithAMessage) {
  std::string name = "from-the-future";
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_EQ(DAT_GET_TYPE(dat_ia_open(name.data(), 8, &async_evd, &ia)), DAT_PROVIDER_NOT_FOUND);
  const std::string expected = "built for version " +
                               std::to_string(dapl::transport_interface_version + 1) +
                               " of the transport interface";
  EXPECT_NE(std::string(dapple_last_failure()).find(expected), std::string::npos)
      << dapple_last_failure();
}

}  // namespace
