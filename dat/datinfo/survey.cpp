#include "dat/datinfo/survey.hpp"

#include <dat2/dapple.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "dat/base/diagnostics.hpp"
#include "dat/datinfo/session.hpp"
#include "dat/registry/built_in.hpp"
#include "dat/registry/catalog.hpp"
#include "dat/registry/hardware.hpp"
#include "dat/registry/host.hpp"
#include "dat/registry/interfaces.hpp"
#include "dat/registry/library.hpp"

namespace datinfo {

namespace {

/// "tcp" for libdapl-tcp.so.2, and the file name for another maker's library.
std::string provider_label(std::string_view library) {
  const std::string_view file = library.substr(library.rfind('/') + 1);
  if (dat::maker_of(file) != dat::Maker::dapple) return dat::escaped(file);
  const std::string_view stem = file.substr(0, file.find(".so"));
  return dat::escaped(stem.substr(stem.find('-') + 1));
}

std::string address_text(const sockaddr* address) {
  if (address == nullptr) return {};
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size =
      address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  if (getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return {};
  }
  return text.data();
}

/// Needs the named attributes.
void read_link(const sockaddr& address, Adapter& adapter) {
  adapter.address_rank = dat::rank_of(address);
  if (adapter.provider == "shm") return;
  if (const auto interface = interface_with(address)) {
    adapter.link = link_of(*interface);
    // The entry may name an address or a subnet, which hides the interface until now.
    if (adapter.cause.empty()) adapter.cause = link_fault(*interface);
    if (!adapter.cause.empty()) adapter.state = State::down;
  }
  const auto attribute = [&](std::string_view name) {
    const auto found =
        std::ranges::find(adapter.attributes, name, [](auto& each) { return each.first; });
    return found == adapter.attributes.end() ? std::string() : found->second;
  };
  if (const std::string port = attribute("DAT_IB_PORT_NUMBER"); !port.empty()) {
    if (!adapter.link.megabits_per_second) {
      adapter.link.megabits_per_second = port_speed(attribute("DAT_IB_DEVICE_NAME"), port);
    }
  }
}

void read_attributes(const Session& session, Adapter& adapter) {
  const DAT_IA_ATTR ia = session.ia().attributes();
  const DAT_PROVIDER_ATTR provider = session.ia().provider_attributes();
  adapter.address = address_text(ia.ia_address_ptr);
  adapter.limits = {
      {"max_dto_per_ep", ia.max_dto_per_ep},
      {"max_iov_segments_per_dto", ia.max_iov_segments_per_dto},
      {"max_iov_segments_per_rdma_read", ia.max_iov_segments_per_rdma_read},
      {"max_iov_segments_per_rdma_write", ia.max_iov_segments_per_rdma_write},
      {"max_message_size", ia.max_message_size},
      {"max_rdma_size", ia.max_rdma_size},
      {"max_rdma_read_per_ep_in", ia.max_rdma_read_per_ep_in},
      {"max_rdma_read_per_ep_out", ia.max_rdma_read_per_ep_out},
      {"max_evd_qlen", ia.max_evd_qlen},
      {"max_recv_per_srq", ia.max_recv_per_srq},
      {"max_lmr_block_size", ia.max_lmr_block_size},
      {"max_private_data_size", provider.max_private_data_size},
  };
  const auto add_named = [&](const DAT_NAMED_ATTR* first, DAT_COUNT count) {
    if (first == nullptr || count <= 0) return;
    for (const auto& [name, value] : std::span(first, count)) {
      if (name == nullptr || value == nullptr) continue;
      std::string key = dat::escaped(name);
      if (std::ranges::none_of(adapter.attributes, [&](auto& seen) { return seen.first == key; })) {
        adapter.attributes.emplace_back(std::move(key), dat::escaped(value));
      }
    }
  };
  add_named(provider.provider_specific_attr, provider.num_provider_specific_attr);
  add_named(ia.transport_attr, ia.num_transport_attr);
  add_named(ia.vendor_attr, ia.num_vendor_attr);
  if (!adapter.address.empty()) read_link(*ia.ia_address_ptr, adapter);
}

void read_usage(const Session& session, Adapter& adapter) {
  DAPPLE_USAGE usage{};
  dapple::check(dapple_ia_usage(session.ia().get(), &usage), "dapple_ia_usage");
  const auto known = [](DAT_UINT64 value) {
    return value == DAPPLE_UNKNOWN ? std::nullopt : std::optional(value);
  };
  const auto add = [&](const char* resource, const DAPPLE_COUNT& count) {
    adapter.usage.push_back({resource, known(count.on_device), known(count.limit)});
  };
  add("endpoints", usage.eps);
  add("connections", usage.connections);
  add("evds", usage.evds);
  add("pzs", usage.pzs);
  add("lmrs", usage.lmrs);
  add("rmrs", usage.rmrs);
  add("srqs", usage.srqs);
  add("locked_bytes", usage.registered_bytes);
}

/// Why the port or interface that an entry names carries no traffic; empty if it does.
std::string target_fault(const dat::Entry& entry) {
  const std::string target = entry.target();
  std::vector<std::string> device_and_port = dat::words_of(entry.instance_data);
  device_and_port.resize(2);
  for (const dat::RdmaDevice& device : dat::rdma_devices()) {
    for (const dat::RdmaPort& port : device.ports) {
      const std::string number = std::to_string(port.number);
      if (!port.active && device_and_port == std::vector{device.name, number}) {
        return "port " + number + " of " + dat::escaped(target) + " is down";
      }
    }
  }
  for (const dat::Interface& interface : dat::network_interfaces()) {
    if (interface.name == target) return link_fault(interface);
  }
  return {};
}

/// The sentence without the adapter's name, which the report gives anyway.
std::string bare_cause(std::string cause, const Adapter& adapter) {
  for (const std::string& name : {adapter.name, '"' + adapter.name + '"'}) {
    const std::string prefix = "cannot open " + name + ": ";
    if (cause.starts_with(prefix)) cause.erase(0, prefix.size());
  }
  return cause;
}

/// Returns whether the entry's provider loads. If so, programs never reach later entries of its
/// name.
bool probe(Adapter& adapter, const dat::Hardware& hardware) {
  const dat::Entry& entry = adapter.entry;
  const bool openfabrics = dat::is_openfabrics(dat::maker_of(entry.library));
  adapter.cause = target_fault(entry);
  if (!adapter.cause.empty()) adapter.state = State::down;
  bool loaded = false;
  try {
    if (adapter.exists()) load_provider(entry);
    loaded = true;
    const Session session(entry);
    if (openfabrics && session.is_native()) adapter.provider = provider_label(dat::verbs_library);
    if (session.is_usable()) read_attributes(session, adapter);
    if (session.is_native()) read_usage(session, adapter);
  } catch (const dapple::Error& failure) {
    adapter.code = failure.code();
    if (adapter.state != State::down) {
      const bool exhausted = failure.type() == DAT_INSUFFICIENT_RESOURCES;
      const bool absent = openfabrics && !exhausted && hardware.looks_absent(entry);
      adapter.state = absent ? State::absent : State::failed;
      adapter.cause = bare_cause(failure.cause(), adapter);
    }
  }
  return loaded;
}

/// Beyond what consumers are offered, this has the interfaces that are down or lack an address.
std::vector<dat::Entry> all_built_in_entries() {
  std::vector<dat::Entry> entries = dat::built_in_entries();
  for (const dat::Interface& interface : dat::network_interfaces()) {
    const std::string name = std::string(dat::tcp_prefix) + interface.name;
    if (interface.loopback || std::ranges::count(entries, name, &dat::Entry::name) != 0) continue;
    if (auto entry = dat::find_built_in(name)) entries.push_back(*std::move(entry));
  }
  return entries;
}

std::vector<dat::Entry> entries_for(const dat::ConfigFile& config,
                                    const std::optional<std::string>& name) {
  std::vector<dat::Entry> entries = config.entries;
  if (!name) {
    std::ranges::move(all_built_in_entries(), std::back_inserter(entries));
    return entries;
  }
  std::erase_if(entries, [&](const dat::Entry& entry) { return entry.name != *name; });
  if (auto entry = dat::find_built_in(*name)) entries.push_back(*std::move(entry));
  // Opening a name that has no entry gets the registry's own explanation.
  if (entries.empty()) entries.push_back({.name = *name, .thread_safe = false});
  return entries;
}

/// Why no program gets an entry; empty if one may. `loaded` has the earlier entries that load.
std::string why_unused(const dat::Entry& entry, const dat::ConfigFile& config,
                       const std::vector<dat::Entry>& loaded) {
  if (!entry.is_default) return "it is marked nondefault";
  if (!is_offered(entry.api))
    return "the APIs are u2.0, u1.2 and k2.0, not " + to_string(entry.api);
  // A line hides a built-in name even if it does not load.
  const bool built_in = entry.line == 0;
  for (const dat::Entry& other : built_in ? config.entries : loaded) {
    if (other.is_default && other.name == entry.name && other.api == entry.api &&
        (built_in || other.thread_safe == entry.thread_safe)) {
      return config.place(other.line) + " has this name and comes first";
    }
  }
  return {};
}

bool may_use(const Adapter& adapter, const std::string& variable) {
  if (adapter.state == State::absent || adapter.state == State::unused) return false;
  if (variable == "DAPL_PORT_RANGE") return true;
  if (variable == "DAPL_AUTO_INTERFACE")
    return adapter.name == "auto" || adapter.provider == "auto";
  if (adapter.is_software()) {
    return (adapter.provider != "shm" && variable.starts_with("DAPL_TCP_")) ||
           (adapter.provider != "tcp" && variable.starts_with("DAPL_SHM_"));
  }
  // The verbs provider lists the variables in force as attributes, and names a bad one when it
  // fails to open. What any other provider reads is not known.
  if (adapter.cause.find(variable) != std::string::npos) return true;
  if (adapter.provider != "verbs") return adapter.state == State::ready;
  return std::ranges::any_of(adapter.attributes,
                             [&](const auto& attribute) { return attribute.first == variable; });
}

}  // namespace

const char* name_of(State state) {
  constexpr std::array names{"ready", "down", "failed", "absent", "unused"};
  return names.at(static_cast<std::size_t>(state));
}

Offer take_offer() {
  Offer offer{.forced = std::string(dat::forced_adapter())};
  // Asking how much room the list needs is a call that fails, and would be logged as one.
  std::vector<DAT_PROVIDER_INFO> infos(dat::current_config()->entries.size() +
                                       dat::built_in_entries().size());
  std::vector<DAT_PROVIDER_INFO*> pointers;
  for (DAT_PROVIDER_INFO& info : infos) pointers.push_back(&info);
  auto count = static_cast<DAT_COUNT>(infos.size());
  if (dat_registry_list_providers(count, &count, pointers.data()) == DAT_SUCCESS) {
    for (const DAT_PROVIDER_INFO& info : std::span(infos).first(count))
      offer.listed.emplace_back(info.ia_name);
  }
  dat::set_last_failure({});
  if (offer.forced.empty()) return offer;
  try {
    const Session session({.name = "any", .thread_safe = false});
  } catch (const dapple::Error& failure) {
    offer.forced_failure = failure.cause();
  }
  unsetenv("DAT_ADAPTER");
  return offer;
}

std::vector<Adapter> survey(const dat::ConfigFile& config, const std::optional<std::string>& name) {
  const dat::Hardware hardware;
  std::vector<Adapter> adapters;
  std::vector<dat::Entry> loaded;
  for (const dat::Entry& entry : entries_for(config, name)) {
    Adapter adapter{.entry = entry,
                    .name = dat::escaped(entry.name),
                    .provider = provider_label(entry.library),
                    .cause = why_unused(entry, config, loaded)};
    if (adapter.exists()) {
      adapter.source = entry.line == 0 ? "built-in" : config.place(entry.line);
      adapter.api = entry.line == 0 ? "any" : to_string(entry.api);
    }
    if (!adapter.cause.empty()) {
      adapter.state = State::unused;
    } else if (probe(adapter, hardware)) {
      loaded.push_back(entry);
    }
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

std::vector<std::string> variables_without_effect(const std::vector<Adapter>& adapters) {
  std::vector<std::string> names;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view setting = *each;
    std::string name = dat::escaped(setting.substr(0, setting.find('=')));
    const auto may_use_it = [&name](const Adapter& adapter) { return may_use(adapter, name); };
    if (name.starts_with("DAPL_") && name != "DAPL_DBG_TYPE" &&
        std::ranges::none_of(adapters, may_use_it)) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace datinfo
