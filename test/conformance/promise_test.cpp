// What a consumer can count on beyond the letter of DAT. Protection and limits have files of their
// own.
#include <array>
#include <atomic>
#include <list>
#include <random>
#include <thread>
#include <vector>

#include "test/conformance/allocations.hpp"
#include "test/conformance/fixture.hpp"
#include "test/conformance/spawn.hpp"
#include "test/support/background.hpp"
#include "test/support/threads.hpp"

namespace conformance {
namespace {

using Ordering = TwoSides;

/// Operations complete once and in order, and none succeeds after one has failed.
void expect_done_then_flushed(DAT_EVD_HANDLE evd, std::uint64_t count) {
  bool failed = false;
  for (std::uint64_t id = 0; id < count; ++id) {
    const Completion done = next_completion(evd);
    ASSERT_EQ(done.user_cookie.as_64, id);
    ASSERT_FALSE(failed && done.status != DAT_DTO_ERR_FLUSHED)
        << id << ": " << describe(done.status);
    failed = done.status != DAT_DTO_SUCCESS;
  }
  must_be_empty(evd);
}

TEST_F(Ordering, MixedRequestsCompleteInQueueOrder) {
  constexpr std::size_t count = 120;
  constexpr std::array<std::size_t, 5> sizes{1, 64, 3000, 20 * kib, 100 * kib};
  connect();
  const Buffer from = client_side.buffer(sizes.back());
  const Buffer source = server_side.buffer(sizes.back());
  std::minstd_rand random(1);
  std::vector<std::uint64_t> signalled;
  for (std::size_t id = 0; id < count; ++id) {
    const std::size_t size = sizes.at(random() % sizes.size());
    const bool suppress = random() % 3 == 0 && id != count - 1;
    const unsigned flags = suppress ? DAT_COMPLETION_SUPPRESS_FLAG : 0;
    if (!suppress) signalled.push_back(id);
    switch (random() % 3) {
      case 0:
        client.read(client_side.buffer(size), source.slice(0, size).remote(), id, flags);
        break;
      case 1:
        client.write(from.slice(0, size), server_side.buffer(size).remote(), id, flags);
        break;
      default: server.recv(server_side.buffer(size)); client.send(from.slice(0, size), id, flags);
    }
  }
  for (const std::uint64_t id : signalled)
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, id, 1);
  must_be_empty(client.request_evd);
}

TEST_F(Ordering, EachOperationCompletesOnceWhenEitherSideAborts) {
  constexpr std::uint64_t count = 40;
  constexpr std::size_t size = 200 * kib;
  const Buffer from = client_side.buffer(size);
  const Buffer into = server_side.buffer(size);
  const Buffer source = server_side.buffer(size);
  const Buffer copy = client_side.buffer(size);
  for (const bool sender_aborts : {true, false}) {
    connect();
    for (std::uint64_t id = 0; id < count; ++id) server.recv(into, id);
    for (std::uint64_t id = 0; id < count; id += 2) {
      client.send(from, id);
      client.read(copy, source.remote(), id + 1);
    }
    must(dat_ep_disconnect(sender_aborts ? client.handle : server.handle, abrupt));
    next_ending(client.connect_evd);
    next_ending(server.connect_evd);
    expect_done_then_flushed(client.request_evd, count);
    expect_done_then_flushed(server.recv_evd, count);
  }
}

TEST_F(Ordering, AFailureFlushesWhatFollowsEvenIfSuppressed) {
  connect();
  const Buffer local = client_side.buffer(8);
  const Buffer remote = server_side.buffer(8, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  local.fill(1);
  client.read(local, remote.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG);
  client.write(local, remote.remote(), 1,
               DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG);
  client.write(local, remote.remote(), 2);
  expect_access_error();
  expect_completions(client.request_evd, DAT_DTO_ERR_FLUSHED, 1, 2);
  EXPECT_TRUE(remote.is_zero());
}

class LateReceives : public TwoSides {
 protected:
  void SetUp() override {
    require(feature::sends_wait);
    connect();
  }
};

TEST_F(LateReceives, SendsWaitInOrder) {
  constexpr std::array<std::size_t, 6> sizes{8, 2 * mib, 0, 300, 70 * kib, 1};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Buffer from = client_side.buffer(sizes.at(i) + 1).slice(0, sizes.at(i));
    from.fill(i);
    client.send(from, i);
  }
  must_be_empty(server.connect_evd, glance);
  std::vector<Buffer> buffers;
  for (const std::size_t size : sizes) buffers.push_back(server_side.buffer(size + 1));
  for (const Buffer& into : buffers) server.recv(into);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    EXPECT_EQ(next_success(server.recv_evd).transfered_length, sizes.at(i));
    EXPECT_TRUE(buffers[i].slice(0, sizes.at(i)).holds(i));
  }
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, sizes.size());
}

