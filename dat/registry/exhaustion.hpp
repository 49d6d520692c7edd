#pragma once

#include <cerrno>
#include <system_error>

namespace dat {

/// For a system call that has just failed. Running out of descriptors or memory must not be
/// mistaken for a missing file, library or device.
inline void throw_if_exhausted(const char* what) {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    throw std::system_error(errno, std::generic_category(), what);
  }
}

}  // namespace dat
