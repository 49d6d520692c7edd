// The kdapltest server among clients that die, misbehave or crowd in.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <thread>

#include "kdapltest/control.hpp"
#include "kdapltest/resources.hpp"
#include "kdapltest/transaction.hpp"
#include "test/kdapltest/site.hpp"

namespace testing_kdapl {
namespace {

using namespace kdapltest;
using namespace std::chrono_literals;

const WaitLimits patient{{}, deadline};
const Transaction ping_pong{.iterations = 2, .operations = {{Side::client}, {Side::server}}};

/// A client that the test steers message by message.
struct ManualClient {
  ManualClient(const Adapter& adapter, const TestServer& server)
      : destination{adapter.resolve(server.site.address), std::stoul(server.qualifier)},
        control(adapter, Side::client, patient) {
    control.connect(destination);
  }

  wire::Reply reply() { return wire::decode_reply(control.receive("the reply")); }

  /// If the server agrees, `destination` becomes that of the test's first connection.
  wire::Reply ask(const wire::Request& request) {
    control.send(wire::encode_hello(request));
    control.send(wire::encode_command(request));
    wire::Reply answer = reply();
    destination.qualifier = answer.first_qualifier;
    return answer;
  }

  Destination destination;
  Control control;
};

class Server : public testing::TestWithParam<Site> {
 protected:
  /// Also proves that no session is stuck, since quitting waits for them all.
  static Outcome expect_still_serving(TestServer& server) {
    const Outcome client = server.run_client("-T T -i 3 -V client RW");
    EXPECT_EQ(client.status, 0) << client;
    Outcome served = server.quit();
    EXPECT_EQ(served.status, 0) << served;
    return served;
  }

