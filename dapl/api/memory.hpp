#pragma once

#include <dat2/udat.h>

#include "dapl/memory/registration.hpp"

namespace dapl::api {

/// Sets the range's privileges and address type, which follow each other in every call.
DAT_RETURN set_access(Range& range, const Adapter& adapter, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_VA_TYPE va_type, DAT_RETURN_SUBTYPE privileges_argument) noexcept;

}  // namespace dapl::api
