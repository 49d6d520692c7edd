// Promises 3 and 5, between processes and under the races that could break them.
#include <dat2/dapple.h>

#include <cstdlib>
#include <cstring>
#include <set>
#include <vector>

#include "test/faults/dice.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

class Delivery : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Delivery, every_adapter(), adapter_label);

TEST_P(Delivery, CompletedSendsSurviveWhateverFollows) {
  if (is_iwarp_device()) GTEST_SKIP() << "an iWARP device decides";
  enum class Then { exit, disconnect, free_endpoint, close, count };
  constexpr Rounds rounds{.quick = 8, .quick_guest = 4, .full = 400, .full_guest = 12};
  constexpr unsigned count = 8;
  Dice dice(run_seed());
  for (unsigned round = 0; round < rounds.count(); ++round) {
    const auto then = static_cast<Then>(round % static_cast<unsigned>(Then::count));
    const unsigned size = dice.size(300000);
    Remote sender(name(), size, [&](End& end, const Channel& receiver) {
      end.memory.fill(round);
      receiver.await();
      for (unsigned sent = 0; sent < count; ++sent) end.endpoint.send(end.memory);
      for (unsigned done = 0; done < count; ++done) next_success(end.endpoint.request_evd);
      // The memory is the consumer's again.
      end.memory.fill(round + 1);
      if (then == Then::disconnect) dat_ep_disconnect(end.endpoint.handle, DAT_CLOSE_ABRUPT_FLAG);
      if (then == Then::free_endpoint) dat_ep_free(end.endpoint.handle);
      if (then == Then::close) end.adapter.close();
      std::exit(EXIT_SUCCESS);
    });

    End& receiver = sender.near;
    const Buffer inbox = receiver.adapter.buffer(std::size_t{count} * size);
    const auto slot = [&](std::size_t index) { return inbox.slice(index * size, size); };
    for (unsigned index = 0; index < count; ++index) receiver.endpoint.recv(slot(index));
    // Closing a socket with input unread resets it, and this send has no receive to go to.
    if (!in_guest() && dice.one_in(2)) receiver.endpoint.send(receiver.memory);
    sender.child.channel().notify();
    for (unsigned index = 0; index < count; ++index) {
      next_success(receiver.endpoint.recv_evd);
      ASSERT_TRUE(slot(index).holds(round)) << "round " << round;
    }
    next_ending(receiver.endpoint.connect_evd);
    sender.child.join();
  }
}

TEST_P(Delivery, NothingLandsOnceARegionIsFreed) {
  if (is_iwarp_device()) GTEST_SKIP() << "Soft-iWARP does not wait for a copy that it has begun";
  constexpr Rounds rounds{.quick = 8, .quick_guest = 2, .full = 500, .full_guest = 15};
  Dice dice(run_seed());
  for (unsigned round = 0; round < rounds.count(); ++round) {
    Remote writer(name(), dice.size(2U << 20U), [](End& end, const Channel& target) {
      end.memory.fill(1);
      for (int ahead = 0; ahead < 4; ++ahead) end.endpoint.write(end.memory, end.peer_memory);
      next_success(end.endpoint.request_evd);
      target.notify();
      do {
        end.endpoint.write(end.memory, end.peer_memory);
      } while (next_completion(end.endpoint.request_evd).status == DAT_DTO_SUCCESS);
    });
    const End& target = writer.near;
    writer.child.channel().await();
    must_be_empty(target.endpoint.connect_evd, Duration(dice.size(2000)));
    // A writer that was descheduled in the middle of a copy makes the call give up for now.
    eventually([&] { return dat_lmr_free(target.memory.lmr) == DAT_SUCCESS; });
    std::memset(target.memory.bytes.data(), 0, target.memory.size());
    next_ending(target.endpoint.connect_evd);
    writer.child.join();
    ASSERT_TRUE(target.memory.is_zero()) << "round " << round;
  }
}

