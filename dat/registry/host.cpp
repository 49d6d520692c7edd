#include "dat/registry/host.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "dat/registry/built_in.hpp"
#include "dat/registry/exhaustion.hpp"
#include "dat/registry/probe.hpp"

namespace dat {

namespace {

std::vector<std::string> names_in(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (directory == nullptr) {
    throw_if_exhausted("cannot list the RDMA devices");
    return {};
  }
  std::vector<std::string> names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names, [](const std::string& left, const std::string& right) {
    return strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return names;
}

// The kernel writes an enumeration to sysfs as in "4: ACTIVE".
constexpr char active_port = '4', channel_adapter = '1', iwarp_adapter = '4';

/// 0 if the file cannot be read.
char first_letter_of(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return '\0';
  char letter = '\0';
  if (read(descriptor, &letter, 1) != 1) letter = '\0';
  close(descriptor);
  return letter;
}

}  // namespace

std::vector<RdmaDevice> rdma_devices() {
  const std::string root = "/sys/class/infiniband/";
  std::vector<RdmaDevice> devices;
  for (const std::string& name : names_in(root)) {
    RdmaDevice& device = devices.emplace_back(RdmaDevice{name});
    const char type = first_letter_of(root + name + "/node_type");
    device.has_connections = type == channel_adapter || type == iwarp_adapter;
    const std::string ports = root + name + "/ports/";
    for (const std::string& port : names_in(ports)) {
      const auto number = static_cast<unsigned>(std::strtoul(port.c_str(), nullptr, 10));
      device.ports.push_back({number, first_letter_of(ports + port + "/state") == active_port});
    }
  }
  return devices;
}

std::optional<Entry> first_usable_rdma_device() {
  for (const Entry& entry : device_entries(Ports::active)) {
    if (can_open(entry, nullptr)) return entry;
  }
  return std::nullopt;
}

}  // namespace dat
