// The key-value store and the C++ ping-pong of doc/examples.
#include <gtest/gtest.h>

#include <csignal>
#include <deque>

#include "doc/examples/kvstore/protocol.hpp"
#include "test/support/network.hpp"
#include "test/support/process.hpp"

namespace {

using support::contains;
using support::NetworkNamespace;
using support::Outcome;
using support::Process;

constexpr std::string_view server_program = "doc/examples/kv-server";
constexpr std::string_view client_program = "doc/examples/kv-client";
constexpr const char* own_address = "192.0.2.1";

bool in_guest() { return std::getenv("DAPPLE_GUEST") != nullptr; }

/// auto listens on a network, so it is given one of its own.
class Example : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (adapter_ != "auto") return;
    if (!NetworkNamespace::available()) GTEST_SKIP() << "it needs a network namespace";
    networks_.emplace_back();
    networks_.emplace_back();
    networks_[0].link("link0", std::string(own_address) + "/24", networks_[1], "192.0.2.2/24");
    visit_.emplace(networks_[0]);
  }

  [[nodiscard]] std::string client_of(const std::string& qualifier) const {
    return adapter_ + ' ' + qualifier + ' ' + host_;
  }

  const std::string adapter_ = GetParam();
  const std::string host_ = adapter_ == "tcp" || adapter_ == "shm" ? "127.0.0.1" : own_address;
  std::deque<NetworkNamespace> networks_;
  std::optional<NetworkNamespace::Visit> visit_;
};

TEST_P(Example, PingPongRuns) {
  constexpr std::string_view program = "doc/examples/pingpong-cpp";
  Process server(program, adapter_ + " 0");
  const Outcome client = support::run(program, client_of(server.await_qualifier()));
  EXPECT_TRUE(client.status == 0 && contains(client.out, "1000 round trips")) << client;
  const Outcome served = server.finish();
  EXPECT_EQ(served.status, 0) << served;
}

class KeyValue : public Example {
 protected:
  void SetUp() override {
    Example::SetUp();
    if (!IsSkipped()) start();
  }

  void TearDown() override {
    if (!server_) return;
    server_->signal(SIGTERM);
    const Outcome outcome = server_->finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
  }

  void start() {
    server_.emplace(server_program, adapter_ + ' ' + qualifier_);
    qualifier_ = server_->await_qualifier();
  }

  [[nodiscard]] Outcome run(std::string_view commands) const {
    Process client(client_program, client_of(qualifier_));
    client.feed(commands);
    return client.finish();
  }

  std::optional<Process> server_;
  std::string qualifier_ = "0";
};

TEST_P(KeyValue, StoresValuesOfEverySize) {
  std::string largest(kvstore::max_value, ' ');
  for (std::size_t at = 0; at < largest.size(); ++at)
    largest[at] = static_cast<char>('!' + at % 89);
  EXPECT_EQ(run("put big " + largest + "\nput two deep red\r\nput none\n").out,
            "stored\nstored\nstored\n");
  EXPECT_TRUE(run("get two\nget none\nget other\nget big\n").out ==
              "two = deep red\nnone = \nother is not set\nbig = " + largest + '\n');
  const Outcome refused = run("put big " + largest + "!\n");
  EXPECT_TRUE(refused.status == 1 && contains(refused.err, "65536 bytes")) << refused;
}

// On the host, more of them than the server has room for, should any leave something behind.
TEST_P(KeyValue, SurvivesKilledClients) {
  ASSERT_EQ(run("put kept safe\n").out, "stored\n");
  std::string commands;
  for (int line = 0; line < 2000; ++line) commands += "put busy value\nget busy\n";
  for (int count = in_guest() ? 4 : 70; count > 0; --count) {
    Process doomed(client_program, client_of(qualifier_));
    doomed.feed(commands);
    doomed.await("stored");
  }
  const Outcome after = run("get kept\nget busy\n");
  EXPECT_TRUE(after.out == "kept = safe\nbusy = value\n" && after.err.empty()) << after;
}

TEST_P(KeyValue, ClientsCarryOnAfterARestart) {
  Process client(client_program, client_of(qualifier_));
  std::size_t restarts = 0;
  for (const int signal : {SIGKILL, SIGTERM}) {
    client.feed("put key before\n");
    client.await("stored", ++restarts);
    server_->signal(signal);
    server_->finish();
    client.feed("get key\n");
    client.await("trying again", restarts);
    start();
    client.await("key is not set", restarts);
  }
  client.feed("put key after\nget key\n");
  const Outcome outcome = client.finish();
  EXPECT_TRUE(outcome.status == 0 && outcome.out.ends_with("key = after\n")) << outcome;
}

TEST_P(KeyValue, AnswersABadRequestAndDropsABadKey) {
  using namespace kvstore;
  constexpr auto patience = support::program_deadline;
  std::pair<Request, Reply> messages;
  const dapple::Ia ia(adapter_);
  const dapple::Pz pz(ia);
  const dapple::Lmr request(pz, messages.first);
  const dapple::Lmr reply(pz, messages.second);
  const dapple::Evd evd(ia, 8, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  const dapple::Endpoint endpoint(pz, evd, evd, evd);
  endpoint.connect(ia.resolve(host_), std::stoull(qualifier_), patience);
  evd.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto status_of = [&](const Request& wrong) {
    messages.first = wrong;
    endpoint.post_recv(reply.segment(messages.second));
    endpoint.post_send(request.segment(messages.first));
    evd.expect<dapple::Completion>(patience);
    evd.expect<dapple::Completion>(patience);
    return messages.second.status;
  };
  EXPECT_EQ(status_of({.action = Action{77}}), Status::bad_request);
  EXPECT_EQ(status_of({.action = Action::get, .key_length = max_key + 1}), Status::bad_request);
  EXPECT_EQ(status_of({.action = Action::put, .value = {0, max_value + 1, 0}}),
            Status::bad_request);
  EXPECT_THROW(status_of({Action::put, 1, {'k'}, {4096, 8, 12345}}), dapple::Error);
  EXPECT_EQ(run("get k\n").out, "k is not set\n");
}

const auto adapters = testing::ValuesIn(
    in_guest() ? std::vector<std::string>{"rxe0"} : std::vector<std::string>{"tcp", "shm", "auto"});
const auto by_adapter = [](const auto& site) { return site.param; };
INSTANTIATE_TEST_SUITE_P(, Example, adapters, by_adapter);
INSTANTIATE_TEST_SUITE_P(, KeyValue, adapters, by_adapter);

}  // namespace
