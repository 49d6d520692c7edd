#include "providers/tcp/closer.hpp"

#include <exception>
#include <utility>

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

constexpr auto sweep_interval = 100ms;
/// How long a peer may take nothing. After that the kernel goes on trying by itself.
constexpr auto patience = 60s;

}  // namespace

Closer::Closer(Reactor& reactor) noexcept
    : reactor_(reactor), sweeper_(reactor, [this] {
        if (!sweep()) sweeper_.start(sweep_interval);
      }) {}

void Closer::close(Socket socket, BufferPool::Loan last_words) noexcept {
  // So few bytes are a closing notice or the end of a request that never completed. Neither has to
  // be waited for, and a socket with nothing in flight has room for them.
  if (socket.undelivered() == 0 && (!last_words || last_words->bytes().size() <= min_frame_size)) {
    if (last_words) socket.write(last_words->bytes());
    // With the FIN sent first, the peer sees an orderly end even if a reset follows.
    socket.end_output();
    return;
  }
  try {
    Closing& closing = closing_.emplace_front(*this, std::move(socket), std::move(last_words));
    closing.place = closing_.begin();
    if (closing.advance()) return closing_.pop_front();
  } catch (const std::bad_alloc&) {
    socket.end_output();
    return;
  }
  if (!sweeper_.running()) sweeper_.start(sweep_interval);
}

std::size_t Closer::undelivered() const noexcept {
  std::size_t total = 0;
  for (const Closing& closing : closing_) total += closing.undelivered;
  return total;
}

bool Closer::sweep() noexcept {
  closing_.remove_if([](Closing& closing) { return closing.advance() || closing.overdue(); });
  return closing_.empty();
}

Closer::Closing::Closing(Closer& closer, Socket closed, BufferPool::Loan last_words) noexcept
    : socket(std::move(closed)),
      unwritten(std::move(last_words)),
      watch(closer.reactor_, [this, &closer](std::uint32_t) {
        if (advance()) closer.closing_.erase(place);
      }) {}

bool Closer::Closing::advance() noexcept {
  if (unwritten) {
    const Transfer written = socket.write(unwritten->bytes());
    if (written.error != 0 && !written.would_block()) return true;
    unwritten->drop(written.count);
    if (unwritten->empty()) unwritten.reset();
  }
  if (!unwritten && !std::exchange(output_ended, true)) socket.end_output();

  // Once the peer has ended its own output, nothing can provoke a reset.
  const Transfer discarded = socket.discard_input();
  if (discarded.count == 0 && !discarded.would_block()) return true;
  try {
    watch.start(socket.get(), unwritten ? EPOLLIN | EPOLLOUT : EPOLLIN);
  } catch (const std::exception&) {
    watch.stop();  // The sweeps do the same work, only later.
  }
  return false;
}

bool Closer::Closing::overdue() noexcept {
  const std::size_t left = socket.undelivered();
  // The FIN counts as a byte, and the kernel sees to it alone.
  if (!unwritten && left <= 1) return true;
  const Deadline now = Clock::now();
  if (std::exchange(undelivered, left) != left || deadline == never) deadline = now + patience;
  return now > deadline;
}

}  // namespace dapl::tcp
