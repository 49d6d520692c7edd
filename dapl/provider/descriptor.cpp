#include "dapl/provider/descriptor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <new>
#include <vector>

#include "dapl/os/immortal.hpp"

namespace dapl {
namespace {

constinit std::mutex fork_mutex;
constinit Immortal<std::vector<bool>> noted;

void close_noted() {
  for (std::size_t number = 0; number < noted->size(); ++number) {
    if ((*noted)[number]) close(static_cast<int>(number));
  }
  noted->clear();
  fork_mutex.unlock();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); }, close_noted);
}

}  // namespace

ForkFence::ForkFence() noexcept : lock_(fork_mutex) {}

// NOLINTBEGIN(readability-convert-member-functions-to-static): the object is the proof of the lock.
bool ForkFence::close_in_children(int descriptor) noexcept {
  const auto index = static_cast<std::size_t>(descriptor);
  try {
    if (index >= noted->size()) noted->resize(index + 1);
  } catch (const std::bad_alloc&) {
    return false;
  }
  (*noted)[index] = true;
  return true;
}

void ForkFence::forget(int descriptor) noexcept {
  const auto index = static_cast<std::size_t>(descriptor);
  if (index < noted->size()) (*noted)[index] = false;
}

std::size_t ForkFence::noted_descriptors() const noexcept {
  return static_cast<std::size_t>(std::count(noted->begin(), noted->end(), true));
}
// NOLINTEND(readability-convert-member-functions-to-static)

Descriptor::Descriptor(ForkFence& fence, int number) noexcept : number_(number) {
  // A consumer that has closed a standard stream may later open it again, over whatever is there.
  if (number_ >= 0 && number_ <= STDERR_FILENO) {
    number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    // A limit that leaves no higher number gives EINVAL.
    const int failure = errno == EINVAL ? EMFILE : errno;
    close(number);
    errno = failure;
  }
  if (number_ < 0 || fence.close_in_children(number_)) return;
  close(std::exchange(number_, -1));
  errno = ENOMEM;
}

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const int saved = errno;
  ForkFence fence;
  fence.forget(number_);
  close(number_);
  errno = saved;
}

}  // namespace dapl
