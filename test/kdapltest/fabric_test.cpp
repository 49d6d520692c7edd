// kdapltest between hosts, each a network namespace, whose links the test shapes.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>
#include <optional>

#include "test/kdapltest/site.hpp"
#include "test/support/network.hpp"

namespace testing_kdapl {
namespace {

using support::NetworkNamespace;

/// Hosts on one switch. Host N has the address 192.0.2.N, counting from 1.
class Fabric : public testing::Test {
 protected:
  void SetUp() override {
    if (!NetworkNamespace::available()) GTEST_SKIP() << "needs network namespaces";
    switch_.emplace().run({"ip", "link", "add", "switch", "up", "type", "bridge"});
    const NetworkNamespace::Visit visit(*switch_);
    if (support::run_shell("tc qdisc add dev lo root tbf rate 1gbit burst 1m latency 1s").status !=
        0) {
      GTEST_SKIP() << "needs tc and the kernel's tbf";
    }
  }

  /// The host can send so many Mbit/s.
  void add_host(int megabits) {
    const NetworkNamespace& host = hosts_.emplace_back();
    const size_t number = hosts_.size();
    const std::string port = fmt::format("port{}", number);
    host.link(port, fmt::format("192.0.2.{}/24", number), *switch_, "203.0.113.1/32");
    switch_->run({"ip", "link", "set", port, "master", "switch"});
    host.run({"tc", "qdisc", "add", "dev", port, "root", "tbf", "rate",
              fmt::format("{}mbit", megabits), "burst", "64k", "latency", "400ms"});
    const NetworkNamespace::Visit visit(*switch_);
    eventually([&] {
      return contains(support::run_shell("bridge link show dev " + port).out, "forwarding");
    });
  }

  void start_server(size_t number, const std::string& adapter = "") {
    const NetworkNamespace::Visit visit(hosts_.at(number - 1));
    const std::string name = adapter.empty() ? fmt::format("tcp-port{}", number) : adapter;
    servers_.emplace_back(kdapltest_program, "-T S -D " + name + patient_option()).await("Ready");
  }

  /// Runs a client on host 1.
  Outcome client(const std::string& arguments) {
    const NetworkNamespace::Visit visit(hosts_.front());
    return run(kdapltest_program, "-D tcp-port1" + patient_option() + arguments);
  }

  /// A Python expression over `r`, the results of a client.
  std::string from_json(const std::string& arguments, const std::string& expression) {
    const Outcome outcome = client("--json " + arguments);
    const TemporaryFile document(outcome.out);
    const Outcome value = support::run_shell(fmt::format(
        "python3 -c 'import json, sys; r = json.load(sys.stdin)[\"results\"]; print({})' <{}",
        expression, document.path()));
    EXPECT_EQ(value.status, 0) << outcome << value;
    return value.out;
  }

  std::optional<NetworkNamespace> switch_;
  std::deque<NetworkNamespace> hosts_;
  std::deque<Process> servers_;
};

TEST_F(Fabric, EveryFigureIsTheRateOfTheShapedLink) {
  add_host(20);
  add_host(10);
  start_server(2);
  const auto expect_rate = [&](const char* test, const char* expression, double megabits) {
    const double measured =
        std::stod(from_json(fmt::format("-s 192.0.2.2 {}", test), expression)) * 8 / 1e6;
    // Load can only lower a figure, and counting bytes that have not arrived can only raise it.
    EXPECT_LT(measured, 1.1 * megabits) << test;
    EXPECT_GT(measured, 0.5 * megabits) << test;
  };
  // Each of these fits in the sockets' buffers, or nearly.
  expect_rate("-T P -i 16 RW 64K", R"(r[0]["bytes_per_second"])", 20);
  expect_rate("-T T -i 1 server SR 8 client SR 1M", R"(r[0]["bytes_sent"] / r[0]["seconds"])", 20);
  expect_rate("-T T -i 1 server SR 8 client SR 8 client RW 1M",
              R"(r[0]["bytes_written"] / r[0]["seconds"])", 20);
  expect_rate("-T P -i 8 --streams 2 SR", R"(r[0]["total"]["bytes_per_second_out"])", 20);
  expect_rate("-T P -i 16 --streams 1 RR", R"(r[0]["total"]["bytes_per_second_in"])", 10);
  expect_rate("-T P --duration 1.5 -p 8 RW", R"(r[0]["intervals"][0]["bytes_per_second_out"])", 20);
  expect_rate("-T P -i 16 --bidirectional RW", R"(r[0]["total"]["bytes_per_second_in"])", 10);
}

TEST_F(Fabric, OneSlowLinkIsFoundAmongFourHosts) {
  for (const int megabits : {200, 200, 20, 200}) {
    add_host(megabits);
    start_server(hosts_.size());
  }
  const Outcome outcome = client("-T M --duration 0.05 192.0.2.1 192.0.2.2,192.0.2.3 192.0.2.4");
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_TRUE(contains(outcome.out, "192.0.2.3: every pair from it is slow; check its link"))
      << outcome;
  EXPECT_EQ(count_of(outcome.out, "check its link"), 1U) << outcome;
}

TEST_F(Fabric, TheCheckFailsUnderAThresholdOrWithoutAServer) {
  for (int host = 0; host < 3; ++host) add_host(100);
  start_server(1);
  start_server(2);
  const std::string check = "-T M --duration 0.05 192.0.2.1 192.0.2.2 ";
  const Outcome healthy = client(check);
  EXPECT_TRUE(healthy.status == 0 && contains(healthy.out, "All 2 pairs passed.")) << healthy;
  EXPECT_EQ(from_json(check + "--threshold 200Mbit 192.0.2.3", R"(*[p["verdict"] for p in r])"),
            "slow failed slow failed failed failed\n");
}

TEST_F(Fabric, ALoopbackServerAndItsClientBothSuggestAuto) {
  add_host(100);
  add_host(100);
  start_server(2, "tcp");
  servers_.back().await("Other hosts cannot reach this address. To let them, add -D auto.");
  const Outcome refused = client("-T B -s 192.0.2.2");
  EXPECT_TRUE(refused.status == 1 && contains(refused.err, "runs on \"192.0.2.2\" with -D auto") &&
              contains(refused.err, "firewall"))
      << refused;
  const Outcome local = client("-T B -s 192.0.2.2 -D tcp");
  EXPECT_TRUE(local.status == 1 && contains(local.err, "this adapter reaches only this host"))
      << local;
}

}  // namespace
}  // namespace testing_kdapl
