// The provider tables that are registered, and how long each stays.
//
// A provider is native if it is built on Dapple's core, and foreign otherwise. A native table, once
// loaded, stays registered, so the registry need not know when its IAs close. A foreign one
// gets its dat_provider_fini when its last IA closes.
#pragma once

#include <dat2/dat_registry.h>

#include <memory>
#include <string>
#include <vector>

#include "dat/registry/catalog.hpp"
#include "dat/registry/entry.hpp"
#include "dat/registry/library.hpp"

namespace dat {

struct Provider {
  const DAT_PROVIDER* table;
  bool native;
  Entry entry;  // its library is empty if the provider registered itself, with no entry
  DAT_PROVIDER_FINI_FUNC fini = nullptr;
  unsigned leases = 0;
};

/// A Lease is a counted reference, which keeps a provider registered.
struct LeaseEnd {
  void operator()(Provider* provider) const noexcept;
};
using Lease = std::unique_ptr<Provider, LeaseEnd>;

/// The provider for an entry, loaded and initialised if need be. Null, with a `failure`, if its
/// library does not load or does not register.
Lease lease_provider(const Entry& entry, const void* front, std::string& failure);

/// A provider that registered with no entry in dat.conf, or null.
Lease lease_self_registered(const Request& request);
std::vector<Entry> self_registered_entries(Api api);

DAT_RETURN register_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info, bool native);
DAT_RETURN unregister_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info);

/// Whether this thread is in a dat_provider_init or dat_provider_fini that our registry called.
bool is_loading_provider();

DAT_PROVIDER_INFO info_of(const Entry& entry);

}  // namespace dat
