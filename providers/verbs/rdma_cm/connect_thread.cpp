#include "providers/verbs/rdma_cm/connect_thread.hpp"

#include <cerrno>
#include <chrono>
#include <utility>

namespace dapl::verbs {
namespace {

/// Time for a live peer's TCP to answer. Interrupting the call sooner could close a socket that the
/// peer has yet to accept, and Soft-iWARP on the peer then corrupts its listener. The destructor
/// waits this out itself, because a process that exited meanwhile would close the socket too.
constexpr std::chrono::milliseconds grace{200};

}  // namespace

ConnectThread::ConnectThread(Reactor& reactor, rdma_cm_id& id, const rdma_conn_param& parameters,
                             std::function<void(int)> done)
    : id_(id),
      parameters_(parameters),
      end_of_grace_(Clock::now() + grace),
      watch_(reactor, [this, done = std::move(done)](std::uint32_t) mutable {
        watch_.stop();
        std::exchange(done, nullptr)(result_);
      }) {
  watch_.start(finished_.descriptor(), EPOLLIN);
  thread_ = Thread("dapl-connect", Thread::Runs::library_code, [this] { run(); });
}

ConnectThread::~ConnectThread() {
  // Cancelling is the only way to interrupt a system call on a thread that blocks every signal.
  // rdma_connect holds no lock and no memory while it is in the kernel.
  if (!thread_.join_until(end_of_grace_) && !returned_) thread_.cancel();
  thread_.join();
}

void ConnectThread::run() {
  result_ = rdma_connect(&id_, &parameters_) == 0 ? 0 : errno;
  returned_ = true;
  finished_.ring();
}

}  // namespace dapl::verbs
