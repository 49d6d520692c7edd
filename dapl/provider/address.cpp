#include "dapl/provider/address.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <system_error>

#include "dapl/provider/descriptor.hpp"
#include "dapl/provider/error.hpp"
#include "dat/registry/config_tokenizer.hpp"
#include "dat/registry/interfaces.hpp"

namespace dapl {
namespace {

constexpr DAT_RETURN no_address = dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);

/// Calls a function of dat/registry/interfaces.hpp, and turns what it throws into an Error.
template <class Result>
Result ask_kernel(Result (*query)()) {
  try {
    return query();
  } catch (const std::system_error& failure) {
    throw Error::from_errno(failure.code().value(), DAT_RESOURCE_DEVICE,
                            "cannot list the network interfaces");
  }
}

Address from_kernel(const dat::SocketAddress& address) {
  return Address::from(&address.any).value();
}

dat::AddressRank rank_of(const Address& address) { return dat::rank_of(*address.get()); }

/// Empty if a sandbox or the kernel forbids the family.
Descriptor datagram_socket(sa_family_t family) {
  Descriptor result =
      Descriptor::open([&] { return socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!result && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open a socket");
  }
  return result;
}

/// Whether the kernel would send from this address. Nothing is sent.
bool is_valid_source(const Address& address) {
  const Descriptor probe = datagram_socket(address.family());
  return probe && bind(probe.get(), address.with_port(0).get(), address.size()) == 0 &&
         connect(probe.get(), address.get(), address.size()) == 0;
}

Error interface_is_down(const std::string& name) {
  return {no_address, "interface %s is down; try \"ip link set %s up\"", name.c_str(),
          name.c_str()};
}

/// Lists no interfaces, so that it works where netlink sockets are forbidden.
Address address_of_loopback() {
  const Descriptor control = datagram_socket(AF_INET);
  ifreq request{.ifr_ifrn = {"lo"}};
  if (control && ioctl(control.get(), SIOCGIFFLAGS, &request) == 0 &&
      (request.ifr_flags & IFF_UP) == 0) {
    throw interface_is_down("lo");
  }
  return Address::loopback();
}

Address address_of_interface(const dat::Interface& interface) {
  if (!interface.up) throw interface_is_down(interface.name);
  if (interface.addresses.empty()) {
    throw Error(no_address, "interface %s has no IP address; give it one with \"ip address add\"",
                interface.name.c_str());
  }
  return from_kernel(interface.addresses.front());
}

/// One item of a list such as "ib0,192.0.2.0/24". An address alone is a subnet of one.
class Selector {
 public:
  explicit Selector(const std::string& text) : text_(text) {
    const std::size_t slash = text.find('/');
    const std::string host = text.substr(0, slash);
    for (const int family : {AF_INET, AF_INET6}) {
      if (inet_pton(family, host.c_str(), network_.data()) == 1) family_ = family;
    }
    const unsigned width = family_ == AF_INET ? 32 : 128;
    prefix_length_ = width;
    if (slash == std::string::npos) return;
    const char* const last = text.data() + text.size();
    const auto [end, failure] = std::from_chars(text.data() + slash + 1, last, prefix_length_);
    if (family_ == AF_UNSPEC || failure != std::errc() || end != last || prefix_length_ > width) {
      throw Error(dat::error(DAT_INVALID_PARAMETER),
                  "\"%s\" is not a subnet; write one like 192.0.2.0/24",
                  dat::escaped(text).c_str());
    }
  }

  [[nodiscard]] bool matches(const dat::Interface& interface,
                             const dat::SocketAddress& address) const {
    if (family_ == AF_UNSPEC) return interface.name == text_;
    if (family_ != address.any.sa_family) return false;
    const auto* bytes = family_ == AF_INET
                            ? reinterpret_cast<const std::uint8_t*>(&address.v4.sin_addr)
                            : address.v6.sin6_addr.s6_addr;
    for (unsigned bit = 0; bit < prefix_length_; ++bit) {
      if (((bytes[bit / 8] ^ network_[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
    }
    return true;
  }

 private:
  std::string text_;
  int family_ = AF_UNSPEC;  // for the name of an interface
  std::array<std::uint8_t, sizeof(in6_addr)> network_{};
  unsigned prefix_length_;
};

Address address_from_list(const std::string& list) {
  // Every item is parsed first, so that a mistake shows on every host of a cluster.
  std::string items = list;
  std::ranges::replace(items, ',', ' ');
  std::vector<Selector> selectors;
  for (const std::string& item : dat::words_of(items)) selectors.emplace_back(item);

  const std::vector<dat::Interface> interfaces = ask_kernel(dat::ranked_interfaces);
  for (const Selector& selector : selectors) {
    for (const dat::Interface& interface : interfaces) {
      for (const dat::SocketAddress& address : interface.addresses) {
        // Every interface that is up has a link-local IPv6 address, so that is no sign of set-up.
        const bool configured = dat::rank_of(address.any) != dat::AddressRank::link_local_ipv6;
        if (interface.has_carrier && configured && selector.matches(interface, address)) {
          return from_kernel(address);
        }
      }
    }
  }
  throw Error(no_address,
              "no interface with a working link and an address matches \"%s\"; see \"ip address\"",
              dat::escaped(list).c_str());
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
  return *std::ranges::min_element(candidates, {}, [](const Address& address) {
    // A peer that resolves the same name expects IPv4, of ::1 and 127.0.0.1 too.
    return std::pair(rank_of(address), address.family() != AF_INET);
  });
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
  if (name == "lo") return address_of_loopback();
  if (name.find_first_of(",/") != std::string::npos) return address_from_list(name);
  const std::vector<dat::Interface> interfaces = ask_kernel(dat::network_interfaces);
  const auto named = std::ranges::find(interfaces, name, &dat::Interface::name);
  if (named != interfaces.end()) return address_of_interface(*named);
  if (interfaces.empty() && if_nametoindex(name.c_str()) != 0) {
    throw Error(no_address,
                "cannot find the address of %s where netlink sockets are forbidden; give the "
                "address itself",
                name.c_str());
  }
  return address_of_host(name);
}

Address Address::external() {
  const std::optional<dat::Interface> interface = ask_kernel(dat::external_interface);
  return interface ? address_of_interface(*interface) : loopback();
}

std::vector<Address> Address::all_of_this_host() {
  std::vector<Address> addresses;
  for (const dat::Interface& interface : ask_kernel(dat::ranked_interfaces)) {
    if (!interface.up) continue;
    std::ranges::transform(interface.addresses, std::back_inserter(addresses), from_kernel);
  }
  std::erase_if(addresses, [](const Address& address) { return address.is_loopback(); });
  std::ranges::stable_sort(addresses, {}, rank_of);
  return addresses;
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

bool Address::is_loopback() const noexcept { return rank_of(*this) == dat::AddressRank::loopback; }

bool Address::is_local() const {
  if (is_loopback()) return true;
  const std::vector<dat::Interface> interfaces = ask_kernel(dat::network_interfaces);
  if (interfaces.empty()) return is_valid_source(*this);
  return std::ranges::any_of(interfaces, [this](const dat::Interface& interface) {
    return std::ranges::any_of(interface.addresses,
                               [this](auto& address) { return same_host(from_kernel(address)); });
  });
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const void* host = family() == AF_INET ? static_cast<const void*>(&storage_.v4.sin_addr)
                                         : static_cast<const void*>(&storage_.v6.sin6_addr);
  return inet_ntop(family(), host, buffer.data(), buffer.size()) != nullptr ? buffer.data() : "?";
}

Instance::Instance(std::string_view text) {
  const std::vector<std::string> words = dat::words_of(text);
  if (!words.empty()) name = words[0];
  if (words.size() > 2) option = words[2];
  if (words.size() < 2) return;
  const std::string_view number = words[1];
  const auto [end, failure] = std::from_chars(number.begin(), number.end(), port);
  if (failure != std::errc() || end != number.end()) {
    throw Error(dat::error(DAT_INVALID_PARAMETER), "\"%s\" in the instance data is no port number",
                dat::escaped(number).c_str());
  }
}

}  // namespace dapl
