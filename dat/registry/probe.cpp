#include "dat/registry/probe.hpp"

#include "dat/base/diagnostics.hpp"
#include "dat/registry/library.hpp"
#include "dat/registry/providers.hpp"

namespace dat {

namespace {

bool opens_an_ia(const DAT_PROVIDER& table) {
  const std::string earlier_failure = last_failure();
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code =
      table.ia_open_func(const_cast<char*>(table.device_name), 1, &async_evd, &ia);
  if (code == DAT_SUCCESS) table.ia_close_func(ia, DAT_CLOSE_ABRUPT_FLAG);
  set_last_failure(earlier_failure);
  // A limit that is too low should be reported by the open, not hidden by a slower adapter.
  return code == DAT_SUCCESS || DAT_GET_TYPE(code) == DAT_INSUFFICIENT_RESOURCES;
}

}  // namespace

bool can_open(const Entry& entry, const void* front) {
  // A provider that lists the adapters while it is initialised holds the lock that loading needs.
  if (is_loading_provider()) return true;

  const Maker maker = maker_of(entry.library);
  if (maker != Maker::other) {
    // The verbs plug-in takes the same instance data as OpenFabrics' providers.
    const Entry trial = is_openfabrics(maker) ? with_verbs_plugin(entry) : entry;
    std::string failure;
    if (const Lease lease = lease_provider(trial, front, failure)) {
      return !lease->native || opens_an_ia(*lease->table);
    }
  }
  return maker != Maker::dapple && load_library(entry.library, front).init != nullptr;
}

}  // namespace dat