TEST_F(LateReceives, RdmaWaitsBehindThem) {
  const Buffer from = client_side.buffer(256 * kib);
  const Buffer target = server_side.buffer(256 * kib);
  from.fill(1);
  client.send(from.slice(0, 8), 0);
  client.write(from, target.remote(), 1);
  must_be_empty(server.recv_evd, glance);
  EXPECT_TRUE(target.is_zero());
  server.recv(server_side.buffer(8));
  next_success(server.recv_evd);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  EXPECT_TRUE(target.holds(1));
}

TEST_F(LateReceives, HoldUpTheSenderInsteadOfFillingMemory) {
  constexpr std::uint64_t count = 100;
  const Buffer from = client_side.buffer(mib);
  for (std::uint64_t id = 0; id < count; ++id) client.send(from, id);
  // Each message the other way has both ends polled, so on any machine the sends get their chance.
  const Buffer note = server_side.buffer(8);
  const Buffer into = client_side.buffer(8);
  for (std::uint64_t round = 0; round < 4 * count; ++round) {
    client.recv(into);
    server.send(note);
    next_success(client.recv_evd);
    next_success(server.request_evd);
  }
  std::uint64_t accepted = 0;
  while (event_within(client.request_evd, {})) ++accepted;
  EXPECT_LT(accepted, count / 2);
  expect_state(client, DAT_EP_STATE_CONNECTED);
}

TEST_F(LateReceives, DoNotHoldUpOtherTraffic) {
  client.send(client_side.buffer(mib));
  client.recv(client_side.buffer(8));
  server.send(server_side.buffer(8));
  next_success(client.recv_evd);
  connect();
  exchange();
}

TEST_F(LateReceives, DoNotHoldUpTheAnswerToARead) {
  const Buffer source = client_side.buffer(300 * kib);
  const Buffer into = server_side.buffer(300 * kib);
  source.fill(1);
  for (const std::size_t size : {std::size_t{8}, 4 * kib, 4 * mib, 4 * mib}) {
    client.send(client_side.buffer(size));
  }
  must_be_empty(server.recv_evd, glance);
  server.read(into, source.remote());
  next_success(server.request_evd);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(LateReceives, DoNotHideADisconnect) {
  client.send(client_side.buffer(8));
  must_be_empty(server.recv_evd, glance);
  must(dat_ep_disconnect(client.handle, abrupt));
  next_ending(server.connect_evd);
}

TEST(OneSidedness, ATargetThatMakesNoCallIsWrittenAndRead) {
  constexpr std::size_t size = 3 * mib;
  Child target = spawn_client([](const Channel& test, Adapter& side, const Endpoint& endpoint) {
    const Buffer memory = side.buffer(size);
    endpoint.send(memory.slice(0, 1));
    poll_event(endpoint.request_evd);
    test.send(memory.remote());
    test.await();
    publish(side, memory);
    if (!memory.holds(1)) throw Failure("the write did not land");
  });
  Host host;
  host.endpoint.recv(host.side.buffer(1));
  host.accept_from(target);
  next_success(host.endpoint.recv_evd);
  const Buffer from = host.side.buffer(size);
  const Buffer into = host.side.buffer(size);
  const auto remote = target.channel().receive<DAT_RMR_TRIPLET>();
  from.fill(1);
  host.endpoint.write(from, remote, 0);
  host.endpoint.read(into, remote, 1);
  expect_completions(host.endpoint.request_evd, DAT_DTO_SUCCESS, 0, 2);
  EXPECT_TRUE(into.holds(1));
  target.channel().notify();
  target.join();
}

TEST(OneSidedness, ACompletedWriteIsInTheTargetsMemory) {
  static constexpr std::array<std::size_t, 3> sizes{8, 40 * kib, 2 * mib};
  static constexpr std::uint64_t rounds = 8 * sizes.size();
  Child writer = spawn_client([](const Channel& test, Adapter& side, const Endpoint& endpoint) {
    const Buffer memory = side.buffer(sizes.back());
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const auto remote = test.receive<DAT_RMR_TRIPLET>();
      const Buffer from = memory.slice(0, remote.segment_length);
      from.fill(round);
      endpoint.write(from, remote);
      next_success(endpoint.request_evd);
      test.send(from.bytes.back());
    }
    test.await();
  });
  Host host;
  require(feature::sends_wait, host.side);  // otherwise this is iWARP, and the device decides
  host.accept_from(writer);
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Buffer into = host.side.buffer(sizes.at(round % sizes.size()));
    writer.channel().send(into.remote());
    const auto last = writer.channel().receive<std::uint8_t>();
    ASSERT_EQ(std::atomic_ref(into.bytes.back()).load(), last) << "round " << round;
    const DAT_LMR_TRIPLET segment = into.local();
    must(dat_lmr_sync_rdma_write(host.side.ia(), &segment, 1));
    ASSERT_TRUE(into.holds(round));
  }
  writer.channel().notify();
  writer.join();
}

