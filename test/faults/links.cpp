// Promise 6 on tcp, between two network namespaces whose link fails.
#include <cstdlib>
#include <functional>

#include "test/faults/nursery.hpp"
#include "test/faults/setting.hpp"
#include "test/support/network.hpp"

namespace faults {
namespace {

constexpr const char* adapter_name = "tcp-link0";
constexpr const char* peer_timeout_variable = "DAPL_TCP_PEER_TIMEOUT";
constexpr std::chrono::seconds peer_timeout{2};

/// This process on one host, and a Node on another.
class Link : public testing::Test {
 protected:
  struct Hosts {
    Hosts() { near.link("link0", "192.0.2.1/24", far, "192.0.2.2/24"); }
    NetworkNamespace near, far;
  };

  [[nodiscard]] virtual std::string peer_timeout_text() const {
    return std::to_string(peer_timeout.count());
  }

  void SetUp() override {
    if (in_guest() || !NetworkNamespace::available()) GTEST_SKIP() << "needs CAP_SYS_ADMIN";
    setenv(peer_timeout_variable, peer_timeout_text().c_str(), 1);
    hosts_.emplace();
    {
      const NetworkNamespace::Visit visit(hosts_->far);
      peer_.emplace([](const Channel& parent) { serve(adapter_name, parent); });
    }
    peer_address_ = peer_->channel().receive<Address>();
    visit_.emplace(hosts_->near);
    node_.emplace(adapter_.emplace(adapter_name), run_seed());
  }

  void TearDown() override { unsetenv(peer_timeout_variable); }

  std::shared_ptr<Session> establish(const Script& script) {
    auto session = node_->dial(peer_address_, script);
    node_->run_until([&] { return session->established; });
    return session;
  }

  /// A connect with no time-out, whose request a consumer on the far host has and never answers.
  Endpoint connect_without_answer() {
    Listener listener = [this] {
      const NetworkNamespace::Visit visit(hosts_->far);
      return far_adapter_.emplace(adapter_name).listen();
    }();
    const Endpoint endpoint = adapter_->endpoint();
    start_connect(endpoint, listener.address, {}, Duration(DAT_TIMEOUT_INFINITE));
    next_request(listener.evd);
    return endpoint;
  }

  /// Sends one large message once `fault` has been applied. Returns why the connection broke,
  /// having checked that the time in that sentence is no longer than it really took.
  std::string cause_after(const std::function<void()>& fault) {
    const Endpoint endpoint = adapter_->endpoint();
    const auto start = Clock::now();
    {
      const NetworkNamespace::Visit far(hosts_->far);
      const Listener listener = far_adapter_.emplace(adapter_name).listen();
      {
        const NetworkNamespace::Visit near(hosts_->near);
        start_connect(endpoint, listener.address);
      }
      accept(far_adapter_->endpoint(), listener);
    }
    await_established(endpoint);
    fault();
    endpoint.send(adapter_->buffer(8000));
    next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
    std::string cause = last_failure();
    const std::chrono::seconds stated(std::stoi(cause.substr(cause.find(" for ") + 5)));
    EXPECT_GE(stated, std::chrono::seconds(std::stoi(peer_timeout_text()))) << cause;
    EXPECT_LE(stated, Clock::now() - start + 500ms) << cause;
    return cause;
  }

  void set_far_link(const char* state) const {
    hosts_->far.run({"ip", "link", "set", "link0", state});
  }

  /// Both hosts drop this share of the packets that reach them.
  void drop_packets(int percent) const {
    const std::string rules =
        "add table ip loss; flush table ip loss;"
        "add chain ip loss input { type filter hook input priority 0; };"
        "add rule ip loss input numgen random mod 100 offset 1 <= " +
        std::to_string(percent) + " drop";
    hosts_->near.run({"nft", rules});
    hosts_->far.run({"nft", rules});
  }

