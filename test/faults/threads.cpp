// Promise 8: every call is thread-safe, and closing an adapter wakes its waiters.
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "test/faults/census.hpp"
#include "test/faults/crew.hpp"
#include "test/faults/node.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

bool has_type(DAT_RETURN code, std::initializer_list<DAT_RETURN_TYPE> types) {
  return std::find(types.begin(), types.end(), DAT_GET_TYPE(code)) != types.end();
}

DAT_RETURN try_write(const Endpoint& endpoint, const Buffer& from, const Buffer& to,
                     std::uint64_t id) {
  DAT_LMR_TRIPLET source = from.local();
  const DAT_RMR_TRIPLET target = to.remote();
  return dat_ep_post_rdma_write(endpoint.handle, 1, &source, cookie(id), &target,
                                DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN try_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_EVENT& event) {
  DAT_COUNT more = 0;
  return dat_evd_wait(evd, timeout, 1, &event, &more);
}

class Threads : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Threads, every_adapter(), adapter_label);

TEST_P(Threads, ConnectTransferAndDisconnectOnOneAdapter) {
  constexpr Rounds visits{.quick = 20, .quick_guest = 3, .full = 3000, .full_guest = 40};
  constexpr unsigned node_count = 4;
  Adapter adapter(name());
  Dice seeds(run_seed());
  std::deque<Node> nodes;
  for (unsigned index = 0; index < node_count; ++index) nodes.emplace_back(adapter, seeds.next());

  std::atomic<unsigned> finished = 0;
  Crew crew;
  for (Node& node : nodes) {
    crew.start([&, dice = Dice(seeds.next())]() mutable {
      for (unsigned visit = 0; visit < visits.count(); ++visit) {
        const auto session =
            node.dial(nodes[dice.below(node_count)].address(), Script::short_visit(dice));
        node.run_until([&] { return session->settled(); });
        require(session->established, "a connection was refused");
      }
      ++finished;
      node.run_until([&] { return finished == node_count && node.open_sessions() == 0; });
    });
  }
  crew.join();
}

TEST_P(Threads, ShareOneEndpointUntilItIsDisconnected) {
  constexpr Rounds rounds{.quick = 6, .quick_guest = 1, .full = 500, .full_guest = 10};
  constexpr unsigned poster_count = 2;
  constexpr unsigned posts_each = 300;
  constexpr unsigned total = poster_count * posts_each;
  Dice dice(run_seed());
  for (unsigned round = 0; round < rounds.count(); ++round) {
    ConnectedPair pair(name());
    const Buffer from = pair.client_side.buffer(dice.size(32768));
    const Buffer to = pair.server_side.buffer(from.size());
    std::vector<std::atomic<unsigned>> completions(total);
    std::atomic<unsigned> completed = 0;
    const auto take = [&](DAT_RETURN code, const DAT_EVENT& event) {
      // While one thread waits, the others are refused.
      if (has_type(code, {DAT_QUEUE_EMPTY, DAT_TIMEOUT_EXPIRED, DAT_INVALID_STATE})) return false;
      must(code);
      ++completions.at(event.event_data.dto_completion_event_data.user_cookie.as_64);
      ++completed;
      return true;
    };

    Crew crew;
    for (unsigned poster = 0; poster < poster_count; ++poster) {
      crew.start([&, poster] {
        for (unsigned id = poster; id < total; id += poster_count) {
          DAT_RETURN code = DAT_SUCCESS;
          eventually([&] {
            code = try_write(pair.client, from, to, id);
            return DAT_GET_TYPE(code) != DAT_INSUFFICIENT_RESOURCES;
          });
          must(code);
        }
      });
    }
    for (const bool waits : {false, false, true}) {
      crew.start([&, waits] {
        DAT_EVD_HANDLE evd = pair.client.request_evd;
        eventually([&] {
          DAT_EVENT event{};
          while (take(waits ? try_wait(evd, 100, event) : dat_evd_dequeue(evd, &event), event)) {
          }
          return completed >= total;
        });
      });
    }
    const unsigned cut = dice.below(total);
    eventually([&] { return completed >= cut; });
    const Endpoint& quitter = dice.one_in(2) ? pair.client : pair.server;
    must(dat_ep_disconnect(quitter.handle, DAT_CLOSE_ABRUPT_FLAG));
    crew.join();

    ASSERT_TRUE(std::all_of(completions.begin(), completions.end(),
                            [](const auto& count) { return count == 1; }));
    next_ending(pair.client.connect_evd);
    must_be_empty(pair.client.connect_evd);
    must_be_empty(pair.client.request_evd);
  }
}

