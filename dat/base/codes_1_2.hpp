// Return codes of DAT 1.2. Version 2.0 put two subtypes in the middle of the list.
#pragma once

#include <dat2/udat.h>

#include <algorithm>

namespace dat {

constexpr DAT_RETURN code_to_1_2(DAT_RETURN code) {
  const DAT_RETURN subtype = DAT_GET_SUBTYPE(code);
  if (subtype < DAT_INVALID_HANDLE_CSP) [[likely]] {
    return code;
  }
  if (subtype == DAT_INVALID_HANDLE_CSP || subtype == DAT_INVALID_STATE_SRQ_SHUTDOWN) {
    return code - subtype;
  }
  return code - (subtype < DAT_INVALID_STATE_SRQ_SHUTDOWN ? 1 : 2);
}

constexpr DAT_RETURN code_from_1_2(DAT_RETURN code) {
  DAT_RETURN subtype = DAT_GET_SUBTYPE(code);
  if (subtype >= DAT_INVALID_HANDLE_CSP) ++subtype;
  if (subtype >= DAT_INVALID_STATE_SRQ_SHUTDOWN) ++subtype;
  return code - DAT_GET_SUBTYPE(code) + std::min<DAT_RETURN>(subtype, DAT_SUBTYPE_MASK);
}

}  // namespace dat