  std::optional<Hosts> hosts_;
  std::optional<Child> peer_;
  Address peer_address_;
  std::optional<NetworkNamespace::Visit> visit_;
  std::optional<Adapter> adapter_, far_adapter_;
  std::optional<Node> node_;
};

TEST_F(Link, CutDuringWritesEndsEveryConnection) {
  const auto idle = establish({});
  const auto busy = establish(Script::endless());
  node_->run_until([&] { return busy->requests.completed > 50; });
  const Endpoint unanswered = connect_without_answer();
  set_far_link("down");
  node_->run_until([&] { return node_->open_sessions() == 0; });
  EXPECT_EQ(busy->end, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_GT(busy->requests.failed, 0U);
  EXPECT_EQ(idle->end, DAT_CONNECTION_EVENT_BROKEN);
  next_event(unanswered.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);

  set_far_link("up");
  hosts_->near.run({"ip", "neighbour", "flush", "all"});
  const auto again = establish({.operations = 20});
  node_->run_until([&] { return again->idle(); });
}

TEST_F(Link, ConnectIntoABlackHoleTimesOut) {
  drop_packets(100);
  const Endpoint endpoint = adapter_->endpoint();
  start_connect(endpoint, peer_address_, {}, 200ms);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
  drop_packets(0);
  must_be_empty(endpoint.connect_evd);
  establish({});
}

TEST_F(Link, BlackHoleDuringWritesEndsTheConnection) {
  if (!long_form()) GTEST_SKIP() << "long form only";
  const auto busy = establish(Script::endless());
  node_->run_until([&] { return busy->requests.completed > 50; });
  drop_packets(100);
  node_->run_until([&] { return busy->settled(); });
  EXPECT_EQ(busy->end, DAT_CONNECTION_EVENT_BROKEN);
}

TEST_F(Link, StoppedPeerWithAFullWindowIsNotDead) {
  // With so small a buffer, the first write shuts the window.
  hosts_->far.run({"sh", "-c", "echo 4096 4096 4096 >/proc/sys/net/ipv4/tcp_rmem"});
  const auto idle = establish({});
  const auto busy = establish({});
  peer_->stop();
  node_->extend(*busy, 20);
  const auto until = Clock::now() + peer_timeout * (long_form() ? 10 : 1) + 1200ms;
  node_->run_until([&] { return Clock::now() > until; });
  peer_->resume();
  node_->extend(*idle, 5);
  node_->run_until([&] { return (idle->idle() && busy->idle()) || idle->end || busy->end; });
  EXPECT_EQ(node_->tally().failed, 0U);
}

TEST_F(Link, ASilentHostIsNamedAsTheCause) {
  const std::string cause = cause_after([this] { drop_packets(100); });
  EXPECT_NE(cause.find("has been silent"), std::string::npos) << cause;
}

/// With time for the peer's keep-alive probes to show that small packets get through.
class NarrowLink : public Link {
  [[nodiscard]] std::string peer_timeout_text() const override { return "4"; }
};

TEST_F(NarrowLink, LossOfOnlyLargePacketsPointsToTheMtu) {
  const std::string cause = cause_after([this] {
    hosts_->far.run({"nft",
                     "add table ip loss;"
                     "add chain ip loss input { type filter hook input priority 0; };"
                     "add rule ip loss input meta length > 1000 drop"});
  });
  EXPECT_NE(cause.find("MTU of 1500"), std::string::npos) << cause;
}

/// With the usual time-out, since a run of losses can silence a link for seconds.
class LossyLink : public Link {
  [[nodiscard]] std::string peer_timeout_text() const override { return ""; }
};

TEST_F(LossyLink, LosesNoOperation) {
  const unsigned operations = Rounds{.quick = 100, .full = 1000}.count();
  const auto session = establish({});
  drop_packets(3);
  for (unsigned done = 0; done < operations; done += 20) {
    node_->extend(*session, 20);
    node_->run_until([&] { return session->idle() || session->end; });
  }
  EXPECT_EQ(node_->tally().failed, 0U);
  drop_packets(0);
}

}  // namespace
}  // namespace faults
