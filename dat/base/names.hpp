// The standard's name for each value. An unknown value gives "unknown".
#pragma once

#include <dat2/udat.h>

#include "dat/base/export.hpp"

namespace dat {

DAPPLE_EXPORT const char* name_of(DAT_RETURN_TYPE type) noexcept;
DAPPLE_EXPORT const char* name_of(DAT_RETURN_SUBTYPE subtype) noexcept;
DAPPLE_EXPORT const char* name_of(DAT_EP_STATE state) noexcept;
DAPPLE_EXPORT const char* name_of(DAT_EVENT_NUMBER event) noexcept;
DAPPLE_EXPORT const char* name_of(DAT_DTO_COMPLETION_STATUS status) noexcept;

}  // namespace dat
