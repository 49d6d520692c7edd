// The rules of kDAPL upcalls.
#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <numeric>
#include <random>

#include "test/kdapltest/kdapl_fixture.hpp"

namespace testing_kdapl {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<uint64_t>;

DAT_RETURN set_policy(DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy,
                      DAT_UPCALL_FLAG flag = DAT_UPCALL_INVOC_ANY) {
  return dat_evd_modify_upcall(evd, policy, DAT_UPCALL_SAME, flag);
}

/// An upcall that is torn down before what it captured goes out of scope, if declared after it.
class Hook {
 public:
  using Body = std::function<void(const DAT_EVENT*, bool more)>;

  Hook(DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy, Body body,
       DAT_UPCALL_FLAG flag = DAT_UPCALL_INVOC_ANY)
      : evd_(evd), body_(std::move(body)) {
    const DAT_UPCALL_OBJECT object{this,
                                   [](DAT_PVOID self, const DAT_EVENT* event, DAT_BOOLEAN more) {
                                     static_cast<Hook*>(self)->body_(event, more == DAT_TRUE);
                                   }};
    require(dat_evd_modify_upcall(evd, policy, &object, flag), "dat_evd_modify_upcall");
  }
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  ~Hook() { set_policy(evd_, DAT_UPCALL_TEARDOWN); }

