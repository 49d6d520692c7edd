// The handles of foreign providers. The consumer knows a foreign IA by a small integer, as under
// OpenFabrics' registry, so closing it twice is harmless. Other foreign handles must be trusted.
#pragma once

#include <dat2/udat.h>

#include "dat/base/export.hpp"
#include "dat/registry/providers.hpp"

namespace dat {

/// Where a call goes, and with which handle.
struct Route {
  const DAT_PROVIDER* table = nullptr;  // null if the handle is refused
  DAT_HANDLE handle = nullptr;
};

/// For a value that is no handle of ours. `kind` is the subtype that its refusal would have.
DAPPLE_EXPORT Route route_foreign(DAT_HANDLE handle, DAT_RETURN_SUBTYPE kind) noexcept;

[[gnu::cold]] DAPPLE_EXPORT DAT_RETURN refuse_handle(DAT_HANDLE handle,
                                                     DAT_RETURN_SUBTYPE kind) noexcept;

/// dats_get_ia_handle: a foreign IA's number for its pointer, and the reverse. Ours map to
/// themselves.
DAPPLE_EXPORT DAT_RETURN convert_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other) noexcept;

/// A number for a foreign IA, or null if none is left. It takes the lease only on success.
DAT_IA_HANDLE admit_foreign_ia(DAT_IA_HANDLE ia, Lease& lease);

/// Only one caller at a time gets a route. It closes the IA, and then calls end_foreign_close.
DAPPLE_EXPORT Route begin_foreign_close(DAT_IA_HANDLE number) noexcept;
DAPPLE_EXPORT void end_foreign_close(DAT_IA_HANDLE number, bool closed) noexcept;

inline constexpr std::size_t max_foreign_ias = 4095;

}  // namespace dat
