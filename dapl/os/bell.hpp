#pragma once

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <utility>

#include "dapl/provider/descriptor.hpp"
#include "dapl/provider/error.hpp"

namespace dapl {

/// A descriptor that is readable from ring() until clear(). Both need the IA's lock, and so avoid
/// the C library's wrappers, which are cancellation points.
class Bell {
 public:
  Bell() : event_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
    if (!event_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot create an eventfd");
  }

  int descriptor() const noexcept { return event_.get(); }

  void ring() noexcept {
    // Written even if rung already: a consumer may have read its CNO's descriptor itself.
    const std::uint64_t one = 1;
    syscall(SYS_write, event_.get(), &one, sizeof one);
    rung_ = true;
  }

  void clear() noexcept {
    std::uint64_t count = 0;
    if (std::exchange(rung_, false)) syscall(SYS_read, event_.get(), &count, sizeof count);
  }

 private:
  Descriptor event_;
  bool rung_ = false;
};

}  // namespace dapl
