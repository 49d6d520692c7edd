// Filling in the events of the IB extension.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <cstring>

namespace dapl {

constexpr DAT_EVENT_NUMBER event_number(DAT_IB_EVENT_NUMBER number) noexcept {
  return static_cast<DAT_EVENT_NUMBER>(number);
}

inline DAT_IB_EXTENSION_EVENT_DATA extension_data(DAT_IB_EXT_TYPE type, bool succeeded) noexcept {
  DAT_IB_EXTENSION_EVENT_DATA data;
  std::memset(&data, 0, sizeof data);
  data.type = type;
  data.status = succeeded ? DAT_OP_SUCCESS : DAT_IB_OP_ERR;
  return data;
}

inline void attach(DAT_EVENT& event, const DAT_IB_EXTENSION_EVENT_DATA& data) noexcept {
  static_assert(sizeof data == sizeof event.event_extension_data);
  std::memcpy(event.event_extension_data, &data, sizeof data);
}

}  // namespace dapl
