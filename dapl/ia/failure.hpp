// From an exception to the sentence that the consumer reads.
#pragma once

#include "dapl/provider/error.hpp"

namespace dapl {

class Adapter;

/// The exception in flight. If descriptors or memory ran out, it goes on to say how much of them
/// `adapter` holds, which must be null or have all its locks held. It allocates nothing.
[[gnu::cold]] Error current_error(Adapter* adapter) noexcept;

}  // namespace dapl
