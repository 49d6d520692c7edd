#include "dat/registry/built_in.hpp"

#include <algorithm>
#include <cstdlib>

#include "dat/registry/host.hpp"
#include "dat/registry/interfaces.hpp"
#include "dat/registry/library.hpp"
#include "dat/registry/probe.hpp"

namespace dat {

namespace {

Entry built_in(std::string_view name, const char* library, std::string instance_data) {
  return {.name = std::string(name), .library = library, .instance_data = std::move(instance_data)};
}

Entry verbs_entry(std::string_view name, const RdmaDevice& device, unsigned port) {
  return built_in(name, verbs_library, device.name + ' ' + std::to_string(port));
}

Entry tcp_entry(const Interface& interface) {
  return built_in(std::string(tcp_prefix) + interface.name, tcp_library, interface.name + " 0");
}

/// The port that a device's bare name stands for.
unsigned default_port(const RdmaDevice& device) {
  const auto active = std::ranges::find_if(device.ports, &RdmaPort::active);
  return active == device.ports.end() ? 1 : active->number;
}

std::string lettered_name(const RdmaDevice& device, const RdmaPort& port) {
  return device.name + static_cast<char>('a' + port.number - 1);
}

bool has_letter(const RdmaPort& port) { return port.number >= 1 && port.number <= 26; }

/// The RDMA device that "auto" stands for: that of the chosen interface, or else the first.
std::optional<Entry> automatic_device() {
  const char* const interface = secure_getenv("DAPL_AUTO_INTERFACE");
  if (interface == nullptr || *interface == '\0') return first_usable_rdma_device();
  Entry entry = built_in("auto", verbs_library, std::string(interface) + " 0");
  if (device_entries(Ports::active).empty() || !can_open(entry, nullptr)) return std::nullopt;
  return entry;
}

}  // namespace

std::optional<Entry> find_built_in(std::string_view name) {
  if (name == "auto") {
    Entry entry = automatic_device().value_or(software_entry());
    entry.name = name;
    return entry;
  }
  if (name == "shm") return built_in(name, shm_library, "");
  if (name == "tcp") return built_in(name, tcp_library, "lo 0");
  if (name.starts_with(tcp_prefix)) {
    for (const Interface& interface : network_interfaces()) {
      if (interface.name == name.substr(tcp_prefix.size())) return tcp_entry(interface);
    }
  }
  std::optional<Entry> by_letter;
  for (const RdmaDevice& device : rdma_devices()) {
    if (device.name == name) return verbs_entry(name, device, default_port(device));
    for (const RdmaPort& port : device.ports) {
      if (has_letter(port) && lettered_name(device, port) == name) {
        by_letter = verbs_entry(name, device, port.number);
      }
    }
  }
  return by_letter;
}

std::vector<Entry> device_entries(Ports which) {
  std::vector<Entry> entries;
  for (const RdmaDevice& device : rdma_devices()) {
    if (!device.has_connections) continue;
    if (which == Ports::active && std::ranges::none_of(device.ports, &RdmaPort::active)) continue;
    const unsigned usual = default_port(device);
    entries.push_back(verbs_entry(device.name, device, usual));
    for (const RdmaPort& port : device.ports) {
      if (port.number != usual && has_letter(port) && (which == Ports::all || port.active)) {
        entries.push_back(verbs_entry(lettered_name(device, port), device, port.number));
      }
    }
  }
  return entries;
}

Entry software_entry() { return built_in("auto", auto_library, ""); }

std::vector<Entry> built_in_entries() {
  std::vector<Entry> entries = device_entries(Ports::all);
  entries.push_back(find_built_in("auto").value());
  for (const Interface& interface : ranked_interfaces()) {
    if (!interface.loopback && interface.is_usable()) entries.push_back(tcp_entry(interface));
  }
  for (const char* name : {"tcp", "shm"}) entries.push_back(find_built_in(name).value());
  return entries;
}

}  // namespace dat
