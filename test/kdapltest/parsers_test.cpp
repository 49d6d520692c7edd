// The parts of kdapltest that need no adapter. Offsets here come from traces of dapltest.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "kdapltest/command.hpp"
#include "kdapltest/histogram.hpp"
#include "kdapltest/matrix.hpp"
#include "kdapltest/wire.hpp"
#include "test/support/process.hpp"

namespace kdapltest {
namespace {

using namespace std::chrono_literals;
using support::contains;
using Words = std::vector<std::string>;

Command parse(std::string_view line, const std::map<std::string, std::string>& scripts = {}) {
  return parse_command(support::words_of(line),
                       [&](const std::string& path) { return scripts.at(path); });
}

template <typename Action>
testing::AssertionResult refuses(Action action, std::string_view reason) {
  try {
    action();
  } catch (const BadInput& refusal) {
    return testing::AssertionResult(contains(refusal.what(), reason)) << refusal.what();
  }
  return testing::AssertionFailure() << "accepted";
}

TEST(Command, NoArgumentsIsAServerOnTcp) {
  const Command command = parse("");
  EXPECT_EQ(command.mode, Mode::server);
  EXPECT_EQ(command.adapter, "tcp");
  EXPECT_EQ(command.qualifier, 62000U);
}

TEST(Command, ReadsEveryPartOfATransaction) {
  const Command command = parse(
      "-T T -V -d -d -t 2 -w 4 -i 55555 -s linux3 -D ib -n 53000 -R LL -P -r "
      "client RW server RR 2048 4 client SR 1024 3 -f server SR 2K -f");
  const Transaction expected{55555,
                             2,
                             4,
                             true,
                             true,
                             true,
                             {{Side::client, Transfer::rdma_write, 4096, 1, false},
                              {Side::server, Transfer::rdma_read, 2048, 4, false},
                              {Side::client, Transfer::send, 1024, 3, true},
                              {Side::server, Transfer::send, 2048, 1, true}}};
  EXPECT_EQ(command.transaction, expected);
  EXPECT_EQ(command.server, "linux3");
  EXPECT_EQ(command.adapter, "ib");
  EXPECT_EQ(command.qualifier, 53000U);
  EXPECT_EQ(command.qos, Qos::low_latency);
  EXPECT_EQ(command.debug, 2U);
}

TEST(Command, TakesOptionsJoinedClusteredAndInAnyOrder) {
  EXPECT_EQ(parse("client RW -VPi7 -shost -TT").transaction,
            parse("-T T -s host -V -P -i 7 client RW").transaction);
  EXPECT_EQ(parse("--timeout=5").timeout, 5s);
  EXPECT_EQ(parse("--timeout 5 --max-memory 3G").max_memory, 3ULL << 30);
}

TEST(Command, TheMeaningOfMAndWDependsOnTheTest) {
  const Performance expected{1000, 8, true, {Side::client, Transfer::rdma_read, 512, 2}};
  EXPECT_EQ(parse("-m p -T P -s host -p 8 RR 512 2").performance, expected);
  EXPECT_EQ(parse("-P -T P -s host -p 8 RR 512 2").performance, expected);
  const Limits limits = parse("-m 20 -w 2 -T L limit_ep limit_ia").limits;
  EXPECT_EQ(limits.maximum, 20U);
  EXPECT_EQ(limits.width, 2U);
  EXPECT_EQ(limits.resources, (std::vector{Resource::ep, Resource::ia}));
  EXPECT_EQ(parse("-T L").limits.resources.size(), 10U);
}

TEST(Command, ASweepDoublesAndEndsOnItsMaximum) {
  EXPECT_EQ(parse("-T P -s host --sweep=100:500 RW").sizes,
            (std::vector<uint32_t>{100, 200, 400, 500}));
  EXPECT_EQ(parse("-T P -s host --sweep 4K:8K RW").sizes, (std::vector<uint32_t>{4096, 8192}));
  EXPECT_EQ(parse("-T P --sweep -s::1 RW").server, "::1");
  EXPECT_EQ(parse("-T P -s host --sweep RW").sizes.size(), 18U);
  EXPECT_EQ(parse("-T B -s host --sweep=1G:1G").sizes, std::vector<uint32_t>{1 << 30});
}

TEST(Command, CountsAreDecimalAndSizesFollowTheirUnit) {
  EXPECT_EQ(parse("-T P -s host -i 2K RW").performance.iterations, 2000U);
  EXPECT_EQ(parse("-T L -m 1M").limits.maximum, 1000000U);
  for (const auto& [word, bytes] : std::map<std::string, uint32_t>{{"2K", 2048},
                                                                   {"2KiB", 2048},
                                                                   {"2kB", 2000},
                                                                   {"3MB", 3000000},
                                                                   {"3m", 3 << 20},
                                                                   {"7B", 7}}) {
    EXPECT_EQ(parse("-T P -s host RW " + word).performance.operation.segment_size, bytes);
  }
  EXPECT_EQ(parse("-T M a b --threshold 800Mbit/s").fabric.threshold, 1e8);
  EXPECT_EQ(parse("-T M a b --threshold=1.5GB").fabric.threshold, 1.5e9);
}

TEST(Command, AStreamIsAPerformanceTestThatDapltestLacks) {
  EXPECT_FALSE(parse("-T P -s host RW").streaming);
  EXPECT_TRUE(parse("-T P -s host SR").streaming);
  const Stream expected{1000, 2500ms, 3, true, 8, true, {Side::client, Transfer::rdma_read, 65536}};
  EXPECT_EQ(parse("-T P -s host --duration 2.5 --streams 3 --bidirectional -p 8 -P RR").stream,
            expected);
  EXPECT_EQ(parse("-T M a,b -f hosts", {{"hosts", "c\nc\n# spare\nb\r\n"}}).fabric.hosts,
            (Words{"a", "b", "c"}));
}

TEST(Command, SaysWhatIsWrong) {
  const std::map<std::string_view, std::string_view> mistakes{
      {"-T F", "-T must be one of S, T, P, B, L, Q"},
      {"-Z", "no option \"-Z\""},
      {"--jason", "no option \"--jason\""},
      {"--json=1", "takes no value"},
      {"-D", "-D needs a value"},
      {"-R XX", "BE, HT, LL, EC, PM"},
      {"-s host", "-s does not go with -T S"},
      {"stray", "unexpected argument \"stray\""},
      {"\x1b[2J", "\\x1b[2J"},
      {"--timeout 0", "from 1 to 3600"},
      {"-n 4294967296", "from 0 to 4294967295"},
      {"-n 4G", "from 0 to 4294967295"},
      {"-n -1", "must be a number"},
      {"-n K", "must be a number"},
      {"-T Q", "needs the server's name"},
      {"-T Q -s host -n 0", "from 1 to"},
      {"-T L limit_all", "limit_ia, limit_pz"},
      {"-T P -s host", "SR, RW, RR"},
      {"-T P -s host FA 16", "one segment of 8 bytes"},
      {"-T P -s host --sweep CS", "has one size"},
      {"-T P -s host -i 5 --duration 1 RW", "not both"},
      {"-T P -s host --duration nan RW", "from 0.001 to 86400 seconds"},
      {"-T P -s host --duration 1,5 RW", "from 0.001 to 86400 seconds"},
      {"-T P -s host --streams 129 RW", "from 1 to 128"},
      {"-T P -s host -p 5K SR", "in flight must be from 1 to 4096"},
      {"-T P -s host -i 1KiB RW", "must be a number"},
      {"-T T -s host client FA server SR", "SR, RW, RR;"},
      {"-T M a a", "two or more hosts"},
      {"-T M a b slots=4", "is no host name"},
      {"-T M a b --threshold 900", "with its unit"},
      {"-T P -s host -m x RW", "b, p"},
      {"-T P -s host RW 1 2 3", "unexpected argument \"3\""},
      {"-T P -s host RW 0x100", "must be a number"},
      {"-T P -s host RW 1 0", "segments must be from 1 to 256"},
      {"-T P -s host RW 1G 2", "the limit for one operation is 1 GiB"},
      {"-T P -s host --sweep=8:1G RW 8 2", "the limit for one operation"},
      {"-T P -s host --sweep=64:8 RW", "from 64 to"},
      {"-T P -s host --sweep=64 RW", "takes a range"},
      {"-T T -s host -V", "needs operations"},
      {"-T T -s host -Q client SR server SR", "kDAPL has none"},
      {"-T T -s host -i 0 client SR server SR", "-i must be a number from 1"},
      {"-T T -s host -t 256 -w 9 client SR server SR", "endpoints must be from 1 to 2048"},
      {"-T T -s host client SR", "needs a \"server SR\""},
      {"-T T -s host SR", "client, server"},
      {"-T T -s host client SR -f server SR", "pairs"},
      {"-T T -s host server SR -f client SR -f", "pairs"},
      {"-T T -s host -V client RW -f server SR -f", "pairs"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_TRUE(refuses([&] { parse(mistake.first); }, mistake.second)) << mistake.first;
  }
  EXPECT_TRUE(refuses([] { parse("-D " + std::string(256, 'x')); }, "1 to 255 bytes"));
}

TEST(Command, ValidationCountsTowardsTheOperationLimit) {
  std::string line = "-T T -s host -V";
  for (int count = 0; count < 97; ++count) line += " client RW";
  EXPECT_EQ(parse(line).transaction.steps().size(), 100U);
  EXPECT_TRUE(refuses([&] { parse(line + " client RW"); }, "from 1 to 100, not 101"));
}

TEST(Script, SplitsWordsAndDropsComments) {
  EXPECT_EQ(split_script("\xEF\xBB\xBF# title\r\n-T\tT # why\n  -s a#b \\\n-V#\n#"),
            (Words{"-T", "T", "-s", "a#b", "-V#"}));
  EXPECT_EQ(split_script(" \n"), Words{});
  EXPECT_TRUE(refuses([] { split_script(std::string("-\0T\0", 4)); }, "null byte"));
  EXPECT_TRUE(
      refuses([] { split_script(std::string(max_script_size + 1, ' ')); }, "at most 1 MiB"));
}

TEST(Script, MayComeFromAWebPageOrAShellScript) {
  EXPECT_EQ(split_script("\u2013T\u00a0T -s \"host\"\\\r\n-D \u201cib0\u201d\u200b"),
            (Words{"-T", "T", "-s", "host", "-D", "ib0"}));
  EXPECT_TRUE(refuses([] { split_script("-T T\n-s \"host"); }, "line 2 of the script: a quote"));
}

TEST(Script, StandsInThePlaceOfItsOption) {
  const std::map<std::string, std::string> scripts{
      {"test", "-T T -s host -i 5\nclient SR -f\nserver SR -f"},
      {"loop", "-f loop"},
      {"empty", "# nothing"}};
  EXPECT_EQ(parse("-f test -i 9", scripts).transaction,
            parse("-T T -s host -i 9 client SR -f server SR -f").transaction);
  EXPECT_TRUE(refuses([&] { parse("-f loop", scripts); }, "name itself"));
  EXPECT_TRUE(refuses([&] { parse("-f empty", scripts); }, "is empty"));
}

/// Builds messages by hand, independently of the encoder.
class Wire : public testing::TestWithParam<std::endian> {
 protected:
  using Fields = std::map<size_t, uint32_t>;

  static wire::Message message(const Fields& fields,
                               const std::map<size_t, std::string>& names = {}) {
    wire::Message bytes{};
    for (const auto& [offset, value] : fields) put(bytes, offset, value);
    for (const auto& [offset, name] : names) {
      for (size_t index = 0; index < name.size(); ++index)
        bytes[offset + index] = std::byte(name[index]);
    }
    return bytes;
  }
  static void put(wire::Message& bytes, size_t offset, uint32_t value) {
    for (size_t index = 0; index < 4; ++index) {
      bytes[offset + (little() ? index : 3 - index)] = std::byte(value >> (8 * index));
    }
  }
  static uint32_t little() { return GetParam() == std::endian::little; }
  static wire::Message hello(uint32_t test, uint32_t endpoints) {
    return message({{0, 6}, {4, little()}, {8, test}, {12, endpoints}});
  }
  static wire::Request request(Plan plan) {
    return {std::move(plan), "host", "ib0", Qos::economy, 3, 53000, GetParam()};
  }

  static wire::Message transaction() {
    return message(
        {{0, 6},      {4, little()}, {264, 70000}, {268, 2},    {272, 3},   {280, 1},   {284, 3},
         {288, 1},    {292, 1},      {296, 53000}, {560, 4},    {564, 5},   {568, 1},   {572, 0},
         {576, 4},    {580, 2048},   {588, 0},     {592, 2},    {596, 1},   {600, 256}, {604, 1},
         {608, 1},    {612, 2},      {616, 1},     {620, 4096}, {628, 0},   {632, 2},   {636, 1},
         {640, 4096}, {648, 1},      {652, 2},     {656, 1},    {660, 4096}},
        {{8, "host"}, {304, "ib0"}});
  }

  static void expect_both_ways(const wire::Request& meaning, const wire::Message& first,
                               const wire::Message& second) {
    EXPECT_TRUE(wire::encode_hello(meaning) == first);
    EXPECT_TRUE(wire::encode_command(meaning) == second);
    EXPECT_TRUE(wire::decode_request(first, second) == meaning);
  }
};

TEST_P(Wire, Transaction) {
  const Transaction test{
      70000,
      2,
      3,
      true,
      true,
      true,
      {{Side::server, Transfer::rdma_read, 2048, 4}, {Side::client, Transfer::send, 256, 1, true}}};
  expect_both_ways(request(test), hello(1, 6), transaction());
}

TEST_P(Wire, Performance) {
  Performance test{100, 0, true, {Side::client, Transfer::rdma_write, 4096, 2}};
  wire::Message command = message({{0, 6},
                                   {4, little()},
                                   {520, 4},
                                   {524, 3},
                                   {528, 1},
                                   {532, 100},
                                   {536, 0xffffffff},
                                   {540, 1},
                                   {544, 4096},
                                   {548, 2},
                                   {556, 53000}},
                                  {{8, "host"}, {264, "ib0"}});
  expect_both_ways(request(test), hello(2, 1), command);
  put(command, 536, test.pipeline = 8);
  expect_both_ways(request(test), hello(2, 1), command);
}

TEST_P(Wire, Quit) {
  expect_both_ways(request(Quit{}), hello(4, 0),
                   message({{512, 3}, {516, 4}, {520, 53000}}, {{0, "host"}, {256, "ib0"}}));
}

TEST_P(Wire, Reply) {
  const wire::Reply granted{62001, "", GetParam()};
  EXPECT_TRUE(wire::encode_reply(granted) == message({{0, 6}, {4, little()}, {8, 62001}}));
  EXPECT_TRUE(wire::decode_reply(wire::encode_reply(granted)) == granted);
  const wire::Reply refused{0, "too much", GetParam()};
  EXPECT_TRUE(wire::encode_reply(refused) == message({{4, little()}}, {{12, "too much"}}));
  EXPECT_TRUE(wire::decode_reply(wire::encode_reply(refused)) == refused);
  EXPECT_TRUE(refuses([] { wire::decode_reply(message({{0, 7}})); }, "version 7, not 6"));
  EXPECT_TRUE(refuses([] { wire::decode_reply(wire::Message{}); }, "version 0, not 6"));
}

TEST_P(Wire, AnExtensionLooksLikeATinyPerformanceTest) {
  const Stream stream{7, 1500ms, 3, true, 8, true, {Side::client, Transfer::send, 100, 2}};
  const Performance atomic{9, 4, true, {Side::client, Transfer::compare_swap, 8}};
  const wire::Message tiny = wire::encode_command(request(wire::placeholder));
  for (const Plan& plan : {Plan{stream}, Plan{atomic}, Plan{PairTest{"node7", 250ms}}}) {
    const wire::Message command = wire::encode_command(request(plan));
    EXPECT_TRUE(wire::encode_hello(request(plan)) == hello(2, 1));
    EXPECT_TRUE(std::equal(command.begin(), command.begin() + 2048, tiny.begin()));
    EXPECT_TRUE(wire::decode_request(hello(2, 1), command) == request(plan));
  }
  const wire::Reply measured{0, "", GetParam(), true, 12'500'000'000};
  EXPECT_TRUE(wire::decode_reply(wire::encode_reply(measured)) == measured);

  const auto refuses_plan = [](const Plan& plan, std::string_view reason) {
    return refuses([&] { wire::decode_request(hello(2, 1), wire::encode_command(request(plan))); },
                   reason);
  };
  EXPECT_TRUE(refuses_plan(Stream{.streams = 0x80000001, .bidirectional = true}, "streams"));
  EXPECT_TRUE(refuses_plan(Stream{.pipeline = 1 << 20}, "in flight"));
  EXPECT_TRUE(refuses_plan(Stream{.operation = {Side::client, Transfer{5}}}, "operation type 5"));
  EXPECT_TRUE(refuses_plan(PairTest{"node7", 1000h}, "at most 86400 s"));
  EXPECT_TRUE(refuses_plan(Performance{}, "times RR or RW"));
}

TEST_P(Wire, Key) {
  const wire::Key key{0x01020304, 0x1112131415161718};
  const wire::Message expected =
      message({{0, 0x01020304}, {little() ? 4 : 8, 0x15161718}, {little() ? 8 : 4, 0x11121314}});
  wire::Message record{};
  wire::encode_key(key, GetParam(), record);
  EXPECT_TRUE(record == expected);
  EXPECT_TRUE(wire::decode_key(expected, GetParam()) == key);
  EXPECT_TRUE(
      refuses([&] { wire::decode_key(std::span(record).first(11), GetParam()); }, "cut short"));
}

TEST_P(Wire, TheFlagAndNotTheMessageGivesTheOrderOfKeys) {
  wire::Message first = hello(1, 6);
  put(first, 4, little() == 0);
  EXPECT_NE(wire::decode_request(first, transaction()).byte_order, GetParam());
}

TEST_P(Wire, RefusesEachBadField) {
  struct Damage {
    size_t offset;
    uint32_t value;
    const char* reason;
  };
  for (const Damage& damage :
       std::initializer_list<Damage>{{0, 5, "version 5"},
                                     {264, 0, "iterations"},
                                     {268, 0, "threads"},
                                     {268, 0xffffffff, "threads"},
                                     {272, 0x80000001, "endpoints"},
                                     {564, 101, "101 operations"},
                                     {564, 2, "closing sends"},
                                     {564, 4, "closing sends"},
                                     {568, 2, "initiator 2"},
                                     {572, 3, "operation type 3"},
                                     {576, 0, "segments"},
                                     {576, 0xffffffff, "segments"},
                                     {580, 0x40000001, "limit for one operation"}}) {
    wire::Message command = transaction();
    put(command, damage.offset, damage.value);
    EXPECT_TRUE(refuses([&] { wire::decode_request(hello(1, 6), command); }, damage.reason))
        << damage.offset;
  }
  const wire::Message good = transaction();
  EXPECT_TRUE(refuses([&] { wire::decode_request(hello(3, 1), good); }, "unknown test type 3"));
  EXPECT_TRUE(
      refuses([&] { wire::decode_request(hello(1, 1), std::span(good).first(700)); }, "700 bytes"));
  EXPECT_TRUE(refuses([&] { wire::decode_request({}, good); }, "0 bytes"));
}

TEST_P(Wire, WhateverDecodesEncodesToTheSameRequest) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    wire::Message command = transaction();
    for (int hit = 0; hit < 3; ++hit) command[random() % 680] = std::byte(random());
    try {
      const wire::Request decoded = wire::decode_request(hello(1, 6), command);
      ASSERT_TRUE(wire::decode_request(wire::encode_hello(decoded),
                                       wire::encode_command(decoded)) == decoded);
      ++accepted;
    } catch (const BadInput&) {
      continue;
    }
  }
  EXPECT_GT(accepted, 500);
  EXPECT_LT(accepted, 1900);
}

INSTANTIATE_TEST_SUITE_P(, Wire, testing::Values(std::endian::little, std::endian::big),
                         [](const auto& test) {
                           return test.param == std::endian::little ? "little" : "big";
                         });

/// Every pair at 100 MB/s, but those of the first host.
Matrix matrix_of(size_t hosts, double first_hosts_rate, double threshold = 0) {
  Fabric fabric{.threshold = threshold};
  while (fabric.hosts.size() < hosts)
    fabric.hosts.push_back("node" + std::to_string(fabric.hosts.size()));
  Matrix matrix(fabric);
  for (size_t from = 0; from < hosts; ++from) {
    for (size_t to = 0; to < hosts; ++to) {
      if (from != to) matrix.at(from, to) = {from == 0 || to == 0 ? first_hosts_rate : 1e8};
    }
  }
  return matrix;
}

TEST(Matrix, OneSlowHostStandsOutEvenIfItSlowsMostPairs) {
  for (const size_t hosts : {3, 4, 20}) {
    const Matrix matrix = matrix_of(hosts, 4e7);
    EXPECT_EQ(matrix.count(Matrix::Verdict::slow), 2 * (hosts - 1));
    EXPECT_EQ(matrix.text().back(), "node0: every pair to and from it is slow; check its link");
    for (const std::string& line : matrix.text()) EXPECT_LE(line.size(), 80U) << line;
  }
}

TEST(Matrix, OnlyAThresholdFailsAPairThatIsNearTheRest) {
  EXPECT_EQ(matrix_of(4, 6e7).text().back(), "All 12 pairs passed.");
  EXPECT_EQ(matrix_of(4, 6e7, 7e7).count(Matrix::Verdict::slow), 6U);
  EXPECT_EQ(matrix_of(4, 1e8, 2e8).text().back(), "* under 200.0 MB/s, the threshold");
}

TEST(Histogram, PercentilesAreCloseAtEveryScale) {
  for (const int64_t step : {1LL, 37LL, 1'000'003LL, 9'000'000'000'000'000LL}) {
    Histogram odd;
    Histogram all;
    for (int64_t rank = 1; rank <= 1000; ++rank)
      (rank % 2 != 0 ? odd : all).add(std::chrono::nanoseconds(rank * step));
    all.merge(odd);
    const double unit_us = static_cast<double>(step) / 1000;
    for (const double percent : {10.0, 50.0, 90.0, 99.0}) {
      EXPECT_NEAR(all.percentile_us(percent) / (percent * 10 * unit_us), 1, 0.004) << step;
    }
    EXPECT_DOUBLE_EQ(all.percentile_us(0), unit_us);
    EXPECT_DOUBLE_EQ(all.percentile_us(100), 1000 * unit_us);
  }
}

TEST(Histogram, Mean) {
  Histogram times;
  EXPECT_EQ(times.mean_us(), 0);
  for (const auto time : {1us, 2us, 6us}) times.add(time);
  EXPECT_DOUBLE_EQ(times.mean_us(), 3);
}

TEST(Text, SizesAreExact) {
  EXPECT_EQ(fmt::format("{},{},{},{}", size_text(0), size_text(1025), size_text(3 << 20),
                        size_text(1ULL << 40)),
            "0 B,1025 B,3 MiB,1024 GiB");
}

}  // namespace
}  // namespace kdapltest