TEST_P(Threads, CloseStrikesEveryKindOfCall) {
  constexpr Rounds rounds{.quick = 15, .quick_guest = 2, .full = 2000, .full_guest = 25};
  Dice dice(run_seed());
  { const ConnectedPair warm_up(name()); }
  std::thread([] {}).join();  // A sanitizer starts a thread of its own along with the first.
  const Census before;
  for (unsigned round = 0; round < rounds.count(); ++round) {
    ConnectedPair pair(name());
    Adapter& side = pair.client_side;
    DAT_IA_HANDLE ia = side.ia();
    const Buffer from = side.buffer(20000);
    const Buffer to = pair.server_side.buffer(from.size());
    const Endpoint caller = side.endpoint();
    Listener listener = side.listen();
    std::atomic<unsigned> calls = 0;

    Crew crew;
    const auto until_closed = [&](std::function<DAT_RETURN()> call) {
      crew.start([&calls, call = std::move(call)] {
        for (;; ++calls) {
          const DAT_RETURN code = call();
          if (has_type(code, {DAT_INVALID_HANDLE, DAT_ABORT})) return;
          if (!has_type(code, {DAT_QUEUE_EMPTY, DAT_TIMEOUT_EXPIRED, DAT_INSUFFICIENT_RESOURCES})) {
            must(code);
          }
          std::this_thread::yield();
        }
      });
    };
    until_closed([&] { return try_write(pair.client, from, to, 0); });
    until_closed([&, event = DAT_EVENT{}]() mutable {
      return dat_evd_dequeue(pair.client.request_evd, &event);
    });
    until_closed([&, event = DAT_EVENT{}]() mutable {
      return try_wait(pair.client.recv_evd, DAT_TIMEOUT_INFINITE, event);
    });
    until_closed([&, zone = DAT_PZ_HANDLE{}]() mutable {
      const DAT_RETURN code = dat_pz_create(ia, &zone);
      return code != DAT_SUCCESS ? code : dat_pz_free(zone);
    });
    until_closed([&, event = DAT_EVENT{}]() mutable {
      DAT_RETURN code = dat_ep_connect(caller.handle, listener.address.pointer(),
                                       listener.address.qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr,
                                       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
      if (code == DAT_SUCCESS) code = try_wait(caller.connect_evd, DAT_TIMEOUT_INFINITE, event);
      return code != DAT_SUCCESS ? code : dat_ep_reset(caller.handle);
    });
    until_closed([&, event = DAT_EVENT{}]() mutable {
      const DAT_RETURN code = try_wait(listener.evd, DAT_TIMEOUT_INFINITE, event);
      if (code != DAT_SUCCESS) return code;
      return dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, nullptr);
    });

    const unsigned cut = dice.size(600);
    eventually([&] { return calls >= cut; });
    auto rival = std::async(std::launch::async, dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
    const DAT_RETURN own = side.close();
    const DAT_RETURN other = rival.get();
    crew.join();
    ASSERT_TRUE(own == DAT_SUCCESS || other == DAT_SUCCESS);
    ASSERT_EQ(DAT_GET_TYPE(own | other), DAT_INVALID_HANDLE) << "both closes succeeded";
    next_ending(pair.server.connect_evd);
  }
  before.must_be_unchanged();
}

TEST_P(Threads, CloseWakesWaiters) {
  Adapter adapter(name());
  Crew crew;
  for (auto* evd : {adapter.evd(DAT_EVD_DTO_FLAG), adapter.evd(DAT_EVD_CR_FLAG),
                    adapter.evd(DAT_EVD_SOFTWARE_FLAG), adapter.async_evd()}) {
    crew.start([evd] {
      DAT_EVENT event{};
      const DAT_RETURN code = try_wait(evd, timeout_of(patience()), event);
      require(DAT_GET_TYPE(code) == DAT_ABORT, "a waiter got " + describe(code));
    });
    await_waiter(evd);
  }
  EXPECT_EQ(adapter.close(), DAT_SUCCESS);
  crew.join();
}

TEST_P(Threads, CancelledWaiterLeavesTheAdapterUsable) {
  if (thread_sanitizer) GTEST_SKIP() << "TSan sees no atomics of a thread cancelled while asleep";
  ConnectedPair pair(name());
  const Buffer from = pair.client_side.buffer(64);
  const Buffer into = pair.server_side.buffer(64);
  const auto wait_for_ever = [](void* evd) -> void* {
    DAT_EVENT event{};
    try_wait(evd, DAT_TIMEOUT_INFINITE, event);
    return nullptr;
  };
  // The first sleeper drives the transport and the second does not, so both kinds are cancelled.
  const std::array evds{pair.server.recv_evd, pair.server.connect_evd};
  std::array<pthread_t, evds.size()> waiters{};
  for (std::size_t index = 0; index < evds.size(); ++index) {
    ASSERT_EQ(pthread_create(&waiters[index], nullptr, wait_for_ever, evds[index]), 0);
    await_waiter(evds[index]);
  }
  for (const pthread_t waiter : waiters) {
    void* result = nullptr;
    ASSERT_EQ(pthread_cancel(waiter), 0);
    ASSERT_EQ(pthread_join(waiter, &result), 0);
    EXPECT_EQ(result, PTHREAD_CANCELED);
  }

  // The read is served with no call by the target, so progress has been handed back.
  pair.client.read(from, into.remote());
  next_success(pair.client.request_evd);
  pair.server.recv(into);
  pair.client.send(from);
  next_success(pair.server.recv_evd);
  EXPECT_EQ(pair.server_side.close(), DAT_SUCCESS);
}

TEST_P(Threads, AsynchronousCancellationOfALoopOfWaitsLeavesTheAdapterUsable) {
  if (thread_sanitizer || address_sanitizer) GTEST_SKIP() << "instrumented code cannot be unwound";
  constexpr Rounds rounds{.quick = 200, .quick_guest = 20, .full = 5000, .full_guest = 200};
  ConnectedPair pair(name());
  const Buffer from = pair.client_side.buffer(64);
  const Buffer into = pair.server_side.buffer(64);
  struct Loop {
    DAT_EVD_HANDLE evd;
    DAT_TIMEOUT timeout;
  };
  const auto wait_in_a_loop = [](void* argument) -> void* {
    const Loop loop = *static_cast<Loop*>(argument);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    DAT_EVENT event;
    DAT_COUNT more = 0;
    for (;;) dat_evd_wait(loop.evd, loop.timeout, 1, &event, &more);
  };
  for (unsigned round = 0; round < rounds.count(); ++round) {
    // Short time-outs keep the thread going in and out of the call, where any instruction is hit.
    constexpr std::array<DAT_TIMEOUT, 3> timeouts{0, 10, DAT_TIMEOUT_INFINITE};
    Loop loop{pair.server.connect_evd, timeouts[round % timeouts.size()]};
    pthread_t thread{};
    ASSERT_EQ(pthread_create(&thread, nullptr, wait_in_a_loop, &loop), 0);
    for (unsigned sent = 0; sent <= round % 20; ++sent) {
      pair.server.recv(into);
      pair.client.send(from);
      next_success(pair.server.recv_evd);
      next_success(pair.client.request_evd);
    }
    void* result = nullptr;
    ASSERT_EQ(pthread_cancel(thread), 0);
    ASSERT_EQ(pthread_join(thread, &result), 0);
    ASSERT_EQ(result, PTHREAD_CANCELED);
  }
  EXPECT_EQ(pair.server_side.close(), DAT_SUCCESS);
}

TEST_P(Threads, PendingCancellationWaitsUntilACallIsOver) {
  // Unwinding from a system call made under the adapter's lock would leave it half changed.
  struct Job {
    std::string adapter;
    bool finished = false;
  } job{name()};
  const auto work_while_cancelled = [](void* argument) -> void* {
    auto& own = *static_cast<Job*>(argument);
    pthread_cancel(pthread_self());
    {
      Adapter adapter(own.adapter);
      const Endpoint endpoint = adapter.endpoint();
      const Listener listener = adapter.listen();
      endpoint.recv(adapter.buffer(64));
      start_connect(endpoint, listener.address);
      DAT_EVENT event{};
      dat_evd_dequeue(listener.evd, &event);
      must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_ABRUPT_FLAG));
    }
    own.finished = true;
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  ASSERT_EQ(pthread_create(&thread, nullptr, work_while_cancelled, &job), 0);
  ASSERT_EQ(pthread_join(thread, &result), 0);
  EXPECT_TRUE(job.finished);
  EXPECT_EQ(result, PTHREAD_CANCELED);
}

TEST_P(Threads, PendingCancellationWaitsUntilATransferIsPosted) {
  // The driver of a software device rings its doorbell with write, a cancellation point.
  ConnectedPair pair(name());
  const Buffer from = pair.client_side.buffer(64);
  const Buffer into = pair.server_side.buffer(64);
  bool finished = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    pair.server.recv(into);
    pair.client.send(from);
    pair.client.write(from, into.remote());
    finished = true;
    pthread_testcancel();
  }).join();
  ASSERT_TRUE(finished);
  next_success(pair.client.request_evd);
  next_success(pair.client.request_evd);
  next_success(pair.server.recv_evd);
}

}  // namespace
}  // namespace faults