TEST_P(Delivery, TakesTheTransportThatThePeersPlaceCallsFor) {
  const Remote remote(name(), 8, sit_still);
  const ConnectedPair pair(name());
  const std::string on_auto = peers_are_far() ? "tcp" : "shm";
  for (const Endpoint& endpoint : {remote.near.endpoint, pair.client, pair.server}) {
    const char* transport = nullptr;
    must(dapple_ep_transport(endpoint.handle, &transport));
    EXPECT_EQ(transport, in_guest() ? "verbs" : name() == "auto" ? on_auto : name());
  }
}

// A queue remembers the key of its last post.
TEST_P(Delivery, AKeyThatHasJustServedIsCheckedAgain) {
  ConnectedPair pair(name());
  Adapter& adapter = pair.client_side;
  const auto post = [&](auto call, DAT_EP_HANDLE endpoint, DAT_LMR_TRIPLET segment) {
    return DAT_GET_TYPE(call(endpoint, 1, &segment, cookie(0), DAT_COMPLETION_DEFAULT_FLAG));
  };
  const Buffer freed = adapter.buffer(8);
  const Buffer read_only = adapter.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  const Buffer far = pair.server_side.buffer(8);
  for (const Buffer& source : {read_only, freed}) {
    pair.server.recv(far);
    pair.client.send(source);
    next_success(pair.client.request_evd);
    next_success(pair.server.recv_evd);
    EXPECT_NE(post(dat_ep_post_send, pair.client.handle,
                   {source.local().virtual_address, 9, source.local().lmr_context}),
              DAT_SUCCESS);
    EXPECT_NE(post(dat_ep_post_recv, pair.client.handle, read_only.local()), DAT_SUCCESS);
  }
  pair.client.recv(freed);
  pair.server.send(far);
  next_success(pair.client.recv_evd);
  must(dat_lmr_free(freed.lmr));
  EXPECT_NE(post(dat_ep_post_send, pair.client.handle, freed.local()), DAT_SUCCESS);
  EXPECT_NE(post(dat_ep_post_recv, pair.client.handle, freed.local()), DAT_SUCCESS);

  const Endpoint moved = adapter.endpoint();
  const Buffer left_behind = adapter.buffer(8);
  moved.recv(left_behind);
  const DAT_EP_PARAM change{.pz_handle = adapter.new_pz()};
  must(dat_ep_modify(moved.handle, DAT_EP_FIELD_PZ_HANDLE, &change));
  EXPECT_NE(post(dat_ep_post_recv, moved.handle, left_behind.local()), DAT_SUCCESS);
}

TEST(Keys, OnTcpSayNothingAboutEachOther) {
  if (in_guest()) GTEST_SKIP() << "a device chooses its own keys";
  constexpr int count = 2048;
  const auto draw = [] {
    Adapter adapter("tcp");
    const Bytes memory = adapter.memory(64);
    std::vector<std::uint32_t> keys;
    for (int index = 0; index < count; ++index) {
      const Buffer buffer = adapter.register_memory(memory);
      keys.push_back(buffer.rmr_context);
      if (index % 2 == 0) must(dat_lmr_free(buffer.lmr));
    }
    return keys;
  };
  const auto keys = draw();

  // A counter, a slot number or a generation shows as a bit that seldom flips, or as a repeated
  // step. The margin is 8 standard deviations.
  for (unsigned bit = 0; bit < 32; ++bit) {
    int flips = 0;
    for (int index = 1; index < count; ++index)
      flips += (keys[index] ^ keys[index - 1]) >> bit & 1U;
    EXPECT_NEAR(flips, count / 2.0, 182) << "bit " << bit;
  }
  std::set<std::uint32_t> steps;
  for (int index = 1; index < count; ++index) steps.insert(keys[index] - keys[index - 1]);
  EXPECT_GT(steps.size(), count - 6U);

  // A generator seeded from anything that a fork copies would give the child the same keys.
  Child child([&](const Channel& parent) { parent.send(draw().back()); });
  const auto again = draw();
  EXPECT_NE(child.channel().receive<std::uint32_t>(), again.back());
  EXPECT_NE(again.back(), keys.back());
}

}  // namespace
}  // namespace faults
