#pragma once

#include <cstdint>

namespace conformance {

/// How many times any thread of this process has allocated from the heap.
std::uint64_t allocations_so_far();

}  // namespace conformance
