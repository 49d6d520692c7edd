// A socket belongs to the namespace of the thread that makes it. So the linker wraps the calls that
// make sockets, and they visit the far host when they are for one of its IAs.
#include "test/conformance/far_host.hpp"

#include <optional>
#include <set>

#include "test/support/network.hpp"

namespace conformance {
namespace {

using support::NetworkNamespace;

std::optional<NetworkNamespace> far_host;
std::set<DAT_IA_HANDLE> far_ias;

template <auto call, class... Arguments>
DAT_RETURN on_host_of(DAT_IA_HANDLE ia, Arguments... arguments) {
  std::optional<NetworkNamespace::Visit> visit;
  if (far_ias.contains(ia)) visit.emplace(*far_host);
  return call(arguments...);
}

DAT_IA_HANDLE ia_of(DAT_EP_HANDLE endpoint) {
  DAT_EP_PARAM parameters{};
  if (far_host) dat_ep_query(endpoint, DAT_EP_FIELD_IA_HANDLE, &parameters);
  return parameters.ia_handle;
}

}  // namespace

void set_far_host(const char* path) { const NetworkNamespace::Visit trial(far_host.emplace(path)); }

class FarAdapter::Visit {
 public:
  Visit() {
    if (far_host) visit_.emplace(*far_host);
  }

 private:
  std::optional<NetworkNamespace::Visit> visit_;
};

FarAdapter::FarAdapter(const std::string& name) : FarAdapter(name, Visit()) {}

FarAdapter::FarAdapter(const std::string& name, const Visit& /*visit*/) : Adapter(name) {
  if (far_host) far_ias.insert(opened_);
}

FarAdapter::~FarAdapter() { far_ias.erase(opened_); }

}  // namespace conformance

#define WRAP(call, owner, parameters, ...)                             \
  extern "C" decltype(call) __real_##call;                             \
  extern "C" DAT_RETURN __wrap_##call parameters {                     \
    return conformance::on_host_of<__real_##call>(owner, __VA_ARGS__); \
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
WRAP(dat_ep_connect, conformance::ia_of(ep),
     (DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
      DAT_COUNT size, DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags),
     ep, address, qualifier, timeout, size, data, qos, flags)
