#include "dapl/api/checks.hpp"

namespace dapl::api {

DAT_RETURN bad_handle(DAT_RETURN_SUBTYPE subtype, const char* what) noexcept {
  return dat::fail(dat::invalid_handle(subtype), "the handle is not %s", what);
}

DAT_RETURN stale(DAT_HANDLE_TYPE type) noexcept {
  return dat::fail(dat::invalid_handle(handle_error_of(type)),
                   "the handle is not a live %s: it was freed, or names another kind of object or "
                   "one of another IA",
                   name_of(type));
}

DAT_RETURN stale_object() noexcept {
  return bad_handle(DAT_INVALID_HANDLE1, "that of a live object");
}

DAT_RETURN bad_argument(DAT_RETURN_SUBTYPE argument, const char* fault) noexcept {
  return dat::fail(dat::invalid_parameter(argument), "argument %d: %s",
                   argument - DAT_INVALID_ARG1 + 1, fault);
}

DAT_RETURN null_result(DAT_RETURN_SUBTYPE argument) noexcept {
  return bad_argument(argument, "the pointer for the result is null");
}

DAT_RETURN in_use(const Object& object, DAT_RETURN_SUBTYPE subtype, const char* by) noexcept {
  return dat::fail(dat::invalid_state(subtype), "%s: cannot free %s %p: %s",
                   object.adapter().label(), name_of(object.type()), object.handle(), by);
}

DAT_RETURN not_supported(const Adapter& adapter, const char* what) noexcept {
  return dat::fail(dat::not_supported(), "%s does not support %s", adapter.label(), what);
}

DAT_RETURN check_close_flags(DAT_CLOSE_FLAGS flags) noexcept {
  if (flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG) return DAT_SUCCESS;
  return bad_argument(DAT_INVALID_ARG2, "the close flags are neither abrupt nor graceful");
}

DAT_RETURN check_protocol(const Adapter& adapter, const DAT_COMM& comm) noexcept {
  if (comm.domain == adapter.capabilities().address.family() && comm.type == SOCK_STREAM &&
      (comm.protocol == 0 || comm.protocol == IPPROTO_TCP)) {
    return DAT_SUCCESS;
  }
  return dat::fail(dat::error(DAT_COMM_NOT_SUPPORTED),
                   "%s: a DAT_COMM must name the IA's address family, SOCK_STREAM and IPPROTO_TCP",
                   adapter.label());
}

DAT_RETURN check_private_data(const Adapter& adapter, DAT_COUNT size, const void* data, int limit,
                              DAT_RETURN_SUBTYPE size_argument) noexcept {
  if (size < 0 || size > limit) {
    return dat::fail(dat::invalid_parameter(size_argument),
                     "%s: cannot send %d bytes of private data: max_private_data_size is %d",
                     adapter.label(), size, limit);
  }
  if (size > 0 && data == nullptr) {
    return bad_argument(next(size_argument), "the private data is null");
  }
  return DAT_SUCCESS;
}

}  // namespace dapl::api
