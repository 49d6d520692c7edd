// The adapters that need no dat.conf.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// What an interface's name follows, in the name of its adapter.
inline constexpr std::string_view tcp_prefix = "tcp-";

/// The built-in adapter of that name. Some that are not listed have one, such as `mlx5_0a`.
DAPPLE_EXPORT std::optional<Entry> find_built_in(std::string_view name);

/// RDMA devices, `tcp-IFACE` for each interface that can reach another host, `tcp`, `shm`.
DAPPLE_EXPORT std::vector<Entry> built_in_entries();

}  // namespace dat
