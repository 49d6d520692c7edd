#pragma once

#include "dat/registry/entry.hpp"

namespace dat {

/// Whether an entry would open now. Only its provider knows, so this opens and closes an IA, and
/// leaves the thread's last failure as it was. Another maker's provider, which may print when it
/// fails, is only loaded. `front` is as for load_library.
bool can_open(const Entry& entry, const void* front);

}  // namespace dat
