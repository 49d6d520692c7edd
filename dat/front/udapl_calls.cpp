// The calls that uDAPL 2.0 and 1.2 share, and that kDAPL lacks or has in another form.
#include "dat/front/dispatch.hpp"

using namespace dat;

extern "C" {

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
  return answer(add_provider(table, info));
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
  return answer(remove_provider(table, info));
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other) {
  return answer(convert_ia_handle(handle, other));
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return call<&DAT_PROVIDER::get_handle_type_func, kind::any>(handle, type);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno) {
  return call<&DAT_PROVIDER::cno_create_func, kind::ia>(ia, agent, cno);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent) {
  return call<&DAT_PROVIDER::cno_modify_agent_func, kind::cno>(cno, agent);
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  return call<&DAT_PROVIDER::cno_wait_func, kind::cno>(cno, timeout, evd);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno) {
  return call<&DAT_PROVIDER::cno_free_func, kind::cno>(cno);
}

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno,
                          DAT_EVD_FLAGS flags, DAT_EVD_HANDLE* evd) {
  return call<&DAT_PROVIDER::evd_create_func, kind::ia>(ia, min_length, cno, flags, evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* parameters) {
  return call<&DAT_PROVIDER::evd_query_func, kind::evd>(evd, mask, parameters);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno) {
  return call<&DAT_PROVIDER::evd_modify_cno_func, kind::evd>(evd, cno);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd) {
  return call<&DAT_PROVIDER::evd_enable_func, kind::evd>(evd);
}

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd) {
  return call<&DAT_PROVIDER::evd_disable_func, kind::evd>(evd);
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd) {
  return call<&DAT_PROVIDER::evd_set_unwaitable_func, kind::evd>(evd);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd) {
  return call<&DAT_PROVIDER::evd_clear_unwaitable_func, kind::evd>(evd);
}

}  // extern "C"
