#include "dapl/api/entry.hpp"

#include "dapl/ia/failure.hpp"

namespace dapl::api {

DAT_RETURN report_exception(Adapter* locked) noexcept {
  const Error error = current_error(locked);
  return dat::fail(error.code(), "%s", error.what());
}

DAT_RETURN report_exception_about(DAT_HANDLE subject) noexcept {
  const Locked<Object> object(subject);
  return report_exception(object ? &object->adapter() : nullptr);
}

}  // namespace dapl::api
