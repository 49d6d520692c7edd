#pragma once

#include <pthread.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <functional>

#include "dapl/provider/descriptor.hpp"
#include "dapl/provider/reactor.hpp"

namespace dapl::verbs {

/// Calls rdma_connect on a thread of its own. Soft-iWARP makes its TCP connection inside that call,
/// which takes minutes if the peer is silent.
class Dialler {
 public:
  /// `done` gets 0 or an errno, from the reactor, and may destroy the dialler. The private data
  /// must outlive it. Throws Error.
  Dialler(Reactor& reactor, rdma_cm_id& id, const rdma_conn_param& parameters,
          std::function<void(int)> done);
  Dialler(const Dialler&) = delete;
  Dialler& operator=(const Dialler&) = delete;
  /// Ends the call, which holds both the identifier and the queue pair. One that has only just
  /// begun gets a moment to return by itself.
  ~Dialler();

 private:
  static void* dial(void* self);

  rdma_cm_id& id_;
  rdma_conn_param parameters_;
  Deadline end_of_grace_;
  std::atomic<int> result_ = 0;
  std::atomic<bool> returned_ = false;
  Descriptor finished_;
  Watch watch_;
  pthread_t thread_{};
};

}  // namespace dapl::verbs
