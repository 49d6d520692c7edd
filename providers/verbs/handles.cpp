#include "providers/verbs/handles.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <span>

#include "dapl/provider/error.hpp"

namespace dapl::verbs {
namespace {

/// Occupies whichever of the descriptors 0, 1 and 2 the consumer has closed. If rdma-core were
/// given one, the consumer's next printf would be a command to the kernel, and rdma-core offers no
/// way to move a descriptor afterwards. The fence keeps another thread's guard from overlapping
/// this one.
class StandardStreamsGuard {
 public:
  explicit StandardStreamsGuard(const ForkFence& /*held*/) noexcept {
    while (count_ < occupied_.size()) {
      // Reads and writes fail on it with EBADF, as they did while it was closed.
      const int descriptor = open("/", O_PATH | O_CLOEXEC);
      if (descriptor > STDERR_FILENO) close(descriptor);
      if (descriptor < 0 || descriptor > STDERR_FILENO) break;
      occupied_[count_++] = descriptor;
    }
  }
  StandardStreamsGuard(const StandardStreamsGuard&) = delete;
  StandardStreamsGuard& operator=(const StandardStreamsGuard&) = delete;
  ~StandardStreamsGuard() {
    const int saved = errno;
    for (const int descriptor : std::span(occupied_).first(count_)) close(descriptor);
    errno = saved;
  }

 private:
  std::array<int, 3> occupied_{};
  std::size_t count_ = 0;
};

// The first descriptor of each object is the one that delivers events, and is made non-blocking.
std::array<int, 2> descriptors(const ibv_context& context) {
  return {context.async_fd, context.cmd_fd};
}
std::array<int, 1> descriptors(const ibv_comp_channel& channel) { return {channel.fd}; }
std::array<int, 1> descriptors(const rdma_event_channel& channel) { return {channel.fd}; }

template <class T, class Close>
void close_fenced(ForkFence& fence, T* object, Close close) {
  for (const int descriptor : descriptors(*object)) fence.forget(descriptor);
  close(object);
}

template <class T, class Open, class Close>
Owned<T> open_fenced(Open open, Close close) {
  ForkFence fence;
  const StandardStreamsGuard guard(fence);
  T* object = open();
  if (object == nullptr) return nullptr;
  bool ready = fcntl(descriptors(*object).front(), F_SETFL, O_NONBLOCK) == 0;
  for (const int each : descriptors(*object)) ready = ready && fence.close_in_children(each);
  if (ready) return Owned<T>(object);
  close_fenced(fence, object, close);
  errno = ENOMEM;
  return nullptr;
}

}  // namespace

void Destroy::operator()(ibv_context* context) const noexcept {
  ForkFence fence;
  close_fenced(fence, context, ibv_close_device);
}

void Destroy::operator()(ibv_comp_channel* channel) const noexcept {
  ForkFence fence;
  close_fenced(fence, channel, ibv_destroy_comp_channel);
}

void Destroy::operator()(rdma_event_channel* channel) const noexcept {
  ForkFence fence;
  close_fenced(fence, channel, rdma_destroy_event_channel);
}

Owned<ibv_context> open_context(ibv_device& device) noexcept {
  return open_fenced<ibv_context>([&] { return ibv_open_device(&device); }, ibv_close_device);
}

Owned<ibv_comp_channel> open_completion_channel(ibv_context& context) noexcept {
  return open_fenced<ibv_comp_channel>([&] { return ibv_create_comp_channel(&context); },
                                       ibv_destroy_comp_channel);
}

Owned<rdma_event_channel> open_event_channel() noexcept {
  return open_fenced<rdma_event_channel>(rdma_create_event_channel, rdma_destroy_event_channel);
}

int bind_address(rdma_cm_id& id, Address address) noexcept {
  const ForkFence fence;
  const StandardStreamsGuard guard(fence);
  return rdma_bind_addr(&id, address.get());
}

void check(int result, const char* attempt) {
  // Some calls return the error number, and others -1.
  if (result != 0) {
    throw Error::from_errno(result > 0 ? result : errno, DAT_RESOURCE_TEP, "%s", attempt);
  }
}

}  // namespace dapl::verbs
