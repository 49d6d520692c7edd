// Running out of descriptors or memory, and not leaking anything over time.
#include <dat2/dapple.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include <cstdio>
#include <fstream>

#include "test/faults/census.hpp"
#include "test/faults/node.hpp"
#include "test/faults/setting.hpp"
#include "test/support/child.hpp"

namespace faults {
namespace {

/// Lowers one of the process's limits for a scope.
class LowLimit {
 public:
  LowLimit(int resource, rlim_t limit) : resource_(resource) {
    must_syscall(getrlimit(resource, &usual_), "getrlimit");
    const rlimit low{limit, usual_.rlim_max};
    must_syscall(setrlimit(resource, &low), "setrlimit");
  }
  ~LowLimit() { setrlimit(resource_, &usual_); }
  LowLimit(const LowLimit&) = delete;
  LowLimit& operator=(const LowLimit&) = delete;

 private:
  int resource_;
  rlimit usual_{};
};

/// Uses up every descriptor that the process may have.
class DescriptorFamine {
 public:
  static constexpr rlim_t limit = 237;

  DescriptorFamine() {
    for (int number = 0; (number = dup(STDERR_FILENO)) >= 0;) hoard_.emplace_back(number);
  }

  void give_back_one() { hoard_.pop_back(); }

 private:
  LowLimit low_{RLIMIT_NOFILE, limit};
  std::vector<Descriptor> hoard_;
};

void expect_explained(const std::string& words) {
  const std::string cause = dapple_last_failure();
  EXPECT_NE(cause.find(words), std::string::npos) << '"' << words << "\" is not in: " << cause;
}

void expect_limit_named(DAT_RETURN code) {
  EXPECT_EQ(DAT_GET_TYPE(code), DAT_INSUFFICIENT_RESOURCES) << dapple_last_failure();
  expect_explained(std::to_string(DescriptorFamine::limit));
  expect_explained("ulimit -n");
}

rlim_t address_space_in_use() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<rlim_t>(sysconf(_SC_PAGESIZE));
}

Duration processor_time() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec / 1000);
}

std::size_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/// Does the work a tenth as often to warm up, and then sees that it leaves nothing behind.
void expect_flat(unsigned rounds, const std::function<void()>& work) {
  for (unsigned round = 0; round <= rounds / 10; ++round) work();
  const Census before;
  const std::size_t heap_before = heap_in_use();
  for (unsigned round = 0; round < rounds; ++round) work();
  before.must_not_have_grown();
  // The C library counts the blocks in its caches as in use. Sanitizers do their own counting.
  constexpr std::size_t slack = 256 * 1024;
  const std::size_t heap_after = heap_in_use();
  std::printf("heap: %zu bytes before %u rounds, %zu after\n", heap_before, rounds, heap_after);
  EXPECT_LE(heap_after, heap_before + slack);
}

class Resources : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Resources, every_adapter(), adapter_label);

// UBSan opens a pipe to check each new dynamic type, and reports a fault if it cannot.
class Famine : public OnAdapter {
  void SetUp() override {
    if (address_sanitizer) GTEST_SKIP() << "the sanitizer needs descriptors of its own";
    const Adapter loads_the_provider(name());
  }
};
INSTANTIATE_TEST_SUITE_P(, Famine, every_adapter(), adapter_label);

