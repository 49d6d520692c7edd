#pragma once

#include <rdma/rdma_cma.h>

#include <atomic>
#include <functional>

#include "dapl/os/bell.hpp"
#include "dapl/os/thread.hpp"
#include "dapl/provider/reactor.hpp"

namespace dapl::verbs {

/// Calls rdma_connect on a thread of its own. Soft-iWARP makes its TCP connection inside that call,
/// which takes minutes if the peer is silent.
class ConnectThread {
 public:
  /// The reactor calls `done` with 0 or an errno, and `done` may destroy this object. The private
  /// data in `parameters` must outlive it. Throws Error.
  ConnectThread(Reactor& reactor, rdma_cm_id& id, const rdma_conn_param& parameters,
                std::function<void(int)> done);
  ConnectThread(const ConnectThread&) = delete;
  ConnectThread& operator=(const ConnectThread&) = delete;
  /// Interrupts the call, which keeps both the identifier and the queue pair from being destroyed.
  /// A call that has only just begun gets a moment to return by itself.
  ~ConnectThread();

 private:
  /// Not noexcept: cancellation unwinds through it.
  void run();

  rdma_cm_id& id_;
  rdma_conn_param parameters_;
  Deadline end_of_grace_;
  std::atomic<int> result_ = 0;
  std::atomic<bool> returned_ = false;
  Bell finished_;
  Watch watch_;
  Thread thread_;
};

}  // namespace dapl::verbs