  const Adapter adapter_{GetParam().adapter};
};

TEST_P(Server, RefusesMalformedCommandsWithAReason) {
  TestServer server(GetParam());
  wire::Message noise;
  noise.fill(std::byte{0x1b});
  {
    ManualClient client(adapter_, server);
    client.control.send(noise);
    EXPECT_TRUE(contains(client.reply().refusal, "protocol version 454761243, not 6"));
  }
  {
    ManualClient client(adapter_, server);
    client.control.send(wire::encode_hello({ping_pong}));
    client.control.send(
        wire::encode_command({Transaction{.operations = {{Side::client, Transfer{9}}}}}));
    EXPECT_TRUE(contains(client.reply().refusal, "unknown operation type 9"));
  }
  const Outcome served = expect_still_serving(server);
  EXPECT_EQ(count_of(served.err, "\n"), 2U) << served;
  EXPECT_TRUE(contains(served.err, "unknown operation type 9"));
}

TEST_P(Server, SurvivesMessagesOfTheWrongSize) {
  TestServer server(GetParam());
  for (const uint32_t size : {0, 16, 8193}) {
    Events events(adapter_, 16);
    Buffer message(adapter_, size);
    Buffer reply(adapter_, wire::message_size);
    Endpoint endpoint(adapter_, events, {});
    endpoint.post_receive(reply);
    endpoint.connect({adapter_.resolve(GetParam().address), std::stoul(server.qualifier)},
                     deadline);
    events.drive("the server", patient, [&] { return endpoint.established(); });
    endpoint.post_send(message);
    events.drive("the server to close", patient, [&] { return endpoint.ended(); });
  }
  const Outcome served = expect_still_serving(server);
  EXPECT_TRUE(contains(served.err, "sent 16 bytes where the protocol has 8192")) << served;
  EXPECT_EQ(count_of(served.err, "\n"), 3U) << served;
}

TEST_P(Server, RefusesAbsurdSizesNamingTheLimit) {
  TestServer server(GetParam(), "--max-memory 8M");
  const auto refusal = [&](Plan plan) {
    return ManualClient(adapter_, server).ask({std::move(plan)}).refusal;
  };
  Transaction crowd = ping_pong;
  crowd.threads = crowd.endpoints_per_thread = 65536;
  EXPECT_TRUE(contains(refusal(crowd), "threads must be from 1 to 256"));
  EXPECT_TRUE(contains(
      refusal(Performance{.operation = {Side::client, Transfer::rdma_read, 0x80000000, 2}}),
      "the limit for one operation is 1 GiB"));
  const Outcome greedy = server.run_client("-T P RW 9M");
  EXPECT_TRUE(greedy.status == 1 && contains(greedy.err, "the server refused: ") &&
              contains(greedy.err, "the server's limit is 8388608"))
      << greedy;
  expect_still_serving(server);
}

TEST_P(Server, NoticesAClientThatLeavesAtAnyStage) {
  TestServer server(GetParam(), "--timeout 3600");
  Transaction test = ping_pong;
  test.endpoints_per_thread = 2;
  constexpr size_t stages = 5;
  for (size_t stage = 0; stage < stages; ++stage) {
    {
      ManualClient client(adapter_, server);
      if (stage == 1) client.control.send(wire::encode_hello({test}));
      if (stage >= 2) client.ask({test});
      // First one of the two connections, and then both.
      if (stage >= 3)
        TransactionWorker(GetParam().adapter, Side::client, stage == 3 ? ping_pong : test)
            .connect(client.destination, "", patient);
    }
    server.await("kdapltest: client ", stage + 1);
  }
  EXPECT_EQ(count_of(expect_still_serving(server).err, "\n"), stages);
}

TEST_P(Server, DropsASilentClient) {
  // The time-out covers accepting too, so a slow machine needs a longer one.
  for (int seconds = 1; seconds < deadline.count(); seconds *= 2) {
    TestServer server(GetParam(), fmt::format("--timeout {}", seconds));
    Events events(adapter_, 16);
    Endpoint silent(adapter_, events, {});
    silent.connect({adapter_.resolve(GetParam().address), std::stoul(server.qualifier)}, deadline);
    const std::string log = server.await("kdapltest: client 1");
    if (contains(log, "waiting for the connection")) continue;
    EXPECT_TRUE(contains(log, "waiting for the client's hello: DAT_TIMEOUT_EXPIRED")) << log;
    return;
  }
  FAIL() << "the server never accepted";
}

TEST_P(Server, FindsWrongData) {
  TestServer server(GetParam());
  for (const Operation& operation :
       {Operation{Side::client, Transfer::rdma_write}, Operation{Side::client, Transfer::send},
        Operation{Side::server, Transfer::rdma_read}}) {
    const Transaction validated{.iterations = 1, .validate = true, .operations = {operation}};
    // The same steps, but this side never fills its buffers.
    TransactionWorker worker(GetParam().adapter, Side::client,
                             {.iterations = 1, .operations = validated.steps()});
    ManualClient client(adapter_, server);
    client.ask({validated});
    worker.connect(client.destination, "", patient);
    EXPECT_THROW(worker.run(std::endian::native, patient), Failure);
    server.await(fmt::format("data mismatch in \"{}\", iteration 1, endpoint 1: byte 0 is 0, not 1",
                             describe(operation)));
  }
  expect_still_serving(server);
}

TEST_P(Server, WritesToAClientOfTheOtherByteOrder) {
  constexpr std::endian other =
      std::endian::native == std::endian::little ? std::endian::big : std::endian::little;
  TestServer server(GetParam());
  const Operation write{Side::server, Transfer::rdma_write, 64};
  ManualClient client(adapter_, server);
  ASSERT_EQ(client
                .ask({.plan = Transaction{.iterations = 1, .validate = true, .operations = {write}},
                      .byte_order = other})
                .refusal,
            "");

  Events events(adapter_, 32);
  Buffer target(adapter_, write, Side::client);
  Buffer keys_out(adapter_, wire::key_table_size);
  Buffer keys_in(adapter_, wire::key_table_size);
  Buffer barrier(adapter_, wire::barrier_size);
  Buffer after_write(adapter_, 4096);
  Endpoint endpoint(adapter_, events, {.receives = 3, .requests = 2});
  for (Buffer* each : {&keys_in, &barrier, &after_write}) endpoint.post_receive(*each);
  endpoint.connect(client.destination, deadline);
  events.drive("the server", patient, [&] { return endpoint.established(); });
  wire::encode_key(target.key(), other, keys_out.bytes());
  endpoint.post_send(keys_out);
  events.drive("the barrier", patient, [&] { return endpoint.has_received(2); });
  endpoint.post_send(barrier);
  events.drive("the write", patient, [&] { return endpoint.has_received(3); });
  EXPECT_EQ(std::count(target.bytes().begin(), target.bytes().end(), std::byte{1}), 64);
}

TEST_P(Server, StepsOverQualifiersThatAreTaken) {
  const Events events(adapter_, 4);
  std::optional<TestServer> server;
  DAT_CONN_QUAL taken = 0;
  // Another program's hold on it might end at any moment.
  Handle occupant;
  while (!occupant) {
    taken = std::stoul(server.emplace(GetParam()).qualifier) + 2;
    try {
      occupant = listen_publicly(adapter_, events.evd(), taken);
    } catch (const Failure& failure) {
      ASSERT_TRUE(failure.is(DAT_CONN_QUAL_IN_USE)) << failure.what();
    }
  }
  Transaction test = ping_pong;
  test.endpoints_per_thread = 2;
  test.reserved_service_points = true;
  ManualClient client(adapter_, *server);
  const wire::Reply reply = client.ask({test});
  ASSERT_EQ(reply.refusal, "");
  EXPECT_TRUE(reply.first_qualifier > taken || reply.first_qualifier + 1 < taken);
  TransactionWorker worker(GetParam().adapter, Side::client, test);
  worker.connect(client.destination, "", patient);
  worker.run(std::endian::native, patient);
}

TEST_P(Server, QuittingWaitsForARunningTest) {
  TestServer server(GetParam());
  {
    ManualClient client(adapter_, server);
    client.ask({ping_pong});
    ASSERT_EQ(server.run_client("-T Q").status, 0);
    TransactionWorker worker(GetParam().adapter, Side::client, ping_pong);
    worker.connect(client.destination, "", patient);
    worker.run(std::endian::native, patient);
    client.control.close();
  }
  const Outcome served = server.finish();
  EXPECT_TRUE(served.status == 0 && contains(served.out, "transaction test finished")) << served;
}

TEST_P(Server, OutlivesAClientKilledInMidTransfer) {
  TestServer server(GetParam());
  for (const char* test : {"-T T -t 2 -w 2 -V client RW 64K server RR 64K", "-T P RR 64K"}) {
    Process victim(kdapltest_program, server.client_of(fmt::format("-d -i 4000000000 {}", test)));
    victim.await("is connected");
    EXPECT_EQ(server.run_client("-T T -i 3 -V client RW").status, 0);
  }
  EXPECT_EQ(count_of(expect_still_serving(server).err, "kdapltest: client "), 2U);
}

INSTANTIATE_TEST_SUITE_P(, Server, testing::ValuesIn(sites()), testing::PrintToStringParamName());

class Crowd : public Server {};

TEST_P(Crowd, SixtyFourClientsAtOnceWithSomeKilledInSetUp) {
  TestServer server(GetParam(), "--timeout 3600");
  ASSERT_EQ(server.run_client("-T T -i 1 -V client RW").status, 0);
  server.await("test finished");
  const size_t descriptors = server.open_descriptors();

  // While the server is stopped they pile up, so that they do arrive at once.
  server.signal(SIGSTOP);
  std::deque<Process> clients;
  while (clients.size() < 64) {
    const bool doomed = clients.size() % 4 == 0;
    clients.emplace_back(kdapltest_program,
                         server.client_of(fmt::format("-T T -d -w 2 -V client RW -i {}",
                                                      doomed ? "4000000000" : "5")));
  }
  for (Process& client : clients) client.await("connecting to");
  server.signal(SIGCONT);
  constexpr std::array moments{"connecting to", "qualifiers start at", "is connected"};
  for (size_t index = 0; index < clients.size(); index += 4) {
    clients[index].await(moments[index / 4 * moments.size() / 16]);
    clients[index].signal(SIGKILL);
  }
  for (size_t index = 0; index < clients.size(); ++index) {
    const Outcome outcome = clients[index].finish();
    EXPECT_EQ(outcome.status, index % 4 == 0 ? -SIGKILL : 0) << outcome;
  }

  server.await("test finished", 49);
  eventually([&] { return server.open_descriptors() <= descriptors; });
  expect_still_serving(server);
}

TEST_P(Crowd, OneClientTooManyIsToldTheLimit) {
  TestServer server(GetParam(), "--timeout 3600");
  std::deque<ManualClient> idlers;
  while (idlers.size() < 128) idlers.emplace_back(adapter_, server);
  const Outcome refused = server.run_client("-T P RW");
  EXPECT_TRUE(refused.status == 1 && contains(refused.err, "at most 128 clients at once"))
      << refused;
  idlers.clear();
  server.await("kdapltest: client ", 129);
  expect_still_serving(server);
}

INSTANTIATE_TEST_SUITE_P(, Crowd, testing::ValuesIn(sites()), testing::PrintToStringParamName());

TEST(Budget, IsSharedAndGivenBack) {
  Budget budget({4, 10, 1000});
  std::optional<Budget::Reservation> first(std::in_place, budget, Demand{3, 1, 1}, 0ms);
  EXPECT_THROW(Budget::Reservation(budget, {2, 1, 1}, 0ms), BadInput);
  EXPECT_THROW(Budget::Reservation(budget, {1, 10, 1}, 0ms), BadInput);
  EXPECT_THROW(Budget::Reservation(budget, {1, 1, 1001}, 1h), BadInput);
  EXPECT_NO_THROW(Budget::Reservation(budget, {1, 9, 999}, 0ms));
  const std::jthread leaver([&first] { first.reset(); });
  EXPECT_NO_THROW(Budget::Reservation(budget, {4, 10, 1000}, deadline));
}

TEST(Qualifiers, FollowTheServersOwnAndStayPorts) {
  Qualifiers qualifiers(62000);
  EXPECT_EQ(qualifiers.take(2000), 62001U);
  EXPECT_EQ(qualifiers.take(1535), 64001U);
  EXPECT_EQ(qualifiers.take(1), 61000U);
}

TEST(Qualifiers, TheLargestTestAlwaysFitsBesideTheServersOwn) {
  for (const uint32_t control : {1U, 60999U, 61000U, 62000U, 63047U, 63488U, 65535U, 70000U}) {
    Qualifiers qualifiers(control);
    for (int test = 0; test < 40; ++test) {
      const uint32_t first = qualifiers.take(max_endpoints);
      EXPECT_LE(first + max_endpoints, 65536U);
      EXPECT_TRUE(control < first || control >= first + max_endpoints) << control << " " << first;
    }
  }
}

}  // namespace
}  // namespace testing_kdapl
