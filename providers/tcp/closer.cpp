#include "providers/tcp/closer.hpp"

#include <exception>
#include <utility>

namespace dapl::tcp {
namespace {

using namespace std::chrono_literals;

constexpr auto sweep_interval = 100ms;
/// How long a peer may take nothing. After that the kernel goes on trying by itself.
constexpr auto progress_timeout = 60s;

}  // namespace

Closer::Closer(Reactor& reactor) noexcept
    : reactor_(reactor), sweeper_(reactor, [this] {
        if (!sweep()) sweeper_.start(sweep_interval);
      }) {}

void Closer::close(Socket socket, BufferPool::Pointer final_output) noexcept {
  // So few bytes are a closing notice or the end of a request that never completed. Neither has to
  // be waited for, and a socket with nothing in flight has room for them.
  if (socket.undelivered() == 0 &&
      (!final_output || final_output->bytes().size() <= min_frame_size)) {
    if (final_output) socket.write(final_output->bytes());
    // With the FIN sent first, the peer sees an orderly end even if a reset follows.
    socket.end_output();
    return;
  }
  try {
    Closing& closing = closing_.emplace_front(*this, std::move(socket), std::move(final_output));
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
  closing_.remove_if([](Closing& closing) { return closing.advance() || closing.may_close(); });
  return closing_.empty();
}

Closer::Closing::Closing(Closer& closer, Socket closed, BufferPool::Pointer final_output) noexcept
    : socket(std::move(closed)),
      unwritten(std::move(final_output)),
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

bool Closer::Closing::may_close() noexcept {
  const std::size_t left = socket.undelivered();
  // The FIN counts as one byte, and the kernel delivers it even after the socket is closed.
  if (!unwritten && left <= 1) return true;
  const Deadline now = Clock::now();
  if (std::exchange(undelivered, left) != left || deadline == never)
    deadline = now + progress_timeout;
  return now > deadline;
}

}  // namespace dapl::tcp
