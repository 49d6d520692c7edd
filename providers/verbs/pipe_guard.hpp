#pragma once

#include <infiniband/verbs.h>

namespace dapl::verbs {

/// Soft-iWARP writes to its socket on the caller's thread and without MSG_NOSIGNAL, so a peer that
/// has gone would kill the consumer. This discards a SIGPIPE that is raised while it lives.
class PipeGuard {
 public:
  /// Does nothing unless `context` is that of an iWARP device.
  explicit PipeGuard(const ibv_context* context) noexcept;
  PipeGuard(const PipeGuard&) = delete;
  PipeGuard& operator=(const PipeGuard&) = delete;
  /// Leaves errno as it is.
  ~PipeGuard();

 private:
  bool discards_ = false;
  bool unblocks_ = false;
};

}  // namespace dapl::verbs
