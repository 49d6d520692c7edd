// The names that plug-ins have registered, each with its standard provider table.

#include "dapl/api/providers.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "dapl/api/entry.hpp"
#include "dapl/os/immortal.hpp"

namespace dapl {
namespace {

struct Tables {
  Tables() noexcept {
    api::install_ia_calls(standard, native);
    api::install_event_calls(standard, native);
    api::install_endpoint_calls(standard, native);
    api::install_connection_calls(standard);
    api::install_transfer_calls(standard);
    api::install_memory_calls(standard, native);
    api::install_binding_calls(standard, native);
    api::install_srq_calls(standard);
    api::install_extension_calls(standard);
    standard.extension = &native;
  }

  DAT_PROVIDER standard{};
  dat::NativeCalls native{};
};
const Tables tables;

struct Entry {
  Provider provider;
  bool registered = false;
};

constinit std::mutex entries_mutex;
constinit Immortal<std::vector<std::unique_ptr<Entry>>> entries;

[[gnu::constructor]] void watch_forks() {
  const auto unlock = [] { entries_mutex.unlock(); };
  pthread_atfork([] { entries_mutex.lock(); }, unlock, unlock);
}

bool same(const DAT_PROVIDER_INFO& one, const DAT_PROVIDER_INFO& other) {
  return std::strcmp(one.ia_name, other.ia_name) == 0 &&
         one.dapl_version_major == other.dapl_version_major &&
         one.dapl_version_minor == other.dapl_version_minor &&
         one.is_thread_safe == other.is_thread_safe;
}

/// OpenFabrics' registry registers a name anew after each last close, so entries are reused.
Entry& claim_entry(TransportFactory factory, const DAT_PROVIDER_INFO& info,
                   const char* instance_data) {
  const std::lock_guard guard(entries_mutex);
  auto found = std::ranges::find_if(*entries, [&](const auto& entry) {
    const Provider& provider = entry->provider;
    return !entry->registered && provider.factory == factory && same(provider.info, info) &&
           provider.instance_data == instance_data;
  });
  if (found == entries->end()) {
    entries->push_back(
        std::make_unique<Entry>(Entry{{tables.standard, info, instance_data, factory}}));
    found = std::prev(entries->end());
    (*found)->provider.table.device_name = (*found)->provider.info.ia_name;
  }
  (*found)->registered = true;
  return **found;
}

template <class Matches>
Entry* find_registered(Matches matches) {
  const std::lock_guard guard(entries_mutex);
  const auto found = std::ranges::find_if(
      *entries, [&](const auto& entry) { return entry->registered && matches(entry->provider); });
  return found != entries->end() ? found->get() : nullptr;
}

void release(Entry& entry) {
  const std::lock_guard guard(entries_mutex);
  entry.registered = false;
}

}  // namespace

void add_provider(std::uint32_t interface_version, TransportFactory factory,
                  const DAT_PROVIDER_INFO* info, const char* instance_data) noexcept {
  if (info == nullptr) return;
  try {
    if (interface_version != transport_interface_version) {
      throw Error(dat::error(DAT_PROVIDER_NOT_FOUND),
                  "%s: its plug-in was built for version %u of the transport interface, and this "
                  "library has version %u; rebuild the plug-in",
                  info->ia_name, interface_version, transport_interface_version);
    }
    Entry& entry = claim_entry(factory, *info, instance_data != nullptr ? instance_data : "");
    if (dat::announce_provider(entry.provider.table, *info) != DAT_SUCCESS) release(entry);
  } catch (...) {
    api::report_exception(nullptr);
  }
}

void remove_provider(const DAT_PROVIDER_INFO* info) noexcept {
  if (info == nullptr) return;
  Entry* entry = find_registered([info](const Provider& each) { return same(each.info, *info); });
  if (entry != nullptr && dat::withdraw_provider(entry->provider.table, *info) == DAT_SUCCESS) {
    release(*entry);
  }
}

// Several entries can share a name. Our registry passes the table's own string to say which.
const Provider& api::provider_named(const char* name) {
  if (name == nullptr) throw Error(dat::invalid_parameter(DAT_INVALID_ARG1), "the name is null");
  const Entry* entry =
      find_registered([name](const Provider& each) { return each.table.device_name == name; });
  if (entry == nullptr) {
    entry = find_registered(
        [name](const Provider& each) { return std::strcmp(each.info.ia_name, name) == 0; });
  }
  if (entry == nullptr) {
    throw Error(dat::error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED),
                "no plug-in has registered the name %s", name);
  }
  return entry->provider;
}

}  // namespace dapl
