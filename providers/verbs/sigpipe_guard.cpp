#include "providers/verbs/sigpipe_guard.hpp"

#include <cerrno>
#include <csignal>
#include <ctime>

#include "dat/base/cancel_state.hpp"

namespace dapl::verbs {
namespace {

sigset_t only_sigpipe() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  return set;
}

bool sigpipe_is_pending() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
}

}  // namespace

SigpipeGuard::SigpipeGuard(const ibv_context* context) noexcept {
  if (context == nullptr || context->device->transport_type != IBV_TRANSPORT_IWARP) return;
  const sigset_t sigpipe = only_sigpipe();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  unblocks_ = sigismember(&before, SIGPIPE) == 0;
  // One that is pending already is the consumer's, and the driver's would merge with it.
  discards_ = unblocks_ || !sigpipe_is_pending();
}

SigpipeGuard::~SigpipeGuard() {
  if (!discards_) return;
  const int saved = errno;
  const dat::CancelState no_cancel;
  const sigset_t sigpipe = only_sigpipe();
  const timespec at_once{};
  sigtimedwait(&sigpipe, nullptr, &at_once);
  if (unblocks_) pthread_sigmask(SIG_UNBLOCK, &sigpipe, nullptr);
  errno = saved;
}

}  // namespace dapl::verbs
