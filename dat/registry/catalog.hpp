// Which entries a name stands for, and which names a consumer is offered.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "dat/registry/config_file.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// The value of DAT_ADAPTER, which replaces every name that a consumer asks for; empty if unset.
DAPPLE_EXPORT std::string_view forced_adapter();

/// What a consumer asks of dat_ia_openv.
struct Request {
  /// The name in quotes, and where it came from if not from the consumer. Safe to print.
  [[nodiscard]] std::string label() const;

  std::string_view name;
  Api api;
  bool thread_safe;
  bool forced = false;  // the name is the value of DAT_ADAPTER
};

/// The entries that can serve a request, best first: dat.conf's, or else the built-in one.
std::vector<Entry> candidates(const ConfigFile& config, const Request& request);

/// Fails with the reason why a request has no candidates.
DAT_RETURN explain_miss(const ConfigFile& config, const Request& request);

/// What dat_registry_list_providers gives a consumer of `api`, each name once. If there are more
/// than `room`, those whose hardware is absent go last, since consumers look at few. `front` is as
/// for load_library.
std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room,
                                  const void* front);

}  // namespace dat
