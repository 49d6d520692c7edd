#pragma once

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "dapl/provider/descriptor.hpp"
#include "dapl/provider/error.hpp"

namespace dapl {

/// A descriptor that is readable from ring() until clear(). Any thread may call either, and neither
/// is a cancellation point. Constructing one throws Error.
class Bell {
 public:
  Bell() : event_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
    if (!event_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an eventfd");
  }

  int descriptor() const noexcept { return event_.get(); }

  void ring() noexcept {
    const std::uint64_t one = 1;
    syscall(SYS_write, event_.get(), &one, sizeof one);
  }

  void clear() noexcept {
    std::uint64_t count = 0;
    syscall(SYS_read, event_.get(), &count, sizeof count);
  }

 private:
  Descriptor event_;
};

}  // namespace dapl
