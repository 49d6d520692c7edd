// Promise 9: after a fork the parent carries on, and the child can exit or open its own adapter.
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <barrier>
#include <cstdlib>
#include <future>
#include <thread>

#include "test/faults/census.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

constexpr const char* no_threads_after_fork =
    "ThreadSanitizer cannot start a thread in the child of a process that had several";

void exchange_on_new_adapters(const std::string& name) {
  ConnectedPair pair(name);
  const Buffer from = pair.client_side.buffer(64);
  const Buffer into = pair.server_side.buffer(64);
  from.fill(1);
  pair.server.recv(into);
  pair.client.send(from);
  next_success(pair.server.recv_evd);
  require(into.holds(1), "wrong bytes arrived");
}

class Fork : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Fork, every_adapter(), adapter_label);

TEST_P(Fork, ChildExitsAndTheParentsConnectionLivesOn) {
  Remote peer(name(), 64, sit_still);
  Child([](const Channel&) {}).join();
  peer.near.prove_alive();

  // A consumer's exit handler may well close what it thinks is its own.
  Child([&](const Channel&) {
    dat_ep_disconnect(peer.near.endpoint.handle, DAT_CLOSE_ABRUPT_FLAG);
    dat_lmr_free(peer.near.memory.lmr);
    peer.near.adapter.close();
  }).join();
  peer.near.prove_alive();
  must_be_empty(peer.near.endpoint.connect_evd);
}

TEST_P(Fork, DescriptorsCloseOnExecAndInTheChild) {
  const std::set<int> before = open_descriptors();
  ConnectedPair pair(name());
  const Listener listener = pair.server_side.listen();
  start_connect(pair.client_side.endpoint(), listener.address);
  next_request(listener.evd);

  std::set<int> opened = open_descriptors();
  std::erase_if(opened, [&](int number) { return before.contains(number); });
  ASSERT_FALSE(opened.empty());
  // A connect under way may close one of these at any moment, and the child's channel may then get
  // its number.
  for (const int number : opened) {
    EXPECT_NE(fcntl(number, F_GETFD), 0) << "descriptor " << number << " would outlive an exec";
  }
  Child([&](const Channel& parent) {
    opened.erase(parent.fd());
    for (const int number : opened) {
      require(fcntl(number, F_GETFD) < 0, "inherited descriptor " + std::to_string(number));
    }
  }).join();
}

TEST_P(Fork, HalfARegisteredPageIsWholeInTheChild) {
  if (thread_sanitizer) GTEST_SKIP() << no_threads_after_fork;
  constexpr std::size_t page = 4096;
  Remote peer(name(), page / 2, [](End& end, const Channel& parent) {
    end.peer_memory = parent.receive<DAT_RMR_TRIPLET>();
    end.memory.fill(2);
    end.endpoint.write(end.memory, end.peer_memory);
    next_success(end.endpoint.request_evd);
    end.prove_alive();
  });
  alignas(page) static std::array<std::uint8_t, page> memory;
  fill(memory, 1);
  const Buffer half = peer.near.adapter.register_memory(Bytes(memory).first(page / 2));

  Child child([&](const Channel& parent) {
    require(holds(memory, 1), "the child cannot see the whole page");
    exchange_on_new_adapters(name());
    parent.notify();
    parent.await();
    require(holds(memory, 1), "a write to the parent reached the child");
  });
  child.channel().await();
  // A write by the parent makes it copy the page, if it still shares it.
  memory.back() = 0;
  peer.child.channel().send(half.remote());
  peer.child.join();
  EXPECT_TRUE(half.holds(2));
  child.channel().notify();
  child.join();
}

TEST_P(Fork, ChildDoesNotHideItsParentsDeath) {
  Remote peer(name(), 64, [](End&, const Channel& test) {
    if (must_syscall(fork(), "fork") == 0) {
      test.notify();
      char ignored = 0;
      while (read(test.fd(), &ignored, 1) > 0) continue;  // until the test is over
      _exit(EXIT_SUCCESS);
    }
    for (;;) pause();
  });
  peer.near.endpoint.recv(peer.near.memory);
  peer.child.channel().await();
  peer.child.kill();
  next_ending(peer.near.endpoint.connect_evd);
  next_completion(peer.near.endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
}

TEST_P(Fork, WhileOtherThreadsAreInTheLibrary) {
  // Their runtimes have locks of their own, which a fork can catch held.
  if (thread_sanitizer || address_sanitizer) GTEST_SKIP() << "not under a sanitizer";
  constexpr Rounds forks{.quick = 15, .quick_guest = 2, .full = 1000, .full_guest = 20};
  exchange_on_new_adapters(name());
  std::atomic<bool> enough = false;
  auto churn = std::async(std::launch::async, [&] {
    while (!enough) exchange_on_new_adapters(name());
  });
  for (unsigned round = 0; round < forks.count() && !HasFailure(); ++round) {
    EXPECT_NO_THROW(Child([](const Channel&) { exchange_on_new_adapters(name()); }).join());
  }
  enough = true;
  churn.get();
}

TEST_P(Fork, WhileAnotherThreadWalksTheLoadedLibraries) {
  if (thread_sanitizer || address_sanitizer) GTEST_SKIP() << "their runtimes walk them too";
  exchange_on_new_adapters(name());
  std::barrier<> in_step(2);
  const auto linger = [](dl_phdr_info* /*module*/, std::size_t /*size*/, void* barrier) {
    for (int step = 0; step < 2; ++step) static_cast<std::barrier<>*>(barrier)->arrive_and_wait();
    return 1;
  };
  const std::jthread walker([&] { dl_iterate_phdr(linger, &in_step); });
  in_step.arrive_and_wait();
  Child child([](const Channel&) { exchange_on_new_adapters(name()); });
  in_step.arrive_and_wait();
  EXPECT_NO_THROW(child.join());
}

TEST_P(Fork, ExitReturnsWhileAnotherThreadWaits) {
  Remote peer(name(), 64, [](End& end, const Channel&) {
    std::thread([&end] { next_event(end.endpoint.recv_evd); }).detach();
    eventually([&] {
      DAT_EVENT event{};
      return DAT_GET_TYPE(dat_evd_dequeue(end.endpoint.recv_evd, &event)) == DAT_INVALID_STATE;
    });
    std::exit(EXIT_SUCCESS);
  });
  peer.child.join();
  next_ending(peer.near.endpoint.connect_evd);
}

}  // namespace
}  // namespace faults
