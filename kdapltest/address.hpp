#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <string>

namespace kdapltest {

/// In digits, as -s takes it. `address` may be null.
inline std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  const bool known =
      address != nullptr && getnameinfo(address, sizeof(sockaddr_storage), host.data(), host.size(),
                                        nullptr, 0, NI_NUMERICHOST) == 0;
  return known ? host.data() : "an unknown address";
}

}  // namespace kdapltest
