// Endpoints that share no EVD have workers of their own, and stay correct when they come to share
// one.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "test/faults/crew.hpp"
#include "test/faults/dice.hpp"
#include "test/faults/require.hpp"
#include "test/support/background.hpp"
#include "test/support/descriptor.hpp"

namespace faults {
namespace {

/// Both ends of a connection in one IA, each with EVDs of its own.
struct Loop {
  explicit Loop(Adapter& adapter)
      : near(adapter.endpoint()),
        far(adapter.endpoint()),
        from(adapter.buffer(3000)),
        into(adapter.buffer(3000)) {
    connect(near, adapter, far);
  }

  void exchange(std::uint64_t seed) const {
    const std::size_t size = 1 + seed * 97 % from.size();
    from.slice(0, size).fill(seed);
    far.recv(into, seed);
    near.send(from.slice(0, size), seed);
    require(next_success(far.recv_evd).user_cookie.as_64 == seed, "a receive is out of order");
    require(next_success(near.request_evd).user_cookie.as_64 == seed, "a send is out of order");
    require(into.slice(0, size).holds(seed), "a message is damaged");
  }

  Endpoint near, far;
  Buffer from, into;
};

/// Two loops, each driven by a thread until this ends.
class Load {
 public:
  explicit Load(Adapter& adapter) : loops{Loop(adapter), Loop(adapter)} {
    for (std::size_t index = 0; index < loops.size(); ++index) {
      crew_.start([this, index] {
        while (!over_) loops.at(index).exchange(++rounds_.at(index));
      });
    }
  }
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() { over_ = true; }

  void await_progress() const {
    for (const auto& rounds : rounds_) {
      const std::uint64_t goal = rounds + 3;
      eventually([&] { return rounds >= goal; });
    }
  }
  void finish() {
    over_ = true;
    crew_.join();
  }

  std::array<Loop, 2> loops;

 private:
  std::array<std::atomic<std::uint64_t>, 2> rounds_{};
  std::atomic<bool> over_ = false;
  Crew crew_;
};

class Workers : public OnAdapter {
 protected:
  Adapter adapter_{name()};
};
INSTANTIATE_TEST_SUITE_P(, Workers, every_adapter(), adapter_label);

TEST_P(Workers, CarryOnWhileMemoryAndConnectionsComeAndGo) {
  constexpr Rounds rounds{.quick = 20, .quick_guest = 2, .full = 2000, .full_guest = 20};
  Load load(adapter_);
  for (unsigned round = 0; round < rounds.count(); ++round) {
    const Loop visitor(adapter_);
    visitor.exchange(round);
    must(dat_ep_disconnect(visitor.near.handle, DAT_CLOSE_GRACEFUL_FLAG));
    for (const Endpoint& end : {visitor.near, visitor.far}) {
      next_event(end.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
      must(dat_ep_free(end.handle));
    }
    must(dat_lmr_free(visitor.from.lmr));
    must(dat_lmr_free(visitor.into.lmr));
  }
  load.await_progress();
  load.finish();
}

TEST_P(Workers, MergeUnderLoadWhenAnEndpointTiesTheirEvds) {
  Load load(adapter_);
  const auto& [first, second] = load.loops;
  load.await_progress();
  adapter_.endpoint_on({.recv_evd = second.near.recv_evd, .request_evd = second.far.request_evd});
  load.await_progress();
  const Endpoint changed = adapter_.endpoint_on({.recv_evd = first.far.recv_evd});
  const DAT_EP_PARAM change{.request_evd_handle = second.far.recv_evd};
  must(dat_ep_modify(changed.handle, DAT_EP_FIELD_REQUEST_EVD_HANDLE, &change));
  load.await_progress();
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  must(dat_cno_create(adapter_.ia(), DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
  must(dat_evd_modify_cno(second.far.recv_evd, cno));
  load.await_progress();
  load.finish();
}

TEST_P(Workers, AWaitFollowsItsEvdToAnotherWorker) {
  const Loop first(adapter_);
  const DAT_EVD_HANDLE awaited = adapter_.evd(DAT_EVD_DTO_FLAG);
  Crew crew;
  crew.start([awaited] { require(next_success(awaited).user_cookie.as_64 == 7, "wrong cookie"); });
  await_waiter(awaited);
  const Endpoint receiver = adapter_.endpoint_on(
      {.recv_evd = awaited, .connect_evd = adapter_.evd(DAT_EVD_CONNECTION_FLAG)});
  const Endpoint sender = adapter_.endpoint();
  connect(sender, adapter_, receiver);
  await_waiter(awaited);
  adapter_.endpoint_on({.recv_evd = awaited, .request_evd = first.near.request_evd});
  receiver.recv(first.into, 7);
  sender.send(first.from);
  crew.join();
}

TEST_P(Workers, ClosingEndsTheWaitsOfEach) {
  const std::array loops{Loop(adapter_), Loop(adapter_)};
  Crew crew;
  for (const Loop& loop : loops) {
    for (const DAT_EVD_HANDLE evd : {loop.near.recv_evd, loop.far.recv_evd}) {
      crew.start([evd] {
        DAT_EVENT event{};
        DAT_COUNT more = 0;
        const DAT_RETURN code = dat_evd_wait(evd, timeout_of(patience()), 1, &event, &more);
        require(DAT_GET_TYPE(code) == DAT_ABORT, "the wait was not aborted");
      });
      await_waiter(evd);
    }
  }
  must(adapter_.close());
  crew.join();
}

TEST_P(Workers, ClosingOutlastsAnAgentThatUsesAnotherWorker) {
  constexpr Rounds rounds{.quick = 60, .quick_guest = 2, .full = 2000, .full_guest = 20};
  struct Task {
    DAT_EVD_HANDLE evd;
    std::atomic<bool> begun;
  };
  const auto dequeue_until_closed = [](DAT_PVOID data, DAT_EVD_HANDLE /*trigger*/) {
    auto& task = *static_cast<Task*>(data);
    task.begun = true;
    for (DAT_EVENT event; dat_evd_dequeue(task.evd, &event) == DAT_QUEUE_EMPTY;) {
    }
  };
  for (unsigned round = 0; round < rounds.count(); ++round) {
    Adapter adapter(name());
    adapter.endpoint();
    Task task{adapter.endpoint().recv_evd, false};
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    must(dat_cno_create(adapter.ia(), {&task, dequeue_until_closed}, &cno));
    const DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
    must(dat_evd_post_se(adapter.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno), &event));
    eventually([&] { return task.begun.load(); });
    must(adapter.close());
  }
}

/// A page that stalls whoever touches it, until it is released.
class SlowPage {
 public:
  static constexpr std::size_t size = 4096;

  SlowPage()
      : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK))),
        data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {}
  SlowPage(const SlowPage&) = delete;
  SlowPage& operator=(const SlowPage&) = delete;
  ~SlowPage() { munmap(data_, size); }

