#include "dat/registry/registry.hpp"

#include <algorithm>
#include <cstring>

#include "dat/base/codes_1_2.hpp"
#include "dat/base/diagnostics.hpp"
#include "dat/base/names.hpp"
#include "dat/registry/catalog.hpp"
#include "dat/registry/config_file.hpp"
#include "dat/registry/foreign_handles.hpp"
#include "dat/registry/guarded.hpp"
#include "dat/registry/hardware.hpp"
#include "dat/registry/providers.hpp"

namespace dat {

namespace {

constexpr DAT_RETURN name_not_registered = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);

DAT_RETURN null_argument(DAT_RETURN_SUBTYPE which, const char* what) {
  return fail(invalid_parameter(which), "%s is null", what);
}

DAT_RETURN check_name(const char* name, DAT_RETURN_SUBTYPE which) {
  if (name == nullptr) return null_argument(which, "the adapter name");
  if (strnlen(name, DAT_NAME_MAX_LENGTH) == DAT_NAME_MAX_LENGTH) {
    return fail(invalid_parameter(which), "the adapter name is longer than %d bytes",
                DAT_NAME_MAX_LENGTH - 1);
  }
  return DAT_SUCCESS;
}

/// The structures that a front passes are those of its own version, whatever the caller claims.
DAT_RETURN check_version(const Front& front, const OpenArguments& arguments) {
  if (arguments.major == front.api.major) return DAT_SUCCESS;
  return fail(error(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND),
              "this program asks for DAT %u.%u from the library for DAT %u.%u; 1.2 is -ldat, and "
              "2.0 is -ldat2",
              arguments.major, arguments.minor, front.api.major, front.api.minor);
}

/// The verbs plug-in stands in for an OpenFabrics library that is absent, or that cannot serve the
/// front.
Lease lease_for_entry(const Front& front, const Entry& entry, std::string& failure) {
  if (!is_openfabrics(maker_of(entry.library))) return lease_provider(entry, &front, failure);
  if (front.api.family == Api::Family::user) {
    if (Lease lease = lease_provider(entry, &front, failure)) return lease;
  }
  log(Topic::setup, "%s: %s stands in for %s", escaped(entry.name).c_str(), verbs_library,
      escaped(entry.library).c_str());
  return lease_provider(with_verbs_plugin(entry), &front, failure);
}

/// Gives a lease on the entry's provider, or else a `failure`.
DAT_RETURN load_entry(const Front& front, const Entry& entry, Lease& lease, std::string& failure) {
  // Check the hardware first: without it, OpenFabrics' providers print warnings and query DNS.
  if (needs_rdma_device(entry)) {
    failure = Hardware().missing_for(entry);
    if (!failure.empty()) return error(DAT_PROVIDER_NOT_FOUND);
  }
  lease = lease_for_entry(front, entry, failure);
  if (lease == nullptr) return name_not_registered;
  return DAT_SUCCESS;
}

/// Tries the entries for a name in turn, until a provider loads.
DAT_RETURN find_provider(const Front& front, const Request& request, Lease& lease) {
  lease = lease_self_registered(request);
  if (lease != nullptr) return DAT_SUCCESS;

  const auto config = current_config();
  const std::vector<Entry> entries = candidates(*config, request);
  if (entries.empty()) return explain_miss(*config, request);

  DAT_RETURN code = name_not_registered;
  std::string failure;
  for (const Entry& entry : entries) {
    if (entry.line == 0 && request.api.minor > front.api.minor) {
      code = error(DAT_PROVIDER_NOT_FOUND, DAT_MINOR_NOT_FOUND);
      failure = "this program asks for " + to_string(request.api) + ", and the library is " +
                to_string(front.api);
      break;
    }
    code = load_entry(front, entry, lease, failure);
    if (code == DAT_SUCCESS) return code;
    if (entry.line != 0) failure += " (" + config->place(entry.line) + ')';
  }
  return fail(code, "cannot open %s: %s", request.label().c_str(), failure.c_str());
}

/// What the consumer asked for, with the name replaced if DAT_ADAPTER is set.
Request effective(Request request) {
  const std::string_view name = forced_adapter();
  if (name.empty()) return request;
  log(Topic::setup, "DAT_ADAPTER replaces \"%s\" with \"%s\"", escaped(request.name).c_str(),
      escaped(name).c_str());
  return {name, request.api, request.thread_safe, true};
}

/// `open` makes the provider's own call, given its table and the name to pass.
template <class Open>
DAT_RETURN open_with(const Front& front, const Request& asked, DAT_IA_HANDLE* ia, Open open) {
  const Request request = effective(asked);
  Lease lease;
  if (const DAT_RETURN code = find_provider(front, request, lease); code != DAT_SUCCESS) {
    return code;
  }
  const DAT_PROVIDER& table = *lease->table;
  if (lease->native) {
    // Several native tables can share a name, and the address of the name tells them apart.
    const DAT_RETURN code = open(table, const_cast<char*>(table.device_name));
    if (code != DAT_SUCCESS && request.forced) {
      set_last_failure(last_failure() + std::string(" (the name is from DAT_ADAPTER)"));
    }
    return code;
  }

  const std::string name = request.label();
  if (front.api.family == Api::Family::kernel) {
    return fail(not_supported(), "cannot open %s: kDAPL needs a provider built on Dapple",
                name.c_str());
  }
  if (DAT_RETURN code = open(table, lease->entry.name.data()); code != DAT_SUCCESS) {
    if (front.api == udapl_1_2) code = code_from_1_2(code);
    return fail(code, "cannot open %s: its provider answered %s", name.c_str(),
                name_of(static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(code))));
  }
  const DAT_IA_HANDLE pointer = *ia;
  *ia = admit_foreign_ia(pointer, lease);
  if (*ia != nullptr) return DAT_SUCCESS;
  table.ia_close_func(pointer, DAT_CLOSE_ABRUPT_FLAG);
  return fail(no_resources(DAT_RESOURCE_DEVICE),
              "cannot open %s: %zu IAs of other makers' providers are open, which is the limit",
              name.c_str(), max_foreign_ias);
}

