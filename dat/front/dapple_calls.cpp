// The calls of <dat2/dapple.h>, which every front has.
#include <dat2/dapple.h>

#include "dat/base/log_sink.hpp"
#include "dat/base/native.hpp"
#include "dat/front/dispatch.hpp"

using namespace dat;

extern "C" {

const char* dapple_last_failure(void) { return last_failure(); }

DAT_RETURN dapple_ia_usage(DAT_IA_HANDLE ia_handle, DAPPLE_USAGE* usage) {
  if (const DAT_PROVIDER* table = native_table(ia_handle)) {
    return answer(static_cast<const NativeCalls*>(table->extension)->ia_usage(ia_handle, usage));
  }
  if (route_foreign(ia_handle, kind::ia).table == nullptr) {
    return answer(refuse_handle(ia_handle, kind::ia));
  }
  return fail(not_supported(), "only a provider built on Dapple counts what its IA uses");
}

DAT_RETURN dapple_ep_transport(DAT_EP_HANDLE ep_handle, const char** name) {
  if (const DAT_PROVIDER* table = native_table(ep_handle)) {
    return answer(static_cast<const NativeCalls*>(table->extension)->ep_transport(ep_handle, name));
  }
  if (route_foreign(ep_handle, kind::ep).table == nullptr) {
    return answer(refuse_handle(ep_handle, kind::ep));
  }
  return fail(not_supported(), "only a provider built on Dapple tells an endpoint's transport");
}

void dapple_set_log(DAT_UINT32 topics, DAPPLE_LOG_FUNC callback, void* context) {
  set_log(topics, callback, context);
}

}  // extern "C"
