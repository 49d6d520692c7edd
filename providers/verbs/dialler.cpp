#include "providers/verbs/dialler.hpp"

#include <sys/eventfd.h>

#include <cerrno>
#include <chrono>

#include "dapl/os/timespec.hpp"
#include "dapl/provider/error.hpp"
#include "providers/verbs/thread.hpp"

namespace dapl::verbs {
namespace {

/// Time for a live peer's TCP to answer. Interrupting the call just then closes a socket that the
/// peer has yet to accept, and Soft-iWARP takes that for the end of its listener and corrupts it.
/// The caller does the waiting, since a process that exited meanwhile would close the socket too.
constexpr std::chrono::milliseconds grace{200};

}  // namespace

Dialler::Dialler(Reactor& reactor, rdma_cm_id& id, const rdma_conn_param& parameters,
                 std::function<void(int)> done)
    : id_(id),
      parameters_(parameters),
      end_of_grace_(Clock::now() + grace),
      watch_(reactor, [this, done = std::move(done)](std::uint32_t) mutable {
        watch_.stop();
        std::exchange(done, nullptr)(result_);
      }) {
  finished_ = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); });
  if (!finished_) throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot create an eventfd");
  watch_.start(finished_.get(), EPOLLIN);

  const int failure = create_thread(thread_, dial, this);
  if (failure != 0) throw Error::from_errno(failure, DAT_RESOURCE_TEP, "cannot start a thread");
}

Dialler::~Dialler() {
  const timespec until = to_timespec(end_of_grace_.time_since_epoch());
  if (pthread_clockjoin_np(thread_, nullptr, CLOCK_MONOTONIC, &until) == 0) return;
  // Cancelling is the one way to interrupt a system call that takes no signal from the consumer.
  // rdma_connect holds no lock and no memory while it is in the kernel.
  if (!returned_) pthread_cancel(thread_);
  pthread_join(thread_, nullptr);
}

void* Dialler::dial(void* self) {
  auto& dialler = *static_cast<Dialler*>(self);
  dialler.result_ = rdma_connect(&dialler.id_, &dialler.parameters_) == 0 ? 0 : errno;
  dialler.returned_ = true;
  eventfd_write(dialler.finished_.get(), 1);
  return nullptr;
}

}  // namespace dapl::verbs
