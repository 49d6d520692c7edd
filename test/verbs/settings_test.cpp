// The DAPL_* variables, from the environment to the device.
#include <tuple>

#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

using Settings = OnAdapter;
INSTANTIATE_TEST_SUITE_P(Verbs, Settings, both_setups, adapter_name);
using ScmSettings = InGuest;
using CmSettings = InGuest;

auto timers_of(const Interposer& device) {
  return std::tuple<int, int, int, int>(device.last_rts.timeout, device.last_rts.retry_cnt,
                                        device.last_rtr.min_rnr_timer, device.last_rts.rnr_retry);
}

TEST_P(Settings, HaveTheirDefaults) {
  const bool scm = GetParam() == std::string("scm");
  const Interposer device;
  const ConnectedPair pair(GetParam());
  EXPECT_EQ(timers_of(device), std::tuple(scm ? 20 : 19, 7, 12, 7));
  EXPECT_EQ(device.last_size.max_inline_data, scm ? 200U : 64U);
  EXPECT_EQ(attribute_of(pair.client_side, "DAPL_IB_PKEY"), scm ? "0xffff" : "");
  EXPECT_EQ(attribute_of(pair.client_side, "DAPL_CM_ARP_RETRY_COUNT"), scm ? "" : "15");
}

TEST_P(Settings, ReachTheQueuePairAndAreReported) {
  const Variables site{{"DAPL_ACK_TIMER", "0x16"}, {"DAPL_ACK_RETRY", "5"},
                       {"DAPL_RNR_TIMER", "17"},   {"DAPL_RNR_RETRY", "3"},
                       {"DAPL_MAX_INLINE", "128"}, {"DAPL_WR_MAX", "500"}};
  const Interposer device;
  ConnectedPair pair(GetParam());
  EXPECT_EQ(timers_of(device), std::tuple(22, 5, 17, 3));
  EXPECT_EQ(device.last_size.max_inline_data, 128U);
  EXPECT_EQ(pair.client_side.limits().max_dto_per_ep, 500);
  EXPECT_EQ(attribute_of(pair.client_side, "DAPL_ACK_TIMER"), "22");

  pair.client.send(pair.client_side.buffer(8));
  next_completion(pair.client.request_evd, DAT_DTO_ERR_RECEIVER_NOT_READY);
}

TEST_P(Settings, AreLoweredToWhatTheDeviceTakes) {
  const Variables site{{"DAPL_MAX_INLINE", "300"}, {"DAPL_IB_MTU", "4096"}};
  Interposer device;
  device.true_inline_size = 101;
  const Adapter adapter(GetParam());
  EXPECT_EQ(attribute_of(adapter, "DAPL_MAX_INLINE"), "101");
  EXPECT_EQ(attribute_of(adapter, "DAT_IB_TRANSPORT_MTU"), "1024");
}

TEST_F(ScmSettings, ABadValueFailsTheOpenAndIsNamed) {
  for (const auto& [name, value] : {std::pair{"DAPL_IB_SL", "16"},
                                    {"DAPL_IB_PKEY", "0x8001"},
                                    {"DAPL_SCM_NETDEV", "203.0.113.77"}}) {
    const Variables site{{name, value}};
    EXPECT_NE(try_to_open("scm"), DAT_SUCCESS) << name;
    require_mention(name);
  }
}

TEST_F(ScmSettings, MakeThePathOnInfiniBand) {
  const Variables site{{"DAPL_IB_PKEY", "0x8123"}, {"DAPL_IB_SL", "5"}, {"DAPL_IB_MTU", "512"}};
  Interposer device;
  device.lid = 0x1234;
  ConnectedPair pair("scm");
  EXPECT_EQ(device.last_init.pkey_index, 1);
  EXPECT_EQ(device.last_rtr.path_mtu, IBV_MTU_512);
  EXPECT_EQ(device.last_rtr.ah_attr.sl, 5);
  EXPECT_EQ(device.last_rtr.ah_attr.dlid, 0x1234);
  EXPECT_EQ(device.last_rtr.ah_attr.is_global, 0);
  exchange(pair);
}

