#include "dapl/progress/progress_thread.hpp"

#include <algorithm>
#include <array>

#include "dapl/progress/poller.hpp"

namespace dapl {
namespace {

// An epoll event names a poller by its index, or else one of these.
constexpr std::uint32_t from_bell = max_workers, from_attended = max_workers + 1;

void add_to_epoll_set(const Descriptor& set, int descriptor, epoll_event event) {
  if (epoll_ctl(set.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY, "cannot watch a descriptor");
  }
}

}  // namespace

ProgressThread::ProgressThread()
    : reactors_(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); })) {
  if (!reactors_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an epoll set");
  add_to_epoll_set(reactors_, bell_.descriptor(), {.events = EPOLLIN, .data = {.u32 = from_bell}});
  thread_ = Thread("dapl-progress", Thread::Runs::library_code, [this] { run(); });
}

void ProgressThread::add(Poller& poller) {
  add_to_epoll_set(reactors_, poller.reactor().descriptor(), {});
  pollers_[poller_count_] = &poller;
  ++poller_count_;
}

void ProgressThread::attend(int descriptor, std::function<void()> handler) {
  handler_ = std::move(handler);
  has_handler_ = true;
  add_to_epoll_set(reactors_, descriptor, {.events = EPOLLIN, .data = {.u32 = from_attended}});
}

void ProgressThread::watch(Poller& poller, bool watched) noexcept {
  const auto index =
      static_cast<std::uint32_t>(std::ranges::find(pollers_, &poller) - pollers_.begin());
  epoll_event event{.events = watched ? EPOLLIN : 0U, .data = {.u32 = index}};
  epoll_ctl(reactors_.get(), EPOLL_CTL_MOD, poller.reactor().descriptor(), &event);
}

void ProgressThread::stop() noexcept {
  stopping_ = true;
  bell_.ring();
  thread_.join();
}

void ProgressThread::run() noexcept {
  constexpr int review_milliseconds = review_interval / std::chrono::milliseconds(1);
  Deadline next_review = never;
  while (!stopping_) {
    std::array<epoll_event, 16> events{};
    const int count = epoll_wait(reactors_.get(), events.data(), events.size(),
                                 next_review == never ? -1 : review_milliseconds);
    for (int index = 0; index < count; ++index) {
      const std::uint32_t source = events[index].data.u32;
      if (source == from_bell) {
        bell_.clear();
      } else if (source != from_attended) {
        pollers()[source]->serve_unattended();
      } else if (has_handler_) {
        handler_();
      }
    }
    if (next_review != never && Clock::now() >= next_review) {
      // Cleared first, so that a lease which is taken meanwhile is either seen or sets it again.
      reviewing_ = false;
      for (Poller* poller : pollers()) {
        if (poller->review_lease()) reviewing_ = true;
      }
      next_review = never;
    }
    if (next_review == never && reviewing_) next_review = Clock::now() + review_interval;
  }
}

}  // namespace dapl