DAT_RETURN check_registration(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
  if (table == nullptr) return null_argument(DAT_INVALID_ARG1, "the provider table");
  if (info == nullptr) return null_argument(DAT_INVALID_ARG2, "the provider information");
  return DAT_SUCCESS;
}

}  // namespace

DAT_RETURN open_ia(const Front& front, const char* name, const OpenArguments& arguments) noexcept {
  if (const DAT_RETURN code = check_name(name, DAT_INVALID_ARG1)) return code;
  if (arguments.async_evd == nullptr) {
    return fail(invalid_handle(DAT_INVALID_HANDLE_EVD_ASYNC),
                "dat_ia_open: the pointer to the async EVD handle is null");
  }
  if (arguments.ia == nullptr) {
    return fail(invalid_handle(DAT_INVALID_HANDLE_IA),
                "dat_ia_open: the pointer to the IA handle is null");
  }
  if (const DAT_RETURN code = check_version(front, arguments)) return code;

  const Request request{
      name, {front.api.family, arguments.major, arguments.minor}, arguments.thread_safe};
  return guarded([&] {
    return open_with(front, request, arguments.ia, [&](const DAT_PROVIDER& table, char* own_name) {
      return table.ia_open_func(own_name, arguments.async_evd_length, arguments.async_evd,
                                arguments.ia);
    });
  });
}

DAT_RETURN open_ia_for_query(const Front& front, const char* name, DAT_EXTENDED_OP operation,
                             va_list arguments) noexcept {
  if (const DAT_RETURN code = check_name(name, DAT_INVALID_ARG1)) return code;
  va_list copy;
  va_copy(copy, arguments);
  auto* const ia = va_arg(copy, DAT_IA_HANDLE*);
  va_end(copy);
  if (ia == nullptr) return null_argument(DAT_INVALID_ARG2, "the pointer to the IA handle");

  return guarded([&] {
    return open_with(front, {name, front.api, false}, ia,
                     [&](const DAT_PROVIDER& table, char* own_name) {
                       if (table.handle_extendedop_func == nullptr) return not_supported();
                       return table.handle_extendedop_func(own_name, operation, arguments);
                     });
  });
}

DAT_RETURN try_entry(const Front& front, const Entry& entry) noexcept {
  return guarded([&] {
    Lease lease;
    std::string failure;
    const DAT_RETURN code = load_entry(front, entry, lease, failure);
    if (code == DAT_SUCCESS) return code;
    return fail(code, "cannot open \"%s\": %s", escaped(entry.name).c_str(), failure.c_str());
  });
}

DAT_RETURN list_providers(const Front& front, DAT_COUNT room, DAT_COUNT* count,
                          DAT_PROVIDER_INFO* const* list) noexcept {
  if (count == nullptr) return null_argument(DAT_INVALID_ARG2, "the pointer to the count");
  return guarded([&]() -> DAT_RETURN {
    const auto wanted = static_cast<std::size_t>(std::max(room, 0));
    const std::vector<Entry> entries = listed_entries(*current_config(), front.api, wanted, &front);

    // A consumer that passes no room is asking how much it needs.
    *count = static_cast<DAT_COUNT>(entries.size());
    if (room <= 0) {
      return fail(invalid_parameter(DAT_INVALID_ARG1), "the list has no room for the %d adapters",
                  *count);
    }
    const std::size_t returned = std::min(wanted, entries.size());
    if (list == nullptr || std::count(list, list + returned, nullptr) != 0) {
      return null_argument(DAT_INVALID_ARG3, "the list, or a pointer in it,");
    }
    for (std::size_t i = 0; i < returned; ++i) *list[i] = info_of(entries[i]);
    *count = static_cast<DAT_COUNT>(returned);
    return DAT_SUCCESS;
  });
}

DAT_RETURN providers_related(const Front& front, const char* first, const char* second,
                             DAT_HA_RELATIONSHIP* relationship) noexcept {
  if (const DAT_RETURN code = check_name(first, DAT_INVALID_ARG1)) return code;
  if (const DAT_RETURN code = check_name(second, DAT_INVALID_ARG2)) return code;
  if (relationship == nullptr) return null_argument(DAT_INVALID_ARG3, "the pointer to the answer");
  return guarded([&]() -> DAT_RETURN {
    // No native provider fails over to another. A foreign one can be asked only through an open IA.
    DAT_HA_RELATIONSHIP answer = DAT_HA_FALSE;
    for (const char* name : {first, second}) {
      Lease lease;
      if (const DAT_RETURN code =
              find_provider(front, effective({name, front.api, false}), lease)) {
        return code;
      }
      if (!lease->native) answer = DAT_HA_UNKNOWN;
    }
    *relationship = answer;
    return DAT_SUCCESS;
  });
}

DAT_RETURN add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) noexcept {
  if (const DAT_RETURN code = check_registration(table, info)) return code;
  if (table->ia_open_func == nullptr || table->ia_close_func == nullptr) {
    return fail(invalid_parameter(DAT_INVALID_ARG1),
                "the provider table lacks ia_open_func or ia_close_func");
  }
  return guarded([&] { return register_provider(*table, *info, false); });
}

DAT_RETURN remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) noexcept {
  if (const DAT_RETURN code = check_registration(table, info)) return code;
  return guarded([&] { return unregister_provider(*table, *info); });
}

}  // namespace dat