/// The receiver watches the last word, making no call, then clears it and asks for more.
void check_that_the_tail_lands_last(bool by_send) {
  static constexpr std::array<std::size_t, 6> sizes{8, 64, 1000, 16 * kib, 200 * kib, mib};
  static constexpr std::uint64_t rounds = 3 * sizes.size();
  Child sender =
      spawn_client([by_send](const Channel& test, Adapter& side, const Endpoint& endpoint) {
        const Buffer memory = side.buffer(sizes.back());
        for (std::uint64_t round = 0; round < rounds; ++round) {
          const auto remote = test.receive<DAT_RMR_TRIPLET>();
          const Buffer from = memory.slice(0, remote.segment_length);
          from.fill(round);
          by_send ? endpoint.send(from) : endpoint.write(from, remote);
          next_success(endpoint.request_evd);
        }
        test.await();
      });
  Host host;
  host.accept_from(sender);
  std::vector<std::uint64_t*> tails;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Buffer into = host.side.buffer(sizes.at(round % sizes.size()));
    tails.push_back(reinterpret_cast<std::uint64_t*>(into.bytes.last(8).data()));
    const std::atomic_ref tail(*tails.back());
    if (by_send) host.endpoint.recv(into);
    sender.channel().send(into.remote());
    const auto deadline = std::chrono::steady_clock::now() + patience();
    while (tail.load(std::memory_order_acquire) == 0) {
      ASSERT_TRUE(std::chrono::steady_clock::now() < deadline) << "nothing came in round " << round;
      std::this_thread::yield();
    }
    ASSERT_TRUE(into.holds(round)) << "the tail overtook the body of " << into.size() << " bytes";
    tail.store(0);
  }
  sender.channel().notify();
  sender.join();
  for (std::uint64_t* tail : tails) EXPECT_EQ(std::atomic_ref(*tail).load(), 0U) << "written twice";
}

TEST(OneSidedness, TheTailOfAWriteLandsLastAndOnce) { check_that_the_tail_lands_last(false); }
TEST(OneSidedness, TheTailOfASendLandsLastAndOnce) { check_that_the_tail_lands_last(true); }

/// The sender leaves the moment that its last send completes, with a message to it still unread.
void check_that_sends_survive(const std::function<void(Adapter&, const Endpoint&)>& leave) {
  static constexpr std::array<std::size_t, 4> sizes{8, 500 * kib, 100, 8};
  Child sender =
      spawn_client([&leave](const Channel& test, Adapter& side, const Endpoint& endpoint) {
        test.await();
        for (std::size_t i = 0; i < sizes.size(); ++i) {
          const Buffer from = side.buffer(sizes.at(i));
          from.fill(i);
          endpoint.send(from, i);
        }
        expect_completions(endpoint.request_evd, DAT_DTO_SUCCESS, 0, sizes.size());
        leave(side, endpoint);
      });
  Host host;
  require(feature::sends_wait, host.side);  // otherwise this is iWARP, and the device decides
  std::vector<Buffer> buffers;
  for (const std::size_t size : sizes)
    host.endpoint.recv(buffers.emplace_back(host.side.buffer(size)));
  host.accept_from(sender);
  host.endpoint.send(host.side.buffer(64 * kib));
  sender.channel().notify();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    next_success(host.endpoint.recv_evd);
    EXPECT_TRUE(buffers[i].holds(i));
  }
  next_ending(host.endpoint.connect_evd);
  sender.join();
}

TEST(CompletedSends, SurviveAnAbruptDisconnect) {
  check_that_sends_survive(
      [](Adapter&, const Endpoint& endpoint) { must(dat_ep_disconnect(endpoint.handle, abrupt)); });
}

TEST(CompletedSends, SurviveAnAbruptClose) {
  check_that_sends_survive([](Adapter& side, const Endpoint&) { must(side.close()); });
}

TEST(CompletedSends, SurviveAnExit) {
  check_that_sends_survive([](Adapter&, const Endpoint&) { std::exit(EXIT_SUCCESS); });
}

class Threads : public TwoSides {
 protected:
  static void run_together(int count, const std::function<void(int)>& work) {
    std::list<Background> threads;
    for (int i = 0; i < count; ++i)
      threads.emplace_back([&work, i] { return work(i), DAT_SUCCESS; });
    for (Background& thread : threads) thread.result();
  }
};

