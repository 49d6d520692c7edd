// Which entries a name stands for, and which names a consumer is offered.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <string_view>
#include <vector>

#include "dat/registry/config_file.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// What a consumer asks of dat_ia_openv.
struct Request {
  std::string_view name;
  Api api;
  bool thread_safe;
};

/// The entries that can serve a request, best first: dat.conf's, or else the built-in one.
std::vector<Entry> candidates(const ConfigFile& config, const Request& request);

/// Fails with the reason why a request has no candidates.
DAT_RETURN explain_miss(const ConfigFile& config, const Request& request);

/// What a consumer of `api` can open, each name once. If there are more than `room`, those whose
/// hardware is absent go last, since consumers look at few.
std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room);

}  // namespace dat
