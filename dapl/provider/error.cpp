#include "dapl/provider/error.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <optional>

#include "dapl/os/errno_map.hpp"

namespace dapl {
namespace {

/// Empty if there is none.
std::optional<std::uintmax_t> limit_of(int resource) noexcept {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

Error out_of_descriptors(DAT_RETURN code, const char* attempt) noexcept {
  return {code,
          "%s: all %ju file descriptors of this process (RLIMIT_NOFILE) are in use; "
          "raise \"ulimit -n\"",
          attempt, limit_of(RLIMIT_NOFILE).value_or(0)};
}

Error out_of_memory(DAT_RETURN code, const char* attempt) noexcept {
  const auto address_space = limit_of(RLIMIT_AS);
  const auto data = limit_of(RLIMIT_DATA);
  if (!address_space && !data) {
    return {code,
            "%s: out of memory, though this process has no limit of its own; ask for shorter "
            "queues, or see \"free\" and the limit of its cgroup",
            attempt};
  }
  const bool data_is_lower = data && (!address_space || *data < *address_space);
  return {code,
          "%s: out of memory, of which this process may have %ju KiB (%s); raise \"ulimit -%c\"",
          attempt,
          (data_is_lower ? data : address_space).value_or(0) / 1024,
          data_is_lower ? "RLIMIT_DATA" : "RLIMIT_AS",
          data_is_lower ? 'd' : 'v'};
}

Error explain(int number, DAT_RETURN code, const char* attempt) noexcept {
  if (number == EMFILE) return out_of_descriptors(code, attempt);
  if (number == ENOMEM) return out_of_memory(code, attempt);
  if (number == ENFILE) {
    return {code, "%s: the system has run out of file descriptors; raise the sysctl fs.file-max",
            attempt};
  }
  std::array<char, 128> meaning{};
  return {code, "%s: %s", attempt, strerror_r(number, meaning.data(), meaning.size())};
}

}  // namespace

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

  Error error = explain(number, code_for_errno(number, resource), attempt.data());
  error.system_error_ = number;
  return error;
}

}  // namespace dapl