 private:
  DAT_EVD_HANDLE evd_;
  Body body_;
};

void post_number(DAT_EVD_HANDLE evd, uint64_t number) {
  DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
  event.event_data.software_event_data.pointer = reinterpret_cast<DAT_PVOID>(number);
  eventually([&] { return dat_evd_post_se(evd, &event) == DAT_SUCCESS; });
}

uint64_t number_of(const DAT_EVENT& event) {
  if (event.event_number == DAT_SOFTWARE_EVENT)
    return reinterpret_cast<uint64_t>(event.event_data.software_event_data.pointer);
  return event.event_data.dto_completion_event_data.user_cookie.as_64;
}

Numbers first_numbers(size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Record {
 public:
  void add(const DAT_EVENT& event) {
    const std::lock_guard lock(mutex_);
    numbers_.push_back(number_of(event));
  }
  [[nodiscard]] size_t size() const {
    const std::lock_guard lock(mutex_);
    return numbers_.size();
  }
  [[nodiscard]] Numbers first(size_t count) const {
    eventually([&] { return size() >= count; });
    const std::lock_guard lock(mutex_);
    return numbers_;
  }
  Hook::Body recorder() {
    return [this](const DAT_EVENT* event, bool) { add(*event); };
  }

 private:
  mutable std::mutex mutex_;
  Numbers numbers_;
};

class Upcalls : public KdaplTest {
 protected:
  [[nodiscard]] DAT_EVD_HANDLE evd() const { return evd_.get(); }

  /// Gives any upcall that is due its turn, by passing later events through another EVD.
  void let_upcalls_run() const {
    const Handle other = make_evd(near_);
    Record record;
    const Hook hook(other.get(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder());
    for (uint64_t number = 0; number < 3; ++number) {
      post_number(other.get(), number);
      (void)record.first(number + 1);
    }
  }

  /// `stop` is called while an upcall is running and another event is queued.
  static void expect_to_outwait_the_upcall(DAT_EVD_HANDLE evd,
                                           const std::function<DAT_RETURN()>& stop) {
    std::atomic<int> entered = 0;
    std::atomic<bool> stopping = false;
    // Not atomic, so that ThreadSanitizer checks the library's own ordering.
    int left = 0;
    const Hook hook(evd, DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT*, bool) {
      ++entered;
      eventually([&] { return stopping.load(); });
      // Time for a wrong implementation to return early; a right one does not depend on it.
      std::this_thread::sleep_for(30ms);
      DAT_EVD_PARAM parameters{};
      dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters);
      ++left;
    });
    post_number(evd, 0);
    post_number(evd, 1);
    eventually([&] { return entered != 0; });
    stopping = true;
    EXPECT_EQ(stop(), DAT_SUCCESS);
    const int finished = left;
    EXPECT_EQ(finished, entered);
    std::this_thread::sleep_for(5ms);
    EXPECT_EQ(finished, entered);
  }

  Handle evd_ = make_evd(near_);
};

TEST_P(Upcalls, KcreateCopiesTheObjectAndQueryReportsIt) {
  std::atomic<DAT_EVD_HANDLE> source = nullptr;
  const DAT_UPCALL_FUNC function = [](DAT_PVOID data, const DAT_EVENT* event, DAT_BOOLEAN) {
    *static_cast<std::atomic<DAT_EVD_HANDLE>*>(data) = event->evd_handle;
  };
  DAT_UPCALL_OBJECT object{&source, function};
  DAT_EVD_HANDLE created = nullptr;
  ASSERT_EQ(
      dat_evd_kcreate(near_.ia(), 4, DAT_UPCALL_MANY, &object, DAT_EVD_SOFTWARE_FLAG, &created),
      DAT_SUCCESS);
  object = {};
  post_number(created, 1);
  eventually([&] { return source == created; });

  DAT_EVD_PARAM parameters{};
  ASSERT_EQ(dat_evd_query(created, DAT_EVD_FIELD_ALL, &parameters), DAT_SUCCESS);
  EXPECT_EQ(parameters.upcall_policy, DAT_UPCALL_MANY);
  EXPECT_EQ(parameters.upcall.instance_data, &source);
  EXPECT_EQ(parameters.upcall.upcall_func, function);
  EXPECT_EQ(dat_evd_free(created), DAT_SUCCESS);
}

TEST_P(Upcalls, TheAsyncEvdStartsWithThemOff) {
  DAT_EVD_HANDLE async_evd = nullptr;
  ASSERT_EQ(dat_ia_query(near_.ia(), &async_evd, 0, nullptr, 0, nullptr), DAT_SUCCESS);
  DAT_EVD_PARAM parameters{};
  ASSERT_EQ(dat_evd_query(async_evd, DAT_EVD_FIELD_ALL, &parameters), DAT_SUCCESS);
  EXPECT_EQ(parameters.upcall_policy, DAT_UPCALL_DISABLE);
}

TEST_P(Upcalls, BadArgumentsChangeNothing) {
  Record record;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder());
  const auto bad_policy = static_cast<DAT_UPCALL_POLICY>(3);
  DAT_EVD_HANDLE created = nullptr;
  EXPECT_EQ(
      dat_evd_kcreate(near_.ia(), 4, bad_policy, &DAT_UPCALL_NULL, DAT_EVD_SOFTWARE_FLAG, &created),
      failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(set_policy(evd(), bad_policy), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  EXPECT_EQ(set_policy(evd(), DAT_UPCALL_DISABLE, static_cast<DAT_UPCALL_FLAG>(2)),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
  EXPECT_EQ(DAT_GET_TYPE(set_policy(near_.pz(), DAT_UPCALL_DISABLE)), DAT_INVALID_HANDLE);
  EXPECT_EQ(DAT_GET_TYPE(set_policy(nullptr, DAT_UPCALL_DISABLE)), DAT_INVALID_HANDLE);
  post_number(evd(), 7);
  EXPECT_EQ(record.first(1), Numbers{7});
}

TEST_P(Upcalls, DisabledOrWithNoFunctionEventsStayQueued) {
  Record record;
  const Hook hook(evd(), DAT_UPCALL_DISABLE, record.recorder());
  post_number(evd(), 1);
  let_upcalls_run();
  ASSERT_EQ(dat_evd_modify_upcall(evd(), DAT_UPCALL_SINGLE_INSTANCE, &DAT_UPCALL_NULL,
                                  DAT_UPCALL_INVOC_ANY),
            DAT_SUCCESS);
  post_number(evd(), 2);
  let_upcalls_run();
  ASSERT_EQ(record.size(), 0U);
  EXPECT_EQ(number_of(next_event(evd())), 1U);
  EXPECT_EQ(number_of(next_event(evd())), 2U);
}

TEST_P(Upcalls, InvocAnyDeliversWhatIsQueuedAndSaysWhenThereIsMore) {
  for (const uint64_t number : first_numbers(3)) post_number(evd(), number);
  Record record;
  std::vector<bool> hints;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT* event, bool more) {
    hints.push_back(more);
    record.add(*event);
  });
  EXPECT_EQ(record.first(3), first_numbers(3));
  EXPECT_EQ(hints, (std::vector{true, true, false}));
  EXPECT_TRUE(is_empty(evd()));
}

TEST_P(Upcalls, InvocNewWaitsForAnArrivalAndKeepsTheOrder) {
  post_number(evd(), 0);
  Record record;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder(), DAT_UPCALL_INVOC_NEW);
  let_upcalls_run();
  EXPECT_EQ(record.size(), 0U);
  post_number(evd(), 1);
  EXPECT_EQ(record.first(2), first_numbers(2));
}

