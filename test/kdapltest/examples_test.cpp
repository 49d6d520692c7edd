// The programs of doc/examples.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstring>
#include <deque>

#include "doc/examples/blockstore/protocol.hpp"
#include "kdapltest/endpoint.hpp"
#include "test/kdapltest/site.hpp"

namespace testing_kdapl {
namespace {

constexpr std::string_view pingpong = "doc/examples/pingpong";
constexpr std::string_view client_program = "doc/examples/blockstore-client";
constexpr size_t mebibyte = 1 << 20;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

/// Stamped throughout with its seed and position, so that data in the wrong place shows.
std::string data_for(uint32_t seed, uint32_t size) {
  constexpr uint32_t stride = 509;
  std::string data(size, static_cast<char>(seed + 1));
  for (uint32_t at = 0; at + sizeof(uint64_t) <= size; at += stride) {
    const uint64_t stamp = uint64_t{seed} << 32 | at;
    std::memcpy(data.data() + at, &stamp, sizeof stamp);
  }
  return data;
}

class PingPong : public testing::TestWithParam<Site> {};

TEST_P(PingPong, Runs) {
  Process server(pingpong, GetParam().adapter + " 0");
  const Outcome client = run(pingpong, fmt::format("{} {} {}", GetParam().adapter,
                                                   server.await_qualifier(), GetParam().address));
  EXPECT_TRUE(client.status == 0 && contains(client.out, "1000 round trips")) << client;
  const Outcome served = server.finish();
  EXPECT_EQ(served.status, 0) << served;
}

TEST_P(PingPong, SaysWhatWentWrong) {
  Process server(pingpong, GetParam().adapter + " 0");
  const Outcome second =
      run(pingpong, fmt::format("{} {}", GetParam().adapter, server.await_qualifier()));
  EXPECT_TRUE(second.status == 1 && contains(second.err, "pingpong: dat_psp_create: ")) << second;
  const Outcome unknown = run(pingpong, "nonesuch 0");
  EXPECT_TRUE(unknown.status == 1 && contains(unknown.err, "nonesuch")) << unknown;
  EXPECT_TRUE(contains(run(pingpong, "tcp seven").err, "usage"));
}

INSTANTIATE_TEST_SUITE_P(, PingPong, testing::ValuesIn(sites()), testing::PrintToStringParamName());

class BlockStore : public testing::TestWithParam<Site> {
 protected:
  void start(size_t size, std::string_view program = "doc/examples/blockstore-target") {
    store_.resize(size);
    // The library would report each client that these tests kill.
    target_.emplace(program, fmt::format("{} 0 {}", GetParam().adapter, store_.path()),
                    Launch{.environment = {"DAT_DBG_TYPE=0"}});
    qualifier_ = target_->await_qualifier();
  }

  void TearDown() override {
    if (!target_) return;
    target_->signal(SIGINT);
    const Outcome outcome = target_->finish();
    EXPECT_TRUE(outcome.status == 0 && outcome.err.empty()) << outcome;
  }

  [[nodiscard]] std::string client(std::string_view action) const {
    return fmt::format("{} {} {} {}", GetParam().adapter, qualifier_, GetParam().address, action);
  }
  [[nodiscard]] Outcome put(uint64_t offset, std::string_view data) const {
    return run(client_program, client(fmt::format("put {}", offset)),
               {.input = TemporaryFile(data).path()});
  }
  [[nodiscard]] Outcome get(uint64_t offset, uint64_t length) const {
    return run(client_program, client(fmt::format("get {} {}", offset, length)));
  }

