// What can be checked of the vendor table, the settings and the scm messages without a device.
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "dapl/provider/error.hpp"
#include "providers/verbs/quirks.hpp"
#include "providers/verbs/scm/wire.hpp"
#include "providers/verbs/settings.hpp"
#include "test/verbs/variables.hpp"

namespace dapl::verbs {
namespace {

using verbs_test::Variables;
using State = scm::Decoded::State;

TEST(Quirks, GoByVendorAndPart) {
  EXPECT_STREQ(quirks_of(0x02c9, 26428).driver, "mlx4");  // ConnectX-2
  EXPECT_STREQ(quirks_of(0x02c9, 4103).driver, "mlx4");   // ConnectX-3 Pro
  EXPECT_STREQ(quirks_of(0x02c9, 4113).driver, "mlx5");   // Connect-IB
  EXPECT_STREQ(quirks_of(0x02c9, 41686).driver, "mlx5");  // BlueField-2
  const QuirksRow unknown = quirks_of(0x1234, 1);
  EXPECT_STREQ(unknown.driver, "unknown");
  EXPECT_FALSE(unknown.quirks.posts_in_user_space);
}

std::map<std::string, std::string> in_force(verbs::Setup setup, Fabric fabric) {
  const auto values = Settings::from_environment(setup, fabric).in_force();
  return {values.begin(), values.end()};
}

TEST(Settings, TakeNumbersAsOpenFabricsDoes) {
  const Variables site{{"DAPL_IB_PKEY", "0x8001"}, {"DAPL_TCLASS", "010"}, {"DAPL_IB_SL", ""}};
  auto values = in_force(verbs::Setup::scm, Fabric::infiniband);
  EXPECT_EQ(values["DAPL_IB_PKEY"], "0x8001");
  EXPECT_EQ(values["DAPL_TCLASS"], "8");
  EXPECT_EQ(values["DAPL_IB_SL"], "0");
  EXPECT_EQ(values["DAPL_GLOBAL_ROUTING"], "0");
  EXPECT_EQ(in_force(verbs::Setup::scm, Fabric::roce)["DAPL_GLOBAL_ROUTING"], "1");
}

TEST(Settings, NameABadValue) {
  for (const auto& [name, value] : {std::pair{"DAPL_ACK_RETRY", "8"},
                                    {"DAPL_ACK_TIMER", "-1"},
                                    {"DAPL_ACK_TIMER", "32"},
                                    {"DAPL_IB_MTU", "1500"},
                                    {"DAPL_MAX_INLINE", "64k"},
                                    {"DAPL_WR_MAX", "0"},
                                    {"DAPL_WR_MAX", "99999999999999999999999"}}) {
    const Variables site{{name, value}};
    try {
      Settings::from_environment(verbs::Setup::scm, Fabric::infiniband);
      ADD_FAILURE() << name << '=' << value << " was taken";
    } catch (const Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with(std::string(name) + " is \"" + value + '"'))
          << error.what();
    }
  }
}

TEST(Settings, LeaveAloneWhatDoesNotApply) {
  const Variables site{{"DAPL_IB_SL", "nonsense"}, {"DAPL_ACK_TIMER", "nonsense"}};
  const auto values = in_force(verbs::Setup::rdma_cm, Fabric::iwarp);
  EXPECT_FALSE(values.contains("DAPL_IB_SL") || values.contains("DAPL_ACK_TIMER"));
  EXPECT_TRUE(values.contains("DAPL_CM_TOS"));
}

/// A request for UD with 2 bytes of private data, laid out by hand.
std::vector<std::byte> sample_request() {
  std::vector<std::byte> bytes(150);
  const std::map<std::size_t, int> values{
      {1, 9},     {3, 1},     {17, 2},    {28, 4},    {32, 5}, {38, 0x12}, {39, 0x34}, {41, 0xab},
      {42, 0xcd}, {43, 0xef}, {44, 0xfe}, {59, 0x01}, {63, 4}, {148, 'h'}, {149, 'i'}};
  for (const auto& [offset, value] : values) bytes[offset] = static_cast<std::byte>(value);
  return bytes;
}

TEST(ScmWire, HasTheLayoutOfOpenFabrics) {
  const auto bytes = sample_request();
  const auto [state, message] = scm::decode(bytes);
  ASSERT_EQ(state, State::complete);
  EXPECT_EQ(message.service, Service::datagram);
  EXPECT_EQ(message.lid, 0x1234);
  EXPECT_EQ(message.queue_number, 0xabcdefU);
  EXPECT_EQ(message.gid.front(), 0xfe);
  EXPECT_EQ(message.gid.back(), 0x01);
  EXPECT_EQ(message.reads_in, 4);
  EXPECT_EQ(message.mtu, 5);
  EXPECT_TRUE(std::ranges::equal(scm::encode(message).bytes(), bytes));
  EXPECT_EQ(scm::tcp_port_for(45278), 46278);
  EXPECT_EQ(scm::tcp_port_for(65000), 464);
}

TEST(ScmWire, WaitsForAllOfAMessage) {
  const auto bytes = sample_request();
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(scm::decode(Bytes(bytes).first(size)).state, State::partial) << size;
  }
}

TEST(ScmWire, RefusesEachBadField) {
  const std::vector<std::pair<std::size_t, int>> faults{
      {1, 5}, {3, 0}, {3, 5}, {17, 69}, {32, 0}, {32, 6}, {40, 1}, {63, 1}, {63, 5}};
  for (const auto& [offset, value] : faults) {
    auto bytes = sample_request();
    bytes[offset] = static_cast<std::byte>(value);
    EXPECT_EQ(scm::decode(bytes).state, State::malformed) << offset << " = " << value;
  }
}

}  // namespace
}  // namespace dapl::verbs
