// The unreliable services, UC and UD, on Soft-RoCE with each set-up.
#include <algorithm>
#include <cstring>
#include <vector>

#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

using Unreliable = OnAdapter;
INSTANTIATE_TEST_SUITE_P(Verbs, Unreliable, both_setups, adapter_name);
using Datagrams = OnAdapter;
INSTANTIATE_TEST_SUITE_P(Verbs, Datagrams, both_setups, adapter_name);
using SoftIwarp = InGuest;

constexpr std::size_t routing_header = 40;

DAT_EVENT next_extension(DAT_EVD_HANDLE evd, DAT_IB_EVENT_NUMBER number, Where where = {}) {
  return next_event(evd, static_cast<DAT_EVENT_NUMBER>(number), where);
}

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event) {
  DAT_IB_EXTENSION_EVENT_DATA data;
  std::memcpy(&data, event.event_extension_data, sizeof data);
  return data;
}

std::string data_of(const DAT_EVENT& event, std::size_t size) {
  const auto& data = event.event_data.connect_event_data;
  return {static_cast<const char*>(data.private_data),
          std::min<std::size_t>(size, data.private_data_size)};
}

std::string data_of(DAT_CR_HANDLE request) {
  DAT_CR_PARAM parameters{};
  must(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
  return {static_cast<const char*>(parameters.private_data),
          static_cast<std::size_t>(parameters.private_data_size)};
}

TEST_P(Unreliable, SendsAndWrites) {
  const Interposer device;
  ConnectedPair pair(GetParam(), unreliable_attributes());
  EXPECT_EQ(device.last_type, IBV_QPT_UC);
  const Buffer from = pair.client_side.buffer(5000);
  const Buffer target = pair.server_side.buffer(5000);
  from.fill(2);
  pair.client.write(from, target.remote());
  next_success(pair.client.request_evd);
  exchange(pair);
  EXPECT_TRUE(target.holds(2));

  must(dat_ep_disconnect(pair.client.handle, DAT_CLOSE_GRACEFUL_FLAG));
  EXPECT_EQ(next_ending(pair.server.connect_evd), DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Unreliable, KeepsAllOfItsPrivateData) {
  Adapter adapter(GetParam());
  const Endpoint client = adapter.endpoint(unreliable_attributes());
  const Endpoint server = adapter.endpoint(unreliable_attributes());
  const Listener listener = adapter.listen();
  std::string data(adapter.provider().max_private_data_size, 'u');
  start_connect(client, listener.address, data);
  const DAT_CR_HANDLE request = next_request(listener.evd);
  EXPECT_EQ(data_of(request), data);
  must(dat_cr_accept(request, server.handle, data.size(), data.data()));
  EXPECT_EQ(data_of(next_event(client.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED), data.size()),
            data);
}

TEST_P(Unreliable, AReadFailsAndDoesNotHang) {
  ConnectedPair pair(GetParam(), unreliable_attributes());
  DAT_LMR_TRIPLET into = pair.client_side.buffer(8).local();
  DAT_RMR_TRIPLET from = pair.server_side.buffer(8).remote();
  const DAT_RETURN code = dat_ep_post_rdma_read(pair.client.handle, 1, &into, cookie(0), &from,
                                                DAT_COMPLETION_DEFAULT_FLAG);
  EXPECT_EQ(code, unsupported());
  exchange(pair);
}

TEST_P(Unreliable, AReliableEndpointCannotAcceptIt) {
  Adapter adapter(GetParam());
  const Endpoint client = adapter.endpoint(unreliable_attributes());
  const Listener listener = adapter.listen();
  start_connect(client, listener.address);
  const DAT_CR_HANDLE request = next_request(listener.evd);
  EXPECT_EQ(dat_cr_accept(request, adapter.endpoint().handle, 0, nullptr),
            bad_handle(DAT_INVALID_HANDLE_EP));
  must(dat_cr_accept(request, adapter.endpoint(unreliable_attributes()).handle, 0, nullptr));
  await_established(client);
}

TEST_F(SoftIwarp, HasNeitherUnreliableService) {
  Adapter adapter("siw0");
  EXPECT_FALSE(adapter.advertises(DAT_IB_ATTR_UD));
  EXPECT_THROW(adapter.endpoint(unreliable_attributes()), Failure);
  EXPECT_THROW(adapter.endpoint(datagram_attributes()), Failure);
}

/// An IA with one datagram endpoint and a listener.
struct Station {
  DAT_CR_HANDLE next_request() const {
    return next_extension(listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT)
        .event_data.cr_arrival_event_data.cr_handle;
  }
  DAT_EVENT next_peer() const {
    return next_extension(endpoint.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
  }
  DAT_RETURN send(const Buffer& from, DAT_IB_ADDR_HANDLE to) const {
    DAT_LMR_TRIPLET segment = from.local();
    return dat_ib_post_send_ud(endpoint.handle, 1, &segment, &to, cookie(0), 0);
  }

  Adapter adapter{OnAdapter::GetParam()};
  Endpoint endpoint = adapter.endpoint(datagram_attributes());
  Listener listener = adapter.listen();
};

void expect_delivery(Station& sender, const DAT_IB_ADDR_HANDLE& to, Station& receiver, int seed) {
  const Buffer from = sender.adapter.buffer(1024);
  const Buffer into = receiver.adapter.buffer(routing_header + 1024);
  from.fill(seed);
  receiver.endpoint.recv(into);
  must(sender.send(from, to));
  next_success(sender.endpoint.request_evd);
  EXPECT_EQ(next_success(receiver.endpoint.recv_evd).transfered_length, into.size());
  EXPECT_TRUE(into.slice(routing_header, 1024).holds(seed));
}

DAT_IB_ADDR_HANDLE introduce(Station& active, Station& passive) {
  start_connect(active.endpoint, passive.listener.address);
  must(dat_cr_accept(passive.next_request(), passive.endpoint.handle, 0, nullptr));
  passive.next_peer();
  return extension_of(active.next_peer()).remote_ah;
}

TEST_P(Datagrams, OneEndpointMeetsSeveralPeersAtOnce) {
  Station hub;
  std::array<Station, 3> spokes;
  const std::string hello(52, 'h');
  for (Station& spoke : spokes) start_connect(hub.endpoint, spoke.listener.address, hello);
  int seed = 0;
  for (Station& spoke : spokes) {
    const DAT_CR_HANDLE request = spoke.next_request();
    EXPECT_EQ(data_of(request), hello);
    std::string answer = "spoke " + std::to_string(seed);
    must(dat_cr_accept(request, spoke.endpoint.handle, answer.size(), answer.data()));
    const DAT_EVENT active = hub.next_peer();
    const DAT_EVENT passive = spoke.next_peer();
    EXPECT_EQ(data_of(active, answer.size()), answer);
    EXPECT_EQ(data_of(passive, hello.size()), hello);
    EXPECT_EQ(extension_of(active).type, DAT_IB_UD_REMOTE_AH);
    EXPECT_EQ(extension_of(passive).type, DAT_IB_UD_PASSIVE_REMOTE_AH);
    expect_delivery(hub, extension_of(active).remote_ah, spoke, ++seed);
    expect_delivery(spoke, extension_of(passive).remote_ah, hub, ++seed);
  }
}

TEST_P(Datagrams, FailedIntroductionsLeaveTheEndpointUsable) {
  Station one;
  Station other;
  start_connect(one.endpoint, other.listener.address);
  std::string reason = "busy";
  must(dat_cr_reject(other.next_request(), reason.size(), reason.data()));
  EXPECT_EQ(data_of(next_extension(one.endpoint.connect_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT), 4),
            reason);

  start_connect(one.endpoint, other.adapter.address(9), {}, 200ms);
  EXPECT_NE(next_event(one.endpoint.connect_evd).event_number,
            static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED));

  start_connect(one.endpoint, other.listener.address, {}, 1s);
  const DAT_CR_HANDLE ignored = other.next_request();
  next_extension(one.endpoint.connect_evd, DAT_IB_UD_CONNECTION_ERROR_EVENT);
  must(dat_cr_reject(ignored, 0, nullptr));

  const std::size_t room = GetParam() == std::string("scm") ? 68 : 52;
  EXPECT_THROW(start_connect(one.endpoint, other.listener.address, std::string(room + 1, 'x')),
               Failure);
  require_mention(room == 52 ? "at most 52 bytes" : "68");
  expect_delivery(one, introduce(one, other), other, 1);
}

TEST_P(Datagrams, AConnectWaitsAMomentForItsListener) {
  Station one;
  Station other;
  must(dat_psp_free(other.listener.psp));
  start_connect(one.endpoint, other.listener.address);
  must_be_empty(one.endpoint.connect_evd, 100ms);
  must(dat_psp_create(other.adapter.ia(), other.listener.address.qualifier, other.listener.evd,
                      DAT_PSP_CONSUMER_FLAG, &other.listener.psp));
  must(dat_cr_accept(other.next_request(), other.endpoint.handle, 0, nullptr));
  expect_delivery(one, extension_of(one.next_peer()).remote_ah, other, 1);
}

TEST_P(Datagrams, AnAddressHandleServesEveryEndpointOfItsZone) {
  Station one;
  Station other;
  const DAT_IB_ADDR_HANDLE peer = introduce(one, other);
  one.endpoint = one.adapter.endpoint(datagram_attributes());
  introduce(one, other);
  expect_delivery(one, peer, other, 1);
}

TEST_P(Datagrams, AFreedAddressHandleServesWhatWasPostedAndNothingMore) {
  const Interposer device;
  {
    Station one;
    Station other;
    DAT_IB_ADDR_HANDLE peer = introduce(one, other);
    const DAT_IB_ADDR_HANDLE stale = peer;
    const Buffer from = one.adapter.buffer(8);
    for (int index = 0; index < 50; ++index) must(one.send(from, peer));
    must(dat_ib_ud_ah_free(one.endpoint.handle, &peer));
    for (int index = 0; index < 50; ++index) next_success(one.endpoint.request_evd);
    peer = stale;
    EXPECT_NE(dat_ib_ud_ah_free(one.endpoint.handle, &peer), DAT_SUCCESS);
    must(one.send(from, stale));
    next_completion(one.endpoint.request_evd, DAT_DTO_ERR_LOCAL_EP);
  }
  EXPECT_EQ(device.live_objects, 0);
}

}  // namespace
}  // namespace verbs_test