TEST_P(Famine, OpenNamesTheLimitWhicheverDescriptorIsMissing) {
  const Census before;
  {
    DescriptorFamine famine;
    std::string adapter = name();
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    int refusals = 0;
    while (const DAT_RETURN code = dat_ia_open(adapter.data(), 8, &async_evd, &ia)) {
      expect_limit_named(code);
      ASSERT_LT(++refusals, 32);
      famine.give_back_one();
    }
    EXPECT_GT(refusals, 0);
    must(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  }
  before.must_be_unchanged();
}

TEST_P(Famine, ListenAndConnectNameTheLimitAndTheUse) {
  if (in_guest()) GTEST_SKIP() << "a device needs no descriptor for a connection";
  const std::size_t before = open_descriptors().size();
  Adapter adapter(name());
  Listener listener = adapter.listen();
  connect(adapter.endpoint(), adapter, adapter.endpoint());
  const Endpoint endpoint = adapter.endpoint();
  const std::size_t held = open_descriptors().size() - before;
  {
    const DescriptorFamine famine;
    Listener second;
    expect_limit_named(dat_psp_create_any(adapter.ia(), &second.address.qualifier, listener.evd,
                                          DAT_PSP_CONSUMER_FLAG, &second.psp));
    expect_limit_named(dat_ep_connect(endpoint.handle, listener.address.pointer(),
                                      listener.address.qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr,
                                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    expect_explained("(the library holds " + std::to_string(held) +
                     "; in this IA: connections 2, requests 0, service points 1, CNOs 0)");
  }
  connect(endpoint, adapter, adapter.endpoint());
}

TEST_P(Famine, OfMemoryNamesTheLimitAndTheUse) {
  if (thread_sanitizer) GTEST_SKIP() << "the sanitizer ends a process that it has no memory for";
  Adapter adapter(name());
  const DAT_COUNT longest = adapter.limits().max_evd_qlen;
  adapter.evd(DAT_EVD_DTO_FLAG, longest);
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  const auto create = [&] {
    return dat_evd_create(adapter.ia(), longest, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &evd);
  };
  const rlim_t limit = address_space_in_use() + (32U << 20U);
  {
    const LowLimit low(RLIMIT_AS, limit);
    EXPECT_EQ(create(), error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY));
  }
  expect_explained(std::to_string(limit / 1024) + " KiB (RLIMIT_AS); raise \"ulimit -v\"");
  // The long EVD takes 131072 KiB, and the async EVD a few.
  expect_explained("in this IA: queues 1310");
  expect_explained("EPs 0, EVDs 2, SRQs 0, LMRs 0, connections 0");
  must(create());
}

TEST_P(Famine, ListenerRestsAndRecovers) {
  if (in_guest()) GTEST_SKIP() << "a device needs no descriptor for a connection";
  Child client([](const Channel& server) {
    Adapter adapter(name());
    const auto address = server.receive<Address>();
    const Endpoint endpoint = adapter.endpoint();
    start_connect(endpoint, address);
    server.notify();
    // The first call may be turned away or kept waiting.
    if (next_event(endpoint.connect_evd).event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
      server.await();
      must(dat_ep_reset(endpoint.handle));
      connect(endpoint, address);
    }
    next_ending(endpoint.connect_evd);
  });
  Adapter adapter(name());
  const Listener listener = adapter.listen();
  const Endpoint endpoint = adapter.endpoint();
  {
    const DescriptorFamine famine;
    client.channel().send(listener.address);
    client.channel().await();
    const Duration used_before = processor_time();
    must_be_empty(listener.evd, 300ms);
    EXPECT_LT(processor_time() - used_before, 100ms) << "the listener spins";
  }
  client.channel().notify();
  accept(endpoint, listener);
  must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_GRACEFUL_FLAG));
  client.join();
}

TEST_P(Resources, OpenAndCloseCyclesLeaveNothing) {
  constexpr Rounds cycles{.quick = 50, .quick_guest = 5, .full = 10000, .full_guest = 200};
  expect_flat(cycles.count(), [] {
    ConnectedPair pair(name());
    pair.server.recv(pair.server_side.buffer(64));
    pair.server_side.listen();
  });
}

TEST_P(Resources, TrafficAndChurnLeaveNothing) {
  constexpr Rounds visits{.quick = 100, .quick_guest = 10, .full = 30000, .full_guest = 300};
  Adapter adapter(name());
  Dice dice(run_seed());
  Node node(adapter, dice.next());
  expect_flat(visits.count(), [&] {
    node.dial(node.address(), Script::short_visit(dice));
    node.run_until([&] {
      DAPPLE_USAGE usage{};
      must(dapple_ia_usage(adapter.ia(), &usage));
      return node.open_sessions() == 0 && usage.connections.live == 0;
    });
  });
}

}  // namespace
}  // namespace faults
