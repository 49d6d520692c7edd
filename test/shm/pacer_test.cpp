// The pacer against a model of a peer, whose answers take a given time.
#include "providers/shm/pacer.hpp"

#include <gtest/gtest.h>

#include <random>

namespace dapl::shm {
namespace {

constexpr Turns turns_per_look = 40;

/// One request whose answer takes `time`. Returns how long the first look was put off.
Turns exchange(Pacer& pacer, Turns time) {
  pacer.note_request();
  const Turns delay = pacer.await_answer();
  for (Turns now = delay; now < time; now += turns_per_look) pacer.note_miss();
  pacer.note_arrival(1);
  return delay;
}

Turns settle(Pacer& pacer, Turns time) {
  for (int round = 0; round < 3000; ++round) exchange(pacer, time);
  return exchange(pacer, time);
}

/// Takes sends one at a time until the pacer waits for batches. Returns how many that took.
unsigned follow_stream(Pacer& pacer, unsigned most = 100'000) {
  unsigned arrivals = 0;
  for (; !pacer.batching() && arrivals < most; ++arrivals) pacer.note_arrival(1);
  return arrivals;
}

void take_batch(Pacer& pacer, unsigned sends) {
  pacer.note_caught_up();
  ASSERT_EQ(pacer.due(), Pacer::Due::batch);
  pacer.await_batch();
  pacer.note_arrival(sends);
}

TEST(Pacer, FollowsASteadyPeerUpAndDown) {
  Pacer pacer(true);
  for (const Turns time : {300, 2000, 150}) EXPECT_NEAR(settle(pacer, time), time, 5);
}

TEST(Pacer, StopsWaitingForAPeerThatIsSlowOrSilent) {
  Pacer pacer(true);
  settle(pacer, 1000);
  for (int round = 0; round < 12; ++round) exchange(pacer, 50'000);
  EXPECT_EQ(exchange(pacer, 50'000), 0);

  settle(pacer, 1000);
  for (int round = 0; round < 12; ++round) pacer.await_answer();
  EXPECT_EQ(pacer.await_answer(), 0);
}

TEST(Pacer, GivesUpWhereTheAnswerComesOnlyAfterTheFirstLook) {
  constexpr int rounds = 200'000;
  Pacer pacer(true);
  long waited = 0;
  for (int round = 0; round < rounds; ++round) {
    waited += pacer.await_answer();
    pacer.note_miss();
    pacer.note_arrival(1);
  }
  EXPECT_LT(waited / rounds, 50);
}

TEST(Pacer, CostsLittleWhereAnswersVary) {
  Pacer pacer(true);
  std::mt19937 random(1);
  std::uniform_int_distribution<Turns> times(300, 3000);
  long total = 0;
  long lost = 0;
  for (int round = 0; round < 20'000; ++round) {
    const Turns time = times(random);
    total += time;
    lost += std::max(exchange(pacer, time) - time, 0);
  }
  EXPECT_LT(lost, total / 50);
}

TEST(Pacer, BatchesOnlyALongStreamFromAnotherProcess) {
  Pacer pacer(true);
  EXPECT_EQ(follow_stream(pacer), 128U);
  take_batch(pacer, 20);
  EXPECT_TRUE(pacer.batching());
  exchange(pacer, 0);
  EXPECT_FALSE(pacer.batching());

  Pacer in_one_process(false);
  EXPECT_EQ(follow_stream(in_one_process, 1000), 1000U);

  Pacer sparse(true);
  for (int round = 0; round < 1000; ++round) {
    for (int look = 0; look < 20; ++look) sparse.note_miss();
    sparse.note_arrival(1);
  }
  EXPECT_FALSE(sparse.batching());
}

TEST(Pacer, TriesEverMoreRarelyWithASenderThatWaitsForEachMessage) {
  Pacer pacer(true);
  for (unsigned expected = 128; expected <= 4096; expected *= 2) {
    EXPECT_EQ(follow_stream(pacer), expected);
    take_batch(pacer, 1);
  }
}

}  // namespace
}  // namespace dapl::shm
