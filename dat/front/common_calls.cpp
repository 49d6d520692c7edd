// The calls that are the same in uDAPL 2.0, uDAPL 1.2 and kDAPL.
#include <string_view>

#include "dat/base/names.hpp"
#include "dat/front/dispatch.hpp"

using namespace dat;

extern "C" {

DAT_RETURN dat_ia_openv(const char* name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor,
                        DAT_BOOLEAN thread_safe) {
  return answer(open_ia(this_front, name,
                        {async_evd_length, async_evd, ia, major, minor, thread_safe != DAT_FALSE}));
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  if (const DAT_PROVIDER* table = native_table(ia)) return answer(table->ia_close_func(ia, flags));
  return close_foreign(
      ia, [&](Route route) { return route.table->ia_close_func(route.handle, flags); });
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT room, DAT_COUNT* count,
                                       DAT_PROVIDER_INFO* list[]) {
  return answer(list_providers(this_front, room, count, list));
}

DAT_RETURN dat_strerror(DAT_RETURN code, const char** type_name, const char** subtype_name) {
  const DAT_RETURN subtype =
      DAT_GET_SUBTYPE(this_front.api == udapl_1_2 ? code_from_1_2(code) : code);
  const char* const major = name_of(static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(code)));
  const char* const minor =
      subtype == DAT_NO_SUBTYPE ? "" : name_of(static_cast<DAT_RETURN_SUBTYPE>(subtype));
  // Consumers print both strings without looking at the result.
  if (type_name != nullptr) *type_name = major;
  if (subtype_name != nullptr) *subtype_name = minor;
  constexpr std::string_view unknown = "unknown";
  if (major != unknown && minor != unknown) return DAT_SUCCESS;
  return fail(DAT_INVALID_PARAMETER, "dat_strerror: 0x%08x is not a DAT return code", code);
}

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return call<&DAT_PROVIDER::set_consumer_context_func, kind::any>(handle, context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return call<&DAT_PROVIDER::get_consumer_context_func, kind::any>(handle, context);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz) {
  return call<&DAT_PROVIDER::pz_create_func, kind::ia>(ia, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* parameters) {
  return call<&DAT_PROVIDER::pz_query_func, kind::pz>(pz, mask, parameters);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz) { return call<&DAT_PROVIDER::pz_free_func, kind::pz>(pz); }

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length) {
  return call<&DAT_PROVIDER::evd_resize_func, kind::evd>(evd, min_length);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd) {
  return call<&DAT_PROVIDER::evd_free_func, kind::evd>(evd);
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data,
                          DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_connect_func, kind::ep>(
      ep, address, qualifier, timeout, private_data_size, private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos) {
  return call<&DAT_PROVIDER::ep_dup_connect_func, kind::ep>(ep, connected_ep, timeout,
                                                            private_data_size, private_data, qos);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_disconnect_func, kind::ep>(ep, flags);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                             DAT_BOOLEAN* request_idle) {
  return call<&DAT_PROVIDER::ep_get_status_func, kind::ep>(ep, state, recv_idle, request_idle);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT* allocated, DAT_COUNT* span) {
  return call<&DAT_PROVIDER::ep_recv_query_func, kind::ep>(ep, allocated, span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard) {
  return call<&DAT_PROVIDER::ep_set_watermark_func, kind::ep>(ep, soft, hard);
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep) {
  return call<&DAT_PROVIDER::ep_reset_func, kind::ep>(ep);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep) { return call<&DAT_PROVIDER::ep_free_func, kind::ep>(ep); }

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr) {
  return call<&DAT_PROVIDER::lmr_free_func, kind::lmr>(lmr);
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return call<&DAT_PROVIDER::rmr_create_func, kind::pz>(pz, rmr);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr) {
  return call<&DAT_PROVIDER::rmr_free_func, kind::rmr>(rmr);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
  return call<&DAT_PROVIDER::psp_create_func, kind::ia>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
  return call<&DAT_PROVIDER::psp_create_any_func, kind::ia>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* parameters) {
  return call<&DAT_PROVIDER::psp_query_func, kind::psp>(psp, mask, parameters);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp) {
  return call<&DAT_PROVIDER::psp_free_func, kind::psp>(psp);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep,
                          DAT_EVD_HANDLE evd, DAT_RSP_HANDLE* rsp) {
  return call<&DAT_PROVIDER::rsp_create_func, kind::ia>(ia, qualifier, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* parameters) {
  return call<&DAT_PROVIDER::rsp_query_func, kind::rsp>(rsp, mask, parameters);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp) {
  return call<&DAT_PROVIDER::rsp_free_func, kind::rsp>(rsp);
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* parameters) {
  return call<&DAT_PROVIDER::cr_query_func, kind::cr>(cr, mask, parameters);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                         DAT_PVOID private_data) {
  return call<&DAT_PROVIDER::cr_accept_func, kind::cr>(cr, ep, private_data_size, private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier) {
  return call<&DAT_PROVIDER::cr_handoff_func, kind::cr>(cr, qualifier);
}

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attributes,
                          DAT_SRQ_HANDLE* srq) {
  return call<&DAT_PROVIDER::srq_create_func, kind::ia>(ia, pz, attributes, srq);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos) {
  return call<&DAT_PROVIDER::srq_resize_func, kind::srq>(srq, max_recv_dtos);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark) {
  return call<&DAT_PROVIDER::srq_set_lw_func, kind::srq>(srq, low_watermark);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq) {
  return call<&DAT_PROVIDER::srq_free_func, kind::srq>(srq);
}

}  // extern "C"
