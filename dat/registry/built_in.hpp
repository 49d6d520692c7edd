// The adapters that need no dat.conf.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// The adapter of an interface is called this, followed by the interface's name.
inline constexpr std::string_view tcp_prefix = "tcp-";

/// The built-in adapter of that name. Some that are not listed have one, such as `mlx5_0a`.
DAPPLE_EXPORT std::optional<Entry> find_built_in(std::string_view name);

enum class Ports { all, active };

/// One entry for each port of each RDMA device.
std::vector<Entry> device_entries(Ports which);

/// The one software adapter that consumers are offered, if they can open nothing else.
Entry software_entry();

/// RDMA devices, `tcp-IFACE` for each usable interface, `tcp`, `shm`.
DAPPLE_EXPORT std::vector<Entry> built_in_entries();

}  // namespace dat
