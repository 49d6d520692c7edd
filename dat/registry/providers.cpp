#include "dat/registry/providers.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/locks.hpp"

namespace dat {

namespace {

/// Under data_mutex. Never destroyed: providers unregister from their own destructors.
std::list<Provider>& providers() {
  static auto* const list = new std::list<Provider>;
  return *list;
}

/// Marks this thread as being inside a provider's init or fini. Needs loading_mutex.
class Loading {
 public:
  Loading(const Entry& for_entry, DAT_PROVIDER_FINI_FUNC with_fini)
      : entry(for_entry), fini(with_fini) {
    current = this;
  }
  Loading(const Loading&) = delete;
  Loading& operator=(const Loading&) = delete;
  ~Loading() { current = nullptr; }

  static inline thread_local const Loading* current = nullptr;
  const Entry& entry;
  const DAT_PROVIDER_FINI_FUNC fini;
};

Entry entry_of(const DAT_PROVIDER_INFO& info) {
  return {.name = std::string(info.ia_name, strnlen(info.ia_name, DAT_NAME_MAX_LENGTH - 1)),
          .api = {Api::Family::user, info.dapl_version_major, info.dapl_version_minor},
          .thread_safe = info.is_thread_safe != DAT_FALSE};
}

/// Whether two entries have the same DAT_PROVIDER_INFO.
bool same_key(const Entry& left, const Entry& right) {
  return left.name == right.name && left.api.major == right.api.major &&
         left.api.minor == right.api.minor && left.thread_safe == right.thread_safe;
}

bool is_self_registered(const Provider& provider) { return provider.entry.library.empty(); }

template <class Predicate>
Lease lease_if(Predicate wanted) {
  const std::lock_guard lock(data_mutex());
  const auto provider = std::ranges::find_if(providers(), wanted);
  if (provider == providers().end()) return nullptr;
  ++provider->leases;
  return Lease(&*provider);
}

/// Calls the fini of each foreign provider that we loaded and that nobody uses any more.
void retire_idle_providers() {
  const std::lock_guard loading_lock(loading_mutex());
  std::list<Provider> idle;
  {
    const std::lock_guard lock(data_mutex());
    for (auto next = providers().begin(); next != providers().end();) {
      const auto provider = next++;
      if (provider->leases == 0 && !provider->native && provider->fini != nullptr) {
        idle.splice(idle.end(), providers(), provider);
      }
    }
  }
  for (const Provider& provider : idle) {
    const Loading loading(provider.entry, provider.fini);
    const DAT_PROVIDER_INFO info = info_of(provider.entry);
    provider.fini(&info);
  }
}

}  // namespace

void LeaseEnd::operator()(Provider* provider) const noexcept {
  {
    const std::lock_guard lock(data_mutex());
    if (--provider->leases != 0 || provider->native) return;
  }
  retire_idle_providers();
}

Lease lease_provider(const Entry& entry, const void* front, std::string& failure) {
  const auto loaded_for_entry = [&](const Provider& provider) {
    return same_key(provider.entry, entry) && provider.entry.library == entry.library &&
           provider.entry.instance_data == entry.instance_data;
  };
  if (Lease lease = lease_if(loaded_for_entry)) return lease;

  // Outside our locks: the library's constructors may call the registry.
  Library library = load_library(entry.library, front);
  if (library.init == nullptr) {
    failure = std::move(library.failure);
    return nullptr;
  }

  const std::lock_guard loading_lock(loading_mutex());
  if (Lease lease = lease_if(loaded_for_entry)) return lease;
  const std::string earlier_failure = last_failure();
  set_last_failure({});
  {
    const Loading loading(entry, library.fini);
    const DAT_PROVIDER_INFO info = info_of(entry);
    library.init(&info, entry.instance_data.c_str());
  }
  Lease lease = lease_if(loaded_for_entry);
  if (lease == nullptr) {
    failure = *last_failure() != '\0' ? last_failure()
                                      : escaped(entry.library) + " loaded, but did not register it";
  }
  set_last_failure(earlier_failure);
  return lease;
}

Lease lease_self_registered(const Request& request) {
  return lease_if([&](const Provider& provider) {
    const Entry& entry = provider.entry;
    return is_self_registered(provider) && entry.name == request.name &&
           entry.api.major == request.api.major && entry.api.minor >= request.api.minor &&
           (entry.thread_safe || !request.thread_safe);
  });
}

std::vector<Entry> self_registered_entries(Api api) {
  const std::lock_guard lock(data_mutex());
  std::vector<Entry> entries;
  for (const Provider& provider : providers()) {
    if (is_self_registered(provider) && provider.entry.api.major == api.major &&
        (provider.native || api.family == Api::Family::user)) {
      entries.push_back(provider.entry);
    }
  }
  return entries;
}

DAT_RETURN register_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info,
                             bool native) {
  Provider added{&table, native, entry_of(info)};
  const Loading* loading = Loading::current;
  if (loading != nullptr && same_key(loading->entry, added.entry)) {
    added.entry = loading->entry;
    added.fini = loading->fini;
  }
  {
    const std::lock_guard lock(data_mutex());
    // Native tables stay, so after an edit of dat.conf one key may have several.
    const auto clashes = [&](const Provider& provider) {
      return same_key(provider.entry, added.entry) &&
             (is_self_registered(added) || provider.table == &table ||
              !(native || provider.native));
    };
    if (std::ranges::none_of(providers(), clashes)) {
      providers().push_back(std::move(added));
      return DAT_SUCCESS;
    }
  }
  return fail(error(DAT_PROVIDER_ALREADY_REGISTERED), "a provider is already registered as \"%s\"",
              escaped(added.entry.name).c_str());
}

DAT_RETURN unregister_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info) {
  const Entry key = entry_of(info);
  // A provider that calls this from its fini has been taken off the list already.
  if (Loading::current != nullptr && same_key(Loading::current->entry, key)) return DAT_SUCCESS;

  std::unique_lock lock(data_mutex());
  const auto provider = std::ranges::find_if(providers(), [&](const Provider& candidate) {
    return candidate.table == &table && same_key(candidate.entry, key);
  });
  const bool registered = provider != providers().end();
  if (registered && provider->leases == 0) {
    providers().erase(provider);
    return DAT_SUCCESS;
  }
  lock.unlock();
  const std::string name = escaped(key.name);
  if (registered) {
    return fail(error(DAT_PROVIDER_IN_USE), "provider \"%s\" still has an open IA", name.c_str());
  }
  return fail(error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED),
              "that provider is not registered as \"%s\"", name.c_str());
}

bool is_loading_provider() { return Loading::current != nullptr; }

DAT_PROVIDER_INFO info_of(const Entry& entry) {
  DAT_PROVIDER_INFO info{.dapl_version_major = entry.api.major,
                         .dapl_version_minor = entry.api.minor,
                         .is_thread_safe = entry.thread_safe ? DAT_TRUE : DAT_FALSE};
  entry.name.copy(info.ia_name, DAT_NAME_MAX_LENGTH - 1);
  return info;
}

}  // namespace dat
