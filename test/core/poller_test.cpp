#include "dapl/progress/poller.hpp"

#include <gtest/gtest.h>

#include <mutex>

namespace dapl {
namespace {

struct IdleTransport final : Transport {
  Capabilities capabilities() const override { return {}; }
  std::unique_ptr<Region> create_region(const RegionSpec& /*spec*/) override { return nullptr; }
  std::unique_ptr<Listener> listen(ListenerHost& /*host*/,
                                   std::optional<Qualifier> /*qualifier*/) override {
    return nullptr;
  }
  std::unique_ptr<Connection> create_connection(ConnectionHost& /*host*/,
                                                const ConnectionSpec& /*spec*/) override {
    return nullptr;
  }
};

// The progress thread would review such a lease under the lock that no longer guards the transport.
TEST(Poller, ThatIsAbsorbedDuringASleepGetsNoLease) {
  IdleTransport transport;
  Lock first_lock;
  Lock second_lock;
  ProgressThread thread;
  thread.stop();
  Poller first(first_lock, thread, [] {});
  Poller second(second_lock, thread, [] {});
  const std::scoped_lock held(first_lock, second_lock);
  for (Poller* poller : {&first, &second}) {
    poller->start(transport, 1);
    poller->begin_sleep(nullptr);
  }
  first.absorb(second);
  for (Poller* poller : {&first, &second}) poller->end_sleep(/*returns_soon=*/true);
  EXPECT_TRUE(first.leased());
  EXPECT_FALSE(second.leased());
  first.release_absorbed();
}

}  // namespace
}  // namespace dapl
