// DAT codes as tests spell them.
#pragma once

#include <dat2/udat.h>

#include <string>

#include "test/support/failure.hpp"

namespace support {

// The product has the same five functions. Tests state their expectations without it.
constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}
constexpr DAT_RETURN bad_handle(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INVALID_HANDLE, which);
}
/// Arguments are numbered from 1.
constexpr DAT_RETURN bad_argument(unsigned position) {
  return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1) + position - 1;
}
constexpr DAT_RETURN bad_state(DAT_RETURN_SUBTYPE which) { return error(DAT_INVALID_STATE, which); }
constexpr DAT_RETURN unsupported() { return error(DAT_MODEL_NOT_SUPPORTED); }

/// Throws unless the call succeeded.
void must(DAT_RETURN code, Where where = {});

/// dapple_last_failure(), or null on a library that has no such call.
const char* last_failure();

std::string describe(DAT_RETURN code);
std::string describe(DAT_EVENT_NUMBER number);
std::string describe(DAT_DTO_COMPLETION_STATUS status);
std::string describe(DAT_EP_STATE state);

}  // namespace support
