// What the kernel tells of this process's address space.
#pragma once

#include <cstddef>
#include <span>

#include "dat/base/export.hpp"

namespace dapl {

/// Why not every page of the memory can be read, and written if that is asked, as a clause such as
/// "is not all mapped". Null if every page can. Commits no page of a large range.
DAPPLE_EXPORT const char* access_fault(std::span<std::byte> memory, bool writing) noexcept;

/// Whether all of the memory is mapped such that processes can share it. Throws Error.
bool is_shared_memory(std::span<std::byte> memory);

}  // namespace dapl