TEST_P(Upcalls, NotifyLeavesTheEventForTheUpcallToDequeue) {
  Record record;
  const Hook hook(evd(), DAT_UPCALL_NORIFY, [&](const DAT_EVENT* event, bool) {
    EXPECT_EQ(event, nullptr);
    for (DAT_EVENT queued; dat_evd_dequeue(evd(), &queued) == DAT_SUCCESS;) record.add(queued);
  });
  for (const uint64_t number : first_numbers(500)) post_number(evd(), number);
  EXPECT_EQ(record.first(500), first_numbers(500));
}

TEST_P(Upcalls, NotifyDoesNotRepeatForAnEventThatIsLeftQueued) {
  std::atomic<int> calls = 0;
  const Hook hook(evd(), DAT_UPCALL_NORIFY, [&](const DAT_EVENT*, bool) { ++calls; });
  post_number(evd(), 5);
  eventually([&] { return calls != 0; });
  let_upcalls_run();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(number_of(next_event(evd())), 5U);
}

TEST_P(Upcalls, EachEventOfSeveralThreadsComesOnceAndSingleInstanceKeepsTheirOrder) {
  constexpr uint64_t threads = 3;
  constexpr uint64_t total = 1500;
  for (const DAT_UPCALL_POLICY policy : {DAT_UPCALL_SINGLE_INSTANCE, DAT_UPCALL_MANY}) {
    Record record;
    std::atomic<int> running = 0;
    const Hook hook(evd(), policy, [&](const DAT_EVENT* event, bool) {
      EXPECT_TRUE(++running == 1 || policy == DAT_UPCALL_MANY);
      record.add(*event);
      --running;
    });
    std::vector<std::jthread> posters;
    for (uint64_t first = 0; first < threads; ++first) {
      posters.emplace_back([this, first] {
        for (uint64_t number = first; number < total; number += threads) post_number(evd(), number);
      });
    }
    Numbers seen = record.first(total);
    if (policy == DAT_UPCALL_SINGLE_INSTANCE) {
      Numbers next = first_numbers(threads);
      for (const uint64_t number : seen)
        ASSERT_EQ(number, std::exchange(next[number % threads], number + threads));
    }
    std::sort(seen.begin(), seen.end());
    EXPECT_EQ(seen, first_numbers(total));
  }
}

TEST_P(Upcalls, NoLockIsHeldSoOtherThreadsCarryOn) {
  Buffer near_memory(near_, 8);
  Buffer far_memory(far_, 8);
  std::atomic<bool> entered = false;
  std::atomic<bool> released = false;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT*, bool) {
    entered = true;
    eventually([&] { return released.load(); });
  });
  post_number(evd(), 0);
  eventually([&] { return entered.load(); });

  const Pair pair = connect();
  EXPECT_EQ(pair.near.receive(near_memory.segments()[0]), DAT_SUCCESS);
  EXPECT_EQ(pair.far.send(far_memory.segments()[0]), DAT_SUCCESS);
  EXPECT_EQ(pair.near.next_completion().status, DAT_DTO_SUCCESS);
  post_number(evd(), 1);
  EXPECT_EQ(number_of(next_event(evd())), 1U);
  EXPECT_EQ(set_policy(evd(), DAT_UPCALL_DISABLE), DAT_SUCCESS);
  released = true;
}

TEST_P(Upcalls, OneMayPostAndDisconnect) {
  constexpr uint64_t rounds = 100;
  constexpr uint64_t sent = UINT64_MAX;
  Buffer near_memory(near_, 8, 2);
  Buffer far_memory(far_, 8, 2);
  const Pair pair = connect();
  std::atomic<int> disconnects = 0;
  Record replies;

  const auto player = [&](const End& end, Buffer& memory) {
    EXPECT_EQ(end.receive(memory.segments()[0], 0), DAT_SUCCESS);
    return [&](const DAT_EVENT* event, bool) {
      if (event->event_number == DAT_CONNECTION_EVENT_DISCONNECTED) ++disconnects;
      if (event->event_number != DAT_DTO_COMPLETION_EVENT || number_of(*event) == sent) return;
      if (event->event_data.dto_completion_event_data.status == DAT_DTO_ERR_FLUSHED) return;
      if (&end == &pair.near) replies.add(*event);
      if (&end == &pair.near && replies.size() == rounds) {
        EXPECT_EQ(dat_ep_disconnect(end.ep(), DAT_CLOSE_GRACEFUL_FLAG), DAT_SUCCESS);
        return;
      }
      EXPECT_EQ(end.receive(memory.segments()[0], number_of(*event) + 1), DAT_SUCCESS);
      EXPECT_EQ(end.send(memory.segments()[1], sent), DAT_SUCCESS);
    };
  };
  const Hook near_hook(pair.near.evd(), DAT_UPCALL_SINGLE_INSTANCE, player(pair.near, near_memory));
  const Hook far_hook(pair.far.evd(), DAT_UPCALL_SINGLE_INSTANCE, player(pair.far, far_memory));
  ASSERT_EQ(pair.near.send(near_memory.segments()[1], sent), DAT_SUCCESS);
  eventually([&] { return disconnects == 2; });
  EXPECT_EQ(replies.first(rounds), first_numbers(rounds));
}

