#include "providers/soft/acceptor.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <utility>

namespace dapl::soft {
namespace {

using namespace std::chrono_literals;

/// A connection has this long to send its request, however many others are waiting for its place.
constexpr auto min_age_to_evict = 100ms;
constexpr auto back_off_time = 20ms;

/// Peers that connect and send nothing must leave most descriptors to the consumer.
std::size_t pending_limit() noexcept {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<rlim_t>(descriptors.rlim_cur / 8, 8, 512);
}

}  // namespace

Acceptor::Entry::Entry(Acceptor& acceptor, std::unique_ptr<Pending> accepted) noexcept
    : connection(std::move(accepted)),
      watch(acceptor.adapter_.reactor(), [this, &acceptor](std::uint32_t) {
        if (read_request(*this)) acceptor.pending_.erase(position);
      }) {}

Acceptor::Acceptor(TransportHost& adapter, int socket, Qualifier qualifier, Clock::duration timeout,
                   Accept accept)
    : adapter_(adapter),
      socket_(socket),
      qualifier_(qualifier),
      timeout_(timeout),
      accept_(std::move(accept)),
      max_pending_(pending_limit()),
      watch_(adapter.reactor(), [this](std::uint32_t) { accept_one(); }),
      back_off_timer_(adapter.reactor(), [this] { resume(); }),
      expiry_timer_(adapter.reactor(), [this] { expire(); }) {
  watch_.start(socket_, EPOLLIN);
}

// Only one for each turn of the reactor: its next turn costs less than an accept() that fails.
void Acceptor::accept_one() noexcept try {
  if (pending_.size() >= max_pending_ && !evict()) return back_off();
  if (auto connection = accept_()) {
    shortage_reported_ = false;
    return add(std::move(connection));
  }
  const int error = errno;
  if (error != EAGAIN && error != ECONNABORTED && error != EINTR && !evict()) {
    report_shortage(error);
  }
} catch (const std::bad_alloc&) {
  report_shortage(ENOMEM);
}

void Acceptor::add(std::unique_ptr<Pending> connection) {
  Entry& entry = pending_.emplace_back(*this, std::move(connection));
  entry.position = std::prev(pending_.end());
  if (read_request(entry)) return pending_.pop_back();
  if (!expiry_timer_.running()) expiry_timer_.start(timeout_);
}

bool Acceptor::read_request(Entry& entry) noexcept try {
  entry.watch.stop();
  if (entry.connection->read_request()) return true;
  entry.watch.start(entry.connection->descriptor(), EPOLLIN);
  return false;
} catch (const std::exception& failure) {
  entry.connection->log_drop(failure.what());
  return true;
}

bool Acceptor::evict() noexcept {
  if (pending_.empty() || Clock::now() < pending_.front().accepted_at + min_age_to_evict) {
    return false;
  }
  drop_oldest("it has sent no request, and others are waiting");
  return true;
}

void Acceptor::drop_oldest(const char* cause) noexcept {
  // If this process was the slow one, the request may have arrived unnoticed.
  if (!read_request(pending_.front())) pending_.front().connection->log_drop(cause);
  pending_.pop_front();
}

void Acceptor::expire() noexcept {
  while (!pending_.empty()) {
    const Deadline deadline = pending_.front().accepted_at + timeout_;
    if (Clock::now() < deadline) return expiry_timer_.start(deadline);
    drop_oldest("it sent no request in time");
  }
}

void Acceptor::report_shortage(int error) noexcept {
  back_off();
  if (std::exchange(shortage_reported_, true)) return;
  const Error failure =
      Error::from_errno(error, DAT_RESOURCE_DEVICE,
                        "connection requests for qualifier %" PRIu64 " must wait", qualifier_);
  dat::log(dat::Topic::error, "%s: %s", adapter_.name().c_str(), failure.what());
}

// The socket stays readable while peers wait in the kernel's backlog, so watching it would spin.
void Acceptor::back_off() noexcept {
  watch_.stop();
  back_off_timer_.start(back_off_time);
}

void Acceptor::resume() noexcept try { watch_.start(socket_, EPOLLIN); } catch (const Error&) {
  back_off();
}

}  // namespace dapl::soft
