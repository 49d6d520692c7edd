#include "dapl/provider/error.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "dapl/errno_map.hpp"

namespace dapl {

DAT_RETURN code_for_errno(int number, DAT_RETURN_SUBTYPE resource) noexcept {
  const auto* row = std::ranges::find(errno_map, number, &ErrnoRow::number);
  if (row == errno_map.end()) return dat::error(DAT_INTERNAL_ERROR);
  return row->code == dat::no_resources(DAT_NO_SUBTYPE) ? dat::no_resources(resource) : row->code;
}

Error::Error(DAT_RETURN code, const char* format, ...) noexcept : code_(code) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(sentence_.data(), sentence_.size(), format, arguments);
  va_end(arguments);
}

Error Error::from_errno(int number, DAT_RETURN_SUBTYPE resource, const char* format, ...) noexcept {
  std::array<char, 256> attempt{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(attempt.data(), attempt.size(), format, arguments);
  va_end(arguments);

  const DAT_RETURN code = code_for_errno(number, resource);
  rlimit descriptors{};
  if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    return {code,
            "%s: all %llu file descriptors of this process (RLIMIT_NOFILE) are in use; "
            "raise \"ulimit -n\"",
            attempt.data(), static_cast<unsigned long long>(descriptors.rlim_cur)};
  }
  if (number == ENFILE) {
    return {code, "%s: the system has run out of file descriptors; raise the sysctl fs.file-max",
            attempt.data()};
  }
  std::array<char, 128> meaning{};
  return {code, "%s: %s", attempt.data(), strerror_r(number, meaning.data(), meaning.size())};
}

}  // namespace dapl
