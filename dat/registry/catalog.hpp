// Which adapter names exist, and which entries a name stands for.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/config_file.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// What a consumer asks of dat_ia_openv.
struct Request {
  std::string_view name;
  Api api;
  bool thread_safe;
};

/// The built-in adapter of that name. Some that are not listed have one, such as `mlx5_0a`.
DAPPLE_EXPORT std::optional<Entry> find_built_in(std::string_view name);

/// RDMA devices, `tcp-IFACE` for each interface that can reach another host, `tcp`, `shm`.
DAPPLE_EXPORT std::vector<Entry> built_in_entries();

/// The entries that can serve a request, best first: dat.conf's, or else the built-in one.
std::vector<Entry> candidates(const ConfigFile& config, const Request& request);

/// Fails with the reason why a request has no candidates.
DAT_RETURN explain_miss(const ConfigFile& config, const Request& request);

/// What a consumer of `api` can open, each name once. If there are more than `room`, those whose
/// RDMA device is absent go last: a distribution's dat.conf has dozens, and consumers look at few.
std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room);

/// Whether an entry for an RDMA provider names nothing that this host has. It may be a host name.
DAPPLE_EXPORT bool looks_absent(const Entry& entry);

/// Why an entry for an RDMA provider is sure not to open; empty if it may.
std::string missing_device(const Entry& entry);

}  // namespace dat
