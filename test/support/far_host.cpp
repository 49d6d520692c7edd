#include "test/support/far_host.hpp"

namespace support {

std::optional<NetworkNamespace>& far_host() {
  static std::optional<NetworkNamespace> host;
  return host;
}

FarAdapter::Visit::Visit() {
  if (far_host()) visit_.emplace(*far_host());
}

FarAdapter::FarAdapter(const std::string& name, Where where) : FarAdapter(name, Visit(), where) {}

// The context of the IA's async EVD is the mark, since a list of such IAs would need a lock that a
// fork can catch held.
FarAdapter::FarAdapter(const std::string& name, const Visit& /*visit*/, Where where)
    : Adapter(name, where) {
  if (far_host()) must(dat_set_consumer_context(async_evd(), {.as_ptr = &far_host()}), where);
}

bool FarAdapter::is_far(DAT_IA_HANDLE ia) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_CONTEXT context{};
  return far_host() && dat_ia_query(ia, &async_evd, 0, nullptr, 0, nullptr) == DAT_SUCCESS &&
         dat_get_consumer_context(async_evd, &context) == DAT_SUCCESS &&
         context.as_ptr == &far_host();
}

}  // namespace support
