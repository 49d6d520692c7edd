// The calls that only uDAPL 2.0 has in this form.
#include "dat/front/dispatch.hpp"

using namespace dat;

extern "C" {

DAT_RETURN dat_registry_providers_related(const char* first, const char* second,
                                          DAT_HA_RELATIONSHIP* relationship) {
  return providers_related(this_front, first, second, relationship);
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR* ia_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR* provider_attributes) {
  return call<&DAT_PROVIDER::ia_query_func, kind::ia>(ia, async_evd, ia_mask, ia_attributes,
                                                      provider_mask, provider_attributes);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* descriptor, DAT_CNO_HANDLE* cno) {
  return call<&DAT_PROVIDER::cno_fd_create_func, kind::ia>(ia, descriptor, cno);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* parameters) {
  return call<&DAT_PROVIDER::cno_query_func, kind::cno>(cno, mask, parameters);
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd) {
  return call<&DAT_PROVIDER::cno_trigger_func, kind::cno>(cno, evd);
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                        DAT_EVENT* event, DAT_COUNT* more) {
  return call<&DAT_PROVIDER::evd_wait_func, kind::evd>(evd, timeout, threshold, event, more);
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
                          DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_VA_TYPE va_type, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                          DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_length,
                          DAT_VADDR* registered_address) {
  return call<&DAT_PROVIDER::lmr_create_func, kind::ia>(ia, type, region, length, pz, privileges,
                                                        va_type, lmr, lmr_context, rmr_context,
                                                        registered_length, registered_address);
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* parameters) {
  return call<&DAT_PROVIDER::lmr_query_func, kind::lmr>(lmr, mask, parameters);
}

}  // extern "C"