TEST_P(Upcalls, OneMayDequeueAndDisableItself) {
  for (const uint64_t number : first_numbers(3)) post_number(evd(), number);
  Record record;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT* event, bool) {
    EXPECT_EQ(set_policy(evd(), DAT_UPCALL_DISABLE), DAT_SUCCESS);
    record.add(*event);
    record.add(next_event(evd()));
  });
  (void)record.first(2);
  let_upcalls_run();
  ASSERT_EQ(record.first(2), first_numbers(2));
  EXPECT_EQ(number_of(next_event(evd())), 2U);
}

TEST_P(Upcalls, OneMayHandOverToAnother) {
  for (const uint64_t number : first_numbers(3)) post_number(evd(), number);
  Record first;
  Record second;
  std::optional<Hook> successor;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT* event, bool) {
    successor.emplace(evd(), DAT_UPCALL_MANY, second.recorder());
    first.add(*event);
  });
  EXPECT_EQ(first.first(1), Numbers{0});
  EXPECT_EQ(second.first(2).size(), 2U);
}

TEST_P(Upcalls, WhatWouldWaitForItselfIsRefused) {
  Record record;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT* event, bool) {
    EXPECT_EQ(DAT_GET_TYPE(set_policy(evd(), DAT_UPCALL_TEARDOWN)), DAT_INVALID_STATE);
    EXPECT_EQ(DAT_GET_TYPE(dat_ia_close(near_.ia(), DAT_CLOSE_ABRUPT_FLAG)), DAT_INVALID_STATE);
    record.add(*event);
  });
  for (const uint64_t number : first_numbers(2)) post_number(evd(), number);
  EXPECT_EQ(record.first(2), first_numbers(2));
}

TEST_P(Upcalls, OneMayFreeAnotherEvdWhoseUpcallIsDue) {
  Handle other = make_evd(near_);
  Record never;
  Record record;
  const Hook other_hook(other.get(), DAT_UPCALL_SINGLE_INSTANCE, never.recorder());
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT* event, bool) {
    post_number(other.get(), 9);
    EXPECT_EQ(dat_evd_free(other.release()), DAT_SUCCESS);
    record.add(*event);
  });
  post_number(evd(), 0);
  (void)record.first(1);
  const size_t before = never.size();
  let_upcalls_run();
  EXPECT_EQ(never.size(), before);
}

TEST_P(Upcalls, TeardownOutwaitsTheUpcall) {
  expect_to_outwait_the_upcall(evd(), [this] { return set_policy(evd(), DAT_UPCALL_TEARDOWN); });
  Record record;
  while (!is_empty(evd())) continue;
  const Hook again(evd(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder());
  post_number(evd(), 2);
  EXPECT_EQ(record.first(1), Numbers{2});
}

TEST_P(Upcalls, FreeOutwaitsTheUpcall) {
  expect_to_outwait_the_upcall(evd(), [this] { return dat_evd_free(evd_.release()); });
}

TEST_P(Upcalls, ClosingTheIaOutwaitsTheUpcall) {
  DAT_IA_HANDLE ia = kdapltest::open_ia(GetParam().adapter).release();
  DAT_EVD_HANDLE doomed = nullptr;
  ASSERT_EQ(
      dat_evd_kcreate(ia, 4, DAT_UPCALL_DISABLE, &DAT_UPCALL_NULL, DAT_EVD_SOFTWARE_FLAG, &doomed),
      DAT_SUCCESS);
  expect_to_outwait_the_upcall(doomed, [ia] { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); });
}

