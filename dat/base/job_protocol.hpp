// How a running IA tells datinfo about itself.
//
// Each IA listens on a Unix stream socket with the abstract name "dapl-job/PID/NUMBER". It answers
// its own user and root with lines of tab-separated fields, reads nothing, and hangs up. The first
// field names the kind of line, and each of the others is KEY=VALUE. A reader ignores what it does
// not know.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

namespace dat::job {

inline constexpr std::string_view name_prefix = "dapl-job/";

/// The last line of a whole answer.
inline constexpr std::string_view end_line = "end\n";

struct SocketName {
  explicit SocketName(std::string_view name) noexcept
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(&address.sun_path[1], sizeof address.sun_path - 1)) {}

  const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

}  // namespace dat::job
