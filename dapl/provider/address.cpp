#include "dapl/provider/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <vector>

#include "dapl/provider/error.hpp"

namespace dapl {
namespace {

constexpr DAT_RETURN no_address = dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);

struct Interface {
  std::string name;
  bool up;
  std::optional<Address> address;
};

std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    found.push_back(
        {each->ifa_name, (each->ifa_flags & IFF_UP) != 0, Address::from(each->ifa_addr)});
  }
  return found;
}

/// Consumers pass on only 16 bytes of an address, and a link-local one means nothing to a peer.
int preference(const Address& address) {
  if (address.family() == AF_INET) return 2;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address.get());
  return IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) ? 0 : 1;
}

std::optional<Address> address_of_interface(const std::string& name) {
  bool exists = false;
  std::vector<Address> candidates;
  for (const Interface& each : interfaces()) {
    if (each.name != name) continue;
    if (!each.up) {
      throw Error(no_address, "interface %s is down; try \"ip link set %s up\"", name.c_str(),
                  name.c_str());
    }
    exists = true;
    if (each.address) candidates.push_back(*each.address);
  }
  if (!exists) return std::nullopt;
  if (candidates.empty()) {
    throw Error(no_address, "interface %s has no IP address; give it one with \"ip address add\"",
                name.c_str());
  }
  return *std::ranges::max_element(candidates, {}, preference);
}

Address address_of_host(const std::string& name) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int failure = getaddrinfo(name.c_str(), nullptr, &wanted, &first);
  if (failure == EAI_MEMORY) throw std::bad_alloc();
  if (failure != 0) {
    throw Error(no_address, "\"%s\" is not an interface, host name or address of this host",
                dat::escaped(name).c_str());
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Address> candidates;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const auto address = Address::from(each->ai_addr);
    if (address && address->is_local()) candidates.push_back(*address);
  }
  if (candidates.empty()) {
    throw Error(no_address, "no interface of this host has the address %s; see \"ip address\"",
                dat::escaped(name).c_str());
  }
  return *std::ranges::max_element(candidates, {}, preference);
}

}  // namespace

std::optional<Address> Address::from(const sockaddr* address) noexcept {
  if (address == nullptr) return std::nullopt;
  // A consumer may keep an address in a byte array, so assume no alignment.
  const void* bytes = address;
  Address result;
  std::memcpy(&result.storage_, bytes, sizeof(sockaddr_in));
  if (result.family() == AF_INET) {
    std::ranges::fill(result.storage_.v4.sin_zero, 0);
    return result;
  }
  if (result.family() != AF_INET6) return std::nullopt;
  std::memcpy(&result.storage_, bytes, sizeof(sockaddr_in6));
  if (!IN6_IS_ADDR_V4MAPPED(&result.storage_.v6.sin6_addr)) return result;
  Address plain = loopback().with_port(result.port());
  plain.storage_.v4.sin_addr.s_addr = result.storage_.v6.sin6_addr.s6_addr32[3];
  return plain;
}

Address Address::loopback() noexcept {
  Address result;
  result.storage_.v4.sin_family = AF_INET;
  result.storage_.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return result;
}

Address Address::of_this_host(const std::string& name) {
  if (const auto address = address_of_interface(name)) return *address;
  return address_of_host(name);
}

socklen_t Address::size() const noexcept {
  return family() == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

// Both families keep the port at the same offset.
std::uint16_t Address::port() const noexcept { return ntohs(storage_.v4.sin_port); }

Address Address::with_port(std::uint16_t port) const noexcept {
  Address result = *this;
  result.storage_.v4.sin_port = htons(port);
  return result;
}

bool Address::same_host(const Address& other) const noexcept {
  if (family() != other.family()) return false;
  if (family() == AF_INET) return storage_.v4.sin_addr.s_addr == other.storage_.v4.sin_addr.s_addr;
  return IN6_ARE_ADDR_EQUAL(&storage_.v6.sin6_addr, &other.storage_.v6.sin6_addr);
}

bool Address::is_wildcard() const noexcept {
  return family() == AF_INET ? storage_.v4.sin_addr.s_addr == htonl(INADDR_ANY)
                             : IN6_IS_ADDR_UNSPECIFIED(&storage_.v6.sin6_addr);
}

bool Address::is_loopback() const noexcept {
  return family() == AF_INET ? ntohl(storage_.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool Address::is_local() const {
  return is_loopback() || std::ranges::any_of(interfaces(), [this](const Interface& each) {
           return each.address && same_host(*each.address);
         });
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const void* host = family() == AF_INET ? static_cast<const void*>(&storage_.v4.sin_addr)
                                         : static_cast<const void*>(&storage_.v6.sin6_addr);
  return inet_ntop(family(), host, buffer.data(), buffer.size()) != nullptr ? buffer.data() : "?";
}

Instance::Instance(std::string_view text) {
  const auto next_word = [&text] {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    const std::string_view word = text.substr(0, text.find_first_of(" \t"));
    text.remove_prefix(word.size());
    return word;
  };
  name = next_word();
  const std::string_view number = next_word();
  option = next_word();
  if (number.empty()) return;
  const auto [end, failure] = std::from_chars(number.begin(), number.end(), port);
  if (failure != std::errc() || end != number.end()) {
    throw Error(dat::error(DAT_INVALID_PARAMETER), "\"%s\" in the instance data is no port number",
                dat::escaped(number).c_str());
  }
}

}  // namespace dapl