TEST_F(ScmSettings, AddARoutingHeaderForConnectionsAndDatagrams) {
  const Variables site{
      {"DAPL_GLOBAL_ROUTING", "1"}, {"DAPL_HOP_LIMIT", "9"}, {"DAPL_TCLASS", "106"}};
  Interposer device;
  device.lid = 0x1234;
  ConnectedPair pair("scm");
  exchange(pair);
  const ibv_ah_attr connected = device.last_rtr.ah_attr;

  const Listener listener = pair.server_side.listen();
  const Endpoint caller = pair.client_side.endpoint(datagram_attributes());
  start_connect(caller, listener.address);
  must(dat_cr_accept(next_event(listener.evd).event_data.cr_arrival_event_data.cr_handle,
                     pair.server_side.endpoint(datagram_attributes()).handle, 0, nullptr));
  next_event(caller.connect_evd);
  EXPECT_EQ(device.last_init.qkey, 0x78654321U);
  for (const ibv_ah_attr& path : {connected, device.last_address}) {
    EXPECT_EQ(path.is_global, 1);
    EXPECT_EQ(path.grh.hop_limit, 9);
    EXPECT_EQ(path.grh.traffic_class, 106);
  }
}

TEST_F(ScmSettings, TheLowerOfTwoMtusCounts) {
  const Interposer device;
  Adapter usual("scm");
  const Variables site{{"DAPL_IB_MTU", "256"}};
  Adapter small("scm");
  connect(usual.endpoint(), small, small.endpoint());
  EXPECT_EQ(device.last_rtr.path_mtu, IBV_MTU_256);
}

TEST_F(CmSettings, TheTypeOfServiceBecomesTheTrafficClass) {
  const Variables site{{"DAPL_CM_TOS", "106"}};
  const Interposer device;
  const ConnectedPair pair("rxe0");
  EXPECT_EQ(device.last_rtr.ah_attr.grh.traffic_class, 106);
}

TEST_F(CmSettings, OnInfiniBandThePathRecordSetsTheAckTimer) {
  Interposer device;
  device.lid = 1;
  const ConnectedPair pair("rxe0");
  EXPECT_EQ(device.last_rts.timeout, Interposer::kernels_ack_timer);
}

/// Connects to an address on the guest's own dummy interface, where nothing answers ARP.
int tries_to_resolve_a_silent_address() {
  const Interposer device;
  Adapter adapter("rxe0");
  const Endpoint client = adapter.endpoint();
  start_connect(client, at("192.0.2.99", 5000));
  next_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
  EXPECT_EQ(device.addresses.timeout_ms, 20);
  return device.addresses.count;
}

TEST_F(CmSettings, AnAddressIsTriedAsOftenAsTheSiteSays) {
  shell("ip link set roce0 arp on");
  const Variables quick{{"DAPL_CM_ARP_TIMEOUT_MS", "20"}};
  EXPECT_EQ(tries_to_resolve_a_silent_address(), 15);
  const Variables few{{"DAPL_CM_ARP_RETRY_COUNT", "3"}};
  EXPECT_EQ(tries_to_resolve_a_silent_address(), 3);
  shell("ip link set roce0 arp off");
}

TEST_F(CmSettings, ARouteIsTriedAsOftenAsTheSiteSays) {
  const Variables site{{"DAPL_CM_ROUTE_TIMEOUT_MS", "1234"}, {"DAPL_CM_ROUTE_RETRY_COUNT", "10"}};
  Interposer device;
  device.route_timeouts = 9;
  ConnectedPair pair("rxe0");
  EXPECT_EQ(device.routes.timeout_ms, 1234);

  device.route_timeouts = 10;
  const Endpoint client = pair.client_side.endpoint();
  start_connect(client, pair.server_side.listen().address);
  next_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
  EXPECT_EQ(device.routes.count, 20);
}

}  // namespace
}  // namespace verbs_test
