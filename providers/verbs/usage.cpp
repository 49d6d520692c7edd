#include "providers/verbs/usage.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "dapl/provider/descriptor.hpp"

namespace dapl::verbs {
namespace {

/// Removes netlink attributes from `rest` up to the first of this type, and returns its value.
std::optional<std::string_view> take_attribute(std::string_view& rest, int type) {
  while (rest.size() >= sizeof(nlattr)) {
    nlattr header{};
    std::memcpy(&header, rest.data(), sizeof header);
    if (header.nla_len < sizeof header || header.nla_len > rest.size()) break;
    const std::string_view value = rest.substr(sizeof header, header.nla_len - sizeof header);
    rest.remove_prefix(std::min<std::size_t>(NLA_ALIGN(header.nla_len), rest.size()));
    if ((header.nla_type & NLA_TYPE_MASK) == type) return value;
  }
  return std::nullopt;
}

std::string_view attribute(std::string_view attributes, int type) {
  return take_attribute(attributes, type).value_or("");
}

std::optional<std::uint64_t> count_in_summary(std::string_view summary, std::string_view kind) {
  while (const auto entry = take_attribute(summary, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY)) {
    const std::string_view name = attribute(*entry, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME);
    const std::string_view value = attribute(*entry, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR);
    std::uint64_t count = 0;
    if (name.substr(0, name.find('\0')) != kind || value.size() != sizeof count) continue;
    std::memcpy(&count, value.data(), sizeof count);
    return count;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> objects_on_device(int device_index, std::string_view kind) noexcept {
  if (device_index < 0) return std::nullopt;
  const Descriptor kernel = Descriptor::open(
      [] { return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_RDMA); });
  constexpr std::uint16_t command = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET);
  const struct {
    nlmsghdr header;
    nlattr attribute;
    int index;
  } question{{sizeof question, command, NLM_F_REQUEST, 1, 0},
             {sizeof(nlattr) + sizeof(int), RDMA_NLDEV_ATTR_DEV_INDEX},
             device_index};
  if (!kernel || send(kernel.get(), &question, sizeof question, 0) < 0) return std::nullopt;

  // The kernel has answered by the time that send returns.
  struct {
    nlmsghdr header;
    std::array<char, 2048> attributes;
  } answer{};
  const ssize_t size = recv(kernel.get(), &answer, sizeof answer, 0);
  if (size < NLMSG_HDRLEN || answer.header.nlmsg_type != command) return std::nullopt;
  const std::string_view attributes(answer.attributes.data(), size - NLMSG_HDRLEN);
  return count_in_summary(attribute(attributes, RDMA_NLDEV_ATTR_RES_SUMMARY), kind);
}

std::optional<std::uint64_t> pinned_bytes() noexcept {
  const Descriptor status =
      Descriptor::open([] { return open("/proc/self/status", O_RDONLY | O_CLOEXEC); });
  std::array<char, 4096> text{};
  if (!status || read(status.get(), text.data(), text.size() - 1) < 0) return std::nullopt;
  constexpr std::string_view label = "\nVmPin:";
  const char* line = std::strstr(text.data(), label.data());
  if (line == nullptr) return std::nullopt;
  return std::strtoull(line + label.size(), nullptr, 10) * 1024;
}

std::optional<std::uint64_t> pinned_bytes_limit() noexcept {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace dapl::verbs