  [[nodiscard]] Bytes bytes() const { return {static_cast<std::uint8_t*>(data_), size}; }
  /// False if this process may not use userfaultfd.
  [[nodiscard]] bool arm() const {
    uffdio_api api{.api = UFFD_API};
    uffdio_register range{.range = {reinterpret_cast<std::uintptr_t>(data_), size},
                          .mode = UFFDIO_REGISTER_MODE_MISSING};
    return madvise(data_, size, MADV_DONTNEED) == 0 &&
           ioctl(faults_.get(), UFFDIO_API, &api) == 0 &&
           ioctl(faults_.get(), UFFDIO_REGISTER, &range) == 0;
  }
  [[nodiscard]] bool has_stalled_a_thread() const {
    pollfd readable{.fd = faults_.get(), .events = POLLIN};
    return poll(&readable, 1, 0) == 1;
  }
  void release() { faults_ = Descriptor(); }

 private:
  Descriptor faults_;
  void* data_;
};

TEST_P(Workers, AThreadStalledInACopyHoldsUpNoOther) {
  if (in_guest()) GTEST_SKIP() << "a device does the copying";
  const Loop stalled(adapter_);
  const Loop healthy(adapter_);
  Crew crew;
  SlowPage page;
  const Buffer slow = adapter_.register_memory(page.bytes());
  if (!page.arm()) GTEST_SKIP() << "userfaultfd is not allowed here";
  stalled.far.recv(stalled.into);
  crew.start([&] { stalled.near.send(slow.slice(0, 100)); });
  eventually([&] { return page.has_stalled_a_thread(); });
  // This has to wait for the copy, and must not keep the other workers' locks meanwhile.
  crew.start([&] { adapter_.new_pz(); });

  Background other([&]() -> DAT_RETURN {
    for (unsigned round = 0; round < 200; ++round) healthy.exchange(round);
    return DAT_SUCCESS;
  });
  EXPECT_NO_THROW(other.result());
  page.release();
  crew.join();
  next_success(stalled.far.recv_evd);
}

}  // namespace
}  // namespace faults
