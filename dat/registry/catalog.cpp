#include "dat/registry/catalog.hpp"

#include <strings.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/host.hpp"
#include "dat/registry/library.hpp"

namespace dat {

namespace {

constexpr std::string_view tcp_prefix = "tcp-";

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

bool same_major(Api entry, Api wanted) {
  return entry.family == wanted.family && entry.major == wanted.major;
}

/// kDAPL is a front over the same plug-ins, so it can make do with a site's uDAPL entries.
bool serves_major(Api entry, Api wanted) {
  return same_major(entry, wanted) || (wanted == kdapl_2_0 && same_major(entry, udapl_2_0));
}

bool serves(const Entry& entry, const Request& request) {
  // Our plug-ins are thread-safe whatever the entry says.
  const bool safe = entry.thread_safe || maker_of(entry.library) == Maker::dapple;
  return entry.is_default && entry.name == request.name && serves_major(entry.api, request.api) &&
         entry.api.minor >= request.api.minor && (safe || !request.thread_safe);
}

bool needs_rdma_device(const Entry& entry) {
  return is_openfabrics(maker_of(entry.library)) || entry.library.ends_with(verbs_library);
}

std::string first_word(const std::string& text) { return text.substr(0, text.find(' ')); }

/// The interfaces of a distribution's dat.conf, which nobody means as host names.
bool is_stock_interface_name(std::string_view word) {
  const std::string_view letters = word.substr(0, word.find_first_of("0123456789"));
  return (letters == "ib" || letters == "eth" || letters == "mic") && letters != word &&
         word.find_first_of(".-") == std::string_view::npos;
}

bool looks_absent(const Entry& entry, const std::vector<RdmaDevice>& devices,
                  const std::vector<Interface>& interfaces) {
  if (!needs_rdma_device(entry)) return false;
  const std::string word = first_word(entry.instance_data);
  const bool address = word.find('.') != std::string::npos || std::ranges::count(word, ':') > 1;
  return devices.empty() ||
         (!address && std::ranges::count(devices, word, &RdmaDevice::name) == 0 &&
          std::ranges::count(interfaces, word, &Interface::name) == 0);
}

DAT_RETURN not_found(DAT_RETURN_SUBTYPE subtype, const Request& request, const std::string& cause) {
  return fail(error(DAT_PROVIDER_NOT_FOUND, subtype), "cannot open \"%s\": %s",
              escaped(request.name).c_str(), cause.c_str());
}

DAT_RETURN explain_mismatch(const ConfigFile& config, const Entry& entry, const Request& request) {
  const std::string line = config.place(entry.line);
  if (!serves_major(entry.api, request.api) || entry.api.minor < request.api.minor) {
    DAT_RETURN_SUBTYPE subtype = DAT_MINOR_NOT_FOUND;
    if (entry.api.family != request.api.family) subtype = DAT_NAME_NOT_REGISTERED;
    if (entry.api.major != request.api.major) subtype = DAT_MAJOR_NOT_FOUND;
    const std::string wanted = to_string(request.api);
    return not_found(subtype, request,
                     line + " offers it for " + to_string(entry.api) + ", but this program uses " +
                         wanted + "; add a " + wanted + " line");
  }
  if (!entry.is_default) {
    return not_found(DAT_NAME_NOT_REGISTERED, request,
                     line + " marks it nondefault; write default there");
  }
  return not_found(DAT_THREAD_SAFETY_NOT_FOUND, request,
                   line + " marks it nonthreadsafe, but this program needs threadsafe");
}

}  // namespace

std::optional<Entry> find_built_in(std::string_view name) {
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

std::vector<Entry> built_in_entries() {
  std::vector<Entry> entries;
  for (const RdmaDevice& device : rdma_devices()) {
    const unsigned usual = default_port(device);
    entries.push_back(verbs_entry(device.name, device, usual));
    for (const RdmaPort& port : device.ports) {
      if (port.number != usual && has_letter(port)) {
        entries.push_back(verbs_entry(lettered_name(device, port), device, port.number));
      }
    }
  }
  for (const Interface& interface : network_interfaces()) {
    if (interface.up && !interface.loopback && (interface.has_ipv4 || interface.has_ipv6)) {
      entries.push_back(tcp_entry(interface));
    }
  }
  for (const char* name : {"tcp", "shm"}) entries.push_back(find_built_in(name).value());
  return entries;
}

std::vector<Entry> candidates(const ConfigFile& config, const Request& request) {
  std::vector<Entry> entries;
  std::ranges::copy_if(config.entries, std::back_inserter(entries),
                       [&](const Entry& entry) { return serves(entry, request); });
  std::ranges::stable_sort(entries, {}, [&](const Entry& entry) {
    return std::tuple(entry.api.family != request.api.family,
                      entry.thread_safe != request.thread_safe, entry.api.minor);
  });
  if (entries.empty()) {
    if (auto entry = find_built_in(request.name)) entries.push_back(*std::move(entry));
  }
  return entries;
}

DAT_RETURN explain_miss(const ConfigFile& config, const Request& request) {
  const Entry* nearest = nullptr;
  for (const Entry& entry : config.entries) {
    if (entry.name == request.name &&
        (nearest == nullptr || serves_major(entry.api, request.api))) {
      nearest = &entry;
    }
  }
  const auto skipped = std::ranges::find(config.skipped, request.name, &SkippedLine::name);
  if (skipped != config.skipped.end()) {
    return not_found(DAT_NAME_NOT_REGISTERED, request,
                     config.place(skipped->line) + " was skipped: " + skipped->cause);
  }
  if (nearest != nullptr) return explain_mismatch(config, *nearest, request);

  constexpr std::size_t most_shown = 8;
  std::string cause = "no adapter has that name";
  if (!config.refusal.empty()) cause += " (" + config.refusal + ')';
  const std::vector<Entry> entries = listed_entries(config, request.api, most_shown);
  const std::string wanted(request.name);
  for (const Entry& entry : entries) {
    if (strcasecmp(entry.name.c_str(), wanted.c_str()) == 0) {
      return not_found(DAT_NAME_NOT_REGISTERED, request,
                       cause + "; did you mean \"" + escaped(entry.name) + "\"?");
    }
  }
  for (std::size_t i = 0; i < std::min(entries.size(), most_shown); ++i) {
    cause += (i == 0 ? "; there are " : ", ") + escaped(entries[i].name);
  }
  if (entries.size() > most_shown) cause += " and more, which datinfo lists";
  return not_found(DAT_NAME_NOT_REGISTERED, request, cause);
}

std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room) {
  std::vector<Entry> entries;
  std::unordered_set<std::string> names;
  for (const Entry& entry : config.entries) {
    if (entry.is_default && same_major(entry.api, api) && entry.api.minor >= api.minor &&
        names.insert(entry.name).second) {
      entries.push_back(entry);
    }
  }
  for (Entry& entry : built_in_entries()) {
    entry.api = api;
    if (names.insert(entry.name).second) entries.push_back(std::move(entry));
  }
  if (entries.size() > room) {
    const std::vector<RdmaDevice> devices = rdma_devices();
    const std::vector<Interface> interfaces = network_interfaces();
    std::ranges::stable_partition(
        entries, [&](const Entry& entry) { return !looks_absent(entry, devices, interfaces); });
  }
  return entries;
}

bool looks_absent(const Entry& entry) {
  return looks_absent(entry, rdma_devices(), network_interfaces());
}

std::string missing_device(const Entry& entry) {
  if (!needs_rdma_device(entry)) return {};
  const std::vector<RdmaDevice> devices = rdma_devices();
  if (devices.empty()) return "this host has no RDMA device";
  const std::string word = first_word(entry.instance_data);
  if (std::ranges::count(devices, word, &RdmaDevice::name) != 0) return {};
  if (maker_of(entry.library) == Maker::openfabrics_device) {
    return "this host has no RDMA device \"" + escaped(word) + '"';
  }
  if (is_stock_interface_name(word) &&
      std::ranges::count(network_interfaces(), word, &Interface::name) == 0) {
    return "this host has no interface \"" + escaped(word) + '"';
  }
  return {};
}

}  // namespace dat
