// The IAs of this process: opening, closing, and what fork and exit do to them.
#pragma once

#include "dapl/ia/adapter.hpp"

namespace dapl {

/// Returns the IA's handle and that of its async EVD. Throws Error.
std::pair<DAT_IA_HANDLE, DAT_EVD_HANDLE> open_adapter(const Provider& provider,
                                                      const Adapter::AsyncEvdChoice& async);

/// Destroys the IA and everything in it. The caller holds its lock, and must then unlock it.
void close_adapter(Adapter& adapter) noexcept;

}  // namespace dapl