TEST_F(Threads, ShareAnIaFromConnectToFree) {
  constexpr int threads = 4;
  // Adapter keeps a list of its memory, which is not for threads to share.
  const Bytes memory = client_side.memory(threads * 2 * kib);
  run_together(threads, [&](int number) {
    const Bytes own = memory.subspan(static_cast<std::size_t>(number) * 2 * kib, 2 * kib);
    for (int round = 0; round < 3; ++round) {
      const Endpoint near = client_side.endpoint();
      const Endpoint far = server_side.endpoint();
      const Buffer from = client_side.register_memory(own.first(kib));
      const Buffer into = server_side.register_memory(own.last(kib));
      support::connect(near, server_side, far);
      for (std::uint64_t seed = 0; seed < 20; ++seed) {
        from.fill(seed);
        far.recv(into);
        near.send(from);
        next_success(far.recv_evd);
        poll_event(near.request_evd);
        if (!into.holds(seed)) throw Failure("a message was damaged");
      }
      must(dat_ep_disconnect(near.handle, graceful));
      next_ending(far.connect_evd);
      for (const Endpoint& endpoint : {near, far}) must(dat_ep_free(endpoint.handle));
      for (const Buffer& buffer : {from, into}) must(dat_lmr_free(buffer.lmr));
    }
  });
}

TEST_F(Threads, ShareAnEndpointAndItsEvd) {
  constexpr int threads = 4;
  constexpr std::uint64_t each = 250;
  DAT_EP_ATTR deep = modest_attributes();
  deep.max_request_dtos = threads * each;
  prepare();
  client.request_evd = client_side.evd(DAT_EVD_DTO_FLAG, threads * each);
  client = client_side.endpoint_on(client, deep);
  establish();
  const Buffer from = client_side.buffer(8);
  const DAT_RMR_TRIPLET target = server_side.buffer(8).remote();
  std::vector<std::atomic<int>> seen(threads * each);
  run_together(threads, [&](int number) {
    for (std::uint64_t i = 0; i < each; ++i) {
      client.write(from, target, static_cast<std::uint64_t>(number) * each + i);
      const Completion done = poll_event(client.request_evd).event_data.dto_completion_event_data;
      if (done.status == DAT_DTO_SUCCESS) ++seen.at(done.user_cookie.as_64);
    }
  });
  for (const std::atomic<int>& times : seen) ASSERT_EQ(times.load(), 1);
}

TEST_F(Threads, OpenAndCloseAtOnce) {
  run_together(4, [](int) {
    for (int round = 0; round < 3; ++round) {
      Adapter side(adapter_name());
      side.listen();
      must(side.close());
    }
  });
}

using Economy = TwoSides;

TEST_F(Economy, OperationsAllocateNothing) {
  const std::uint64_t at_start = allocations_so_far();
  connect();
  ASSERT_GT(allocations_so_far(), at_start) << "allocations are not being counted";
  const Buffer near = client_side.buffer(128 * kib);
  const Buffer far = server_side.buffer(128 * kib);
  const auto traffic = [&] {
    const std::uint64_t before = allocations_so_far();
    for (std::size_t i = 0; i < 30; ++i) {
      const std::size_t size = i % 10 == 0 ? near.size() : 8 + 100 * i;
      client.write(near.slice(0, size), far.remote());
      client.read(near, far.slice(0, size).remote());
      next_success(client.request_evd);
      poll_event(client.request_evd);
      server.recv(far);
      client.send(near.slice(0, size));
      next_success(server.recv_evd);
      next_success(client.request_evd);
    }
    return allocations_so_far() - before;
  };
  // Buffers may grow at first. A cost per operation shows in every batch.
  std::uint64_t fewest = traffic();
  for (int batch = 0; batch < 4 && fewest > 0; ++batch) fewest = traffic();
  EXPECT_EQ(fewest, 0U);
}

TEST(IdleAdapters, WakeNoThread) {
  // A sanitizer starts a restless thread of its own along with the first of ours.
  std::thread([] {}).join();
  const std::vector<pid_t> others = thread_ids();
  ConnectedPair pair(adapter_name());
  pair.server_side.listen();
  pair.server.recv(pair.server_side.buffer(8));
  pair.server.recv(pair.server_side.buffer(8));
  pair.client.send(pair.client_side.buffer(8));
  poll_event(pair.server.recv_evd);

  const auto switches = [&others]() -> std::optional<std::uint64_t> {
    std::uint64_t total = 0;
    for (const pid_t id : thread_ids()) {
      if (std::find(others.begin(), others.end(), id) != others.end()) continue;
      const ThreadStatus status = thread_status(id);
      if (!status.asleep) return std::nullopt;
      total += status.context_switches;
    }
    return total;
  };
  // Timers that set-up left behind may still fire. Then a whole second must pass in silence.
  eventually([&] {
    std::this_thread::sleep_for(glance);
    const auto before = switches();
    if (before) std::this_thread::sleep_for(1100ms);
    return before && switches() == before;
  });
}

}  // namespace
}  // namespace conformance
