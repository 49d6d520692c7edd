// A socket belongs to the namespace of the thread that makes it. So the linker wraps the calls that
// make sockets, and they visit the far host when they are for one of its IAs.
#include "test/support/far_host.hpp"

namespace support {
namespace {

template <auto call, class... Arguments>
DAT_RETURN on_host_of(DAT_IA_HANDLE ia, Arguments... arguments) {
  std::optional<FarAdapter::Visit> visit;
  if (FarAdapter::is_far(ia)) visit.emplace();
  return call(arguments...);
}

DAT_IA_HANDLE ia_of(DAT_EP_HANDLE endpoint) {
  DAT_EP_PARAM parameters{};
  if (far_host()) dat_ep_query(endpoint, DAT_EP_FIELD_IA_HANDLE, &parameters);
  return parameters.ia_handle;
}

}  // namespace
}  // namespace support

#define WRAP(call, owner, parameters, ...)                         \
  extern "C" decltype(call) __real_##call;                         \
  extern "C" DAT_RETURN __wrap_##call parameters {                 \
    return support::on_host_of<__real_##call>(owner, __VA_ARGS__); \
  }

WRAP(dat_psp_create, ia,
     (DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
      DAT_PSP_HANDLE* psp),
     ia, qualifier, evd, flags, psp)
WRAP(dat_psp_create_any, ia,
     (DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
      DAT_PSP_HANDLE* psp),
     ia, qualifier, evd, flags, psp)
WRAP(dat_rsp_create, ia,
     (DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
      DAT_RSP_HANDLE* rsp),
     ia, qualifier, ep, evd, rsp)
WRAP(dat_csp_create, ia,
     (DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
      DAT_CSP_HANDLE* csp),
     ia, comm, address, evd, csp)
WRAP(dat_ep_connect, support::ia_of(ep),
     (DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
      DAT_COUNT size, DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags),
     ep, address, qualifier, timeout, size, data, qos, flags)
