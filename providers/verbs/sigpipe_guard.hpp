#pragma once

#include <infiniband/verbs.h>

namespace dapl::verbs {

/// Soft-iWARP writes to its socket on the caller's thread and without MSG_NOSIGNAL, so a peer that
/// has gone would kill the consumer. This discards a SIGPIPE that is raised while it lives.
class SigpipeGuard {
 public:
  /// Does nothing unless `context` is that of an iWARP device.
  explicit SigpipeGuard(const ibv_context* context) noexcept;
  SigpipeGuard(const SigpipeGuard&) = delete;
  SigpipeGuard& operator=(const SigpipeGuard&) = delete;
  /// Leaves errno as it is.
  ~SigpipeGuard();

 private:
  bool discards_ = false;
  bool unblocks_ = false;
};

}  // namespace dapl::verbs
