// Registers our plug-ins with the registry that loads them, which may be OpenFabrics'.
#include <dlfcn.h>

#include <atomic>

#include "dat/base/diagnostics.hpp"
#include "dat/base/native.hpp"
#include "dat/registry/guarded.hpp"
#include "dat/registry/providers.hpp"

namespace dat {

namespace {

using Registration = DAT_RETURN (*)(const DAT_PROVIDER*, const DAT_PROVIDER_INFO*);
using HandleConversion = DAT_RETURN (*)(DAT_IA_HANDLE, DAT_IA_HANDLE*);

std::atomic<HandleConversion> to_consumer_handle;

/// A function of another maker's libdat2, if one is loaded and ours is not the caller. Asking for
/// the library by name finds it even if the consumer loaded it with RTLD_LOCAL.
template <class Function>
Function from_other_registry(const char* name) {
  if (is_loading_provider()) return nullptr;
  void* library = dlopen("libdat2.so.2", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* function =
      dlsym(library, "dapple_last_failure") == nullptr ? dlsym(library, name) : nullptr;
  dlclose(library);
  return reinterpret_cast<Function>(function);
}

}  // namespace

DAT_RETURN announce_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info) noexcept {
  const auto add = from_other_registry<Registration>("dat_registry_add_provider");
  if (add == nullptr) return guarded([&] { return register_provider(table, info, true); });
  if (info.dapl_version_major != udapl_2_0.major) {
    return fail(error(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND),
                "in OpenFabrics' registry, Dapple's plug-ins serve only u2.0 entries");
  }
  to_consumer_handle = from_other_registry<HandleConversion>("dats_get_ia_handle");
  return add(&table, &info);
}

DAT_RETURN withdraw_provider(const DAT_PROVIDER& table, const DAT_PROVIDER_INFO& info) noexcept {
  const auto remove = from_other_registry<Registration>("dat_registry_remove_provider");
  if (remove == nullptr) return guarded([&] { return unregister_provider(table, info); });
  return remove(&table, &info);
}

DAT_IA_HANDLE consumer_ia_handle(DAT_IA_HANDLE ia) noexcept {
  const HandleConversion convert = to_consumer_handle.load();
  DAT_IA_HANDLE number = nullptr;
  return convert != nullptr && convert(ia, &number) == DAT_SUCCESS ? number : ia;
}

}  // namespace dat