TEST_P(Upcalls, TeardownWinsOverAnUpcallThatEnablesItselfAgain) {
  std::atomic<int> calls = 0;
  std::atomic<bool> tearing_down = false;
  const Hook hook(evd(), DAT_UPCALL_SINGLE_INSTANCE, [&](const DAT_EVENT*, bool) {
    ++calls;
    eventually([&] { return tearing_down.load(); });
    std::this_thread::sleep_for(10ms);
    set_policy(evd(), DAT_UPCALL_SINGLE_INSTANCE);
    post_number(evd(), 0);
  });
  post_number(evd(), 0);
  eventually([&] { return calls != 0; });
  tearing_down = true;
  ASSERT_EQ(set_policy(evd(), DAT_UPCALL_TEARDOWN), DAT_SUCCESS);
  const int at_teardown = calls;
  let_upcalls_run();
  EXPECT_EQ(calls, at_teardown);
}

TEST_P(Upcalls, ARefusedFreeLeavesThemRunning) {
  const End user(near_, near_.pz());
  Record record;
  const Hook hook(user.evd(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder());
  for (const uint64_t number : first_numbers(50)) {
    post_number(user.evd(), number);
    ASSERT_EQ(dat_evd_free(user.evd()), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
  }
  EXPECT_EQ(record.first(50), first_numbers(50));
}

TEST_P(Upcalls, ABusyEvdDoesNotStarveTheTransport) {
  Buffer near_memory(near_, 8);
  Buffer far_memory(far_, 8);
  const Pair pair = connect();
  Record record;
  const Hook receiver(pair.near.evd(), DAT_UPCALL_SINGLE_INSTANCE, record.recorder());
  const Hook busy(evd(), DAT_UPCALL_SINGLE_INSTANCE,
                  [this](const DAT_EVENT*, bool) { post_number(evd(), 0); });
  post_number(evd(), 0);
  ASSERT_EQ(pair.near.receive(near_memory.segments()[0], 4), DAT_SUCCESS);
  ASSERT_EQ(pair.far.send(far_memory.segments()[0]), DAT_SUCCESS);
  EXPECT_EQ(record.first(1), Numbers{4});
}

TEST_P(Upcalls, NoCompletionIsLostOrDoubledWhileThePolicyChanges) {
  const uint64_t total = in_guest() ? 500 : 5000;
  constexpr uint64_t window = 8;
  Buffer near_memory(near_, 8, window);
  Buffer far_memory(far_, 8);
  const Pair pair = connect();
  Record record;
  const auto consume = [&](const DAT_EVENT& event) {
    EXPECT_EQ(event.event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
    const uint64_t next = number_of(event) + window;
    if (next < total)
      require(pair.near.receive(near_memory.segments()[next % window], next), "dat_ep_post_recv");
    record.add(event);
  };
  const auto drain = [&] {
    for (DAT_EVENT event; dat_evd_dequeue(pair.near.evd(), &event) == DAT_SUCCESS;) consume(event);
  };
  for (const uint64_t slot : first_numbers(window))
    ASSERT_EQ(pair.near.receive(near_memory.segments()[slot], slot), DAT_SUCCESS);
  const Hook hook(pair.near.evd(), DAT_UPCALL_DISABLE, [&](const DAT_EVENT* event, bool) {
    event != nullptr ? consume(*event) : drain();
  });

  constexpr std::array policies{DAT_UPCALL_TEARDOWN, DAT_UPCALL_DISABLE, DAT_UPCALL_SINGLE_INSTANCE,
                                DAT_UPCALL_NORIFY, DAT_UPCALL_MANY};
  std::jthread meddler([&](const std::stop_token& stop) {
    for (std::mt19937 random(7); !stop.stop_requested(); std::this_thread::sleep_for(20us)) {
      EXPECT_EQ(set_policy(pair.near.evd(), policies[random() % policies.size()],
                           static_cast<DAT_UPCALL_FLAG>(random() % 2)),
                DAT_SUCCESS);
      if (random() % 8 == 0) drain();
    }
  });
  for (uint64_t sent = 0; sent < total; ++sent) {
    eventually([&] { return sent < record.size() + window; });
    if (sent >= window) (void)pair.far.next_completion();
    ASSERT_EQ(pair.far.send(far_memory.segments()[0]), DAT_SUCCESS);
  }
  meddler = {};
  ASSERT_EQ(set_policy(pair.near.evd(), DAT_UPCALL_SINGLE_INSTANCE), DAT_SUCCESS);
  Numbers seen = record.first(total);
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen, first_numbers(total));
}

INSTANTIATE_TEST_SUITE_P(, Upcalls, testing::ValuesIn(sites()), testing::PrintToStringParamName());

}  // namespace
}  // namespace testing_kdapl