  TemporaryFile store_;
  std::optional<Process> target_;
  std::string qualifier_;
};

TEST_P(BlockStore, RoundTripsALargeFile) {
  const uint32_t blocks = in_guest() || sanitized ? 4 : 256;
  start(blocks * mebibyte);
  Process writer(client_program, client("put 0"));
  for (uint32_t block = 0; block < blocks; ++block) writer.feed(data_for(block, mebibyte));
  ASSERT_EQ(writer.finish().status, 0);

  Process reader(client_program, client(fmt::format("get 0 {}", blocks * mebibyte)));
  for (uint32_t block = 0; block < blocks; ++block) {
    const std::string expected = data_for(block, mebibyte);
    ASSERT_TRUE(store_.read(block * mebibyte, mebibyte) == expected) << block;
    ASSERT_TRUE(reader.take_output(mebibyte) == expected) << block;
  }
  const Outcome rest = reader.finish();
  EXPECT_TRUE(rest.status == 0 && rest.out.empty());
}

TEST_P(BlockStore, RefusesARangeOutsideTheFile) {
  start(1000);
  for (const Outcome& outcome :
       {put(999, "ab"), put(INT64_MAX, "a"), get(1000, 1), get(0, 1001), get(UINT64_MAX, 2)}) {
    EXPECT_TRUE(outcome.status == 1 && contains(outcome.err, "outside the store") &&
                outcome.out.empty())
        << outcome;
  }
  EXPECT_EQ(put(998, "ab").status, 0);
  EXPECT_EQ(store_.read(0, 2000), std::string(998, '\0') + "ab");
  EXPECT_EQ(get(999, 1).out, "b");
}

TEST_P(BlockStore, ServesSeveralClientsAtOnce) {
  constexpr size_t share = mebibyte + 17;
  start(4 * share);
  std::string whole;
  std::deque<TemporaryFile> inputs;
  std::deque<Process> clients;
  for (uint32_t index = 0; index < 4; ++index) {
    whole += inputs.emplace_back(data_for(index, share)).read(0, share);
  }
  for (size_t index = 0; index < 4; ++index) {
    clients.emplace_back(client_program, client(fmt::format("put {}", index * share)),
                         Launch{.input = inputs[index].path()});
  }
  for (Process& each : clients) EXPECT_EQ(each.finish().status, 0);
  EXPECT_TRUE(get(0, whole.size()).out == whole);
}

// On the host, more of them than the target has room for, should any be left behind.
TEST_P(BlockStore, SurvivesKilledClients) {
  start(16 * mebibyte);
  const std::string burst = data_for(2, 5 * blockstore::max_transfer);
  for (int count = in_guest() ? 2 : 20; count > 0; --count) {
    // Once this much has been taken from it, the client has commands in flight.
    const Process doomed(client_program, client("put 0"));
    doomed.feed(burst);
  }
  ASSERT_EQ(put(8 * mebibyte, "alive").status, 0);
  EXPECT_EQ(get(8 * mebibyte, 5).out, "alive");
}

TEST_P(BlockStore, AcknowledgesAFlushOnlyOnceTheDiskHas) {
  start(100, "test/kdapltest/blockstore-target-gated");
  Process writer(client_program, client("put 0"), {.input = TemporaryFile("safe").path()});
  target_->await("syncing");
  // The disk is busy, and the upcalls are not.
  EXPECT_EQ(get(0, 4).out, "safe");
  target_->feed("n");
  const Outcome failed = writer.finish();
  EXPECT_TRUE(failed.status == 1 && contains(failed.err, "disk failed")) << failed;
  target_->feed("y");
  EXPECT_EQ(put(0, "more").status, 1) << "a later flush must not hide the loss";
}

TEST_P(BlockStore, AnswersABadCommandAndDropsABadKey) {
  using namespace blockstore;
  start(mebibyte);
  const kdapltest::WaitLimits patient{{}, deadline};
  const kdapltest::Adapter adapter(GetParam().adapter);
  kdapltest::Events events(adapter, 16);
  kdapltest::Buffer message(adapter, sizeof(Command));
  kdapltest::Buffer answer(adapter, sizeof(Reply));
  kdapltest::Endpoint endpoint(adapter, events, {});
  endpoint.connect({adapter.resolve(GetParam().address), std::stoul(qualifier_)}, deadline);
  events.drive("the target", patient, [&] { return endpoint.established(); });

  uint64_t replies = 0;
  const auto status_of = [&](const Command& command) {
    message.assign(std::as_bytes(std::span(&command, 1)));
    endpoint.post_receive(answer);
    endpoint.post_send(message);
    ++replies;
    events.drive("a reply", patient,
                 [&] { return endpoint.has_received(replies) && endpoint.idle(); });
    Reply reply{};
    std::memcpy(&reply, answer.bytes().data(), sizeof reply);
    return reply.status;
  };
  EXPECT_EQ(status_of({.action = Action{77}}), Status::bad_command);
  EXPECT_EQ(status_of({.action = Action::read, .length = max_transfer + 1}), Status::bad_command);
  EXPECT_EQ(status_of({.action = Action::write, .offset = UINT64_MAX, .length = 2}),
            Status::out_of_range);
  EXPECT_THROW(status_of({.action = Action::write, .length = 8, .key = 12345}), kdapltest::Failure);
  EXPECT_EQ(get(0, 8).out, std::string(8, '\0'));
}

INSTANTIATE_TEST_SUITE_P(, BlockStore, testing::ValuesIn(sites()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace testing_kdapl
