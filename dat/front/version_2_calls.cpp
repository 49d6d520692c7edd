// The calls that uDAPL 2.0 and kDAPL share, and that DAT 1.2 lacks or has in another form.
#include <cstdarg>

#include "dat/front/dispatch.hpp"

using namespace dat;

namespace {

DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  if (const DAT_PROVIDER* table = native_table(handle)) [[likely]] {
    // The provider takes the handle of an open operation for a name.
    if (operation == DAT_OPEN_EXTENSION_BASE) {
      return fail(invalid_parameter(DAT_INVALID_ARG1), "opening for query takes a null handle");
    }
    return table->handle_extendedop_func(handle, operation, arguments);
  }
  if (handle == nullptr && (operation & ~0xfff) == DAT_OPEN_EXTENSION_BASE) {
    if (this_front.api == kdapl_2_0) {
      return fail(not_supported(),
                  "opening for query is uDAPL's; use dat_ia_open and dat_ia_query");
    }
    const char* name = va_arg(arguments, const char*);
    return open_ia_for_query(this_front, name, operation, arguments);
  }
  if ((operation & ~0xfff) == DAT_CLOSE_EXTENSION_BASE) {
    return close_foreign(handle, [&](Route route) {
      const auto close = route.table->handle_extendedop_func;
      return close == nullptr ? not_supported() : close(route.handle, operation, arguments);
    });
  }
  return call_foreign<&DAT_PROVIDER::handle_extendedop_func, kind::any>(handle, operation,
                                                                        arguments);
}

}  // namespace

extern "C" {

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP operation, ...) {
  va_list arguments;
  va_start(arguments, operation);
  const DAT_RETURN code = extension_op(handle, operation, arguments);
  va_end(arguments);
  return code;
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  return call<&DAT_PROVIDER::evd_dequeue_func, kind::evd>(evd, event);
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
  return call<&DAT_PROVIDER::evd_post_se_func, kind::evd>(evd, event);
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
                         const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* ep) {
  return call<&DAT_PROVIDER::ep_create_func, kind::ia>(ia, pz, recv_evd, request_evd, connect_evd,
                                                       attributes, ep);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
                                  DAT_SRQ_HANDLE srq, const DAT_EP_ATTR* attributes,
                                  DAT_EP_HANDLE* ep) {
  return call<&DAT_PROVIDER::ep_create_with_srq_func, kind::ia>(ia, pz, recv_evd, request_evd,
                                                                connect_evd, srq, attributes, ep);
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* parameters) {
  return call<&DAT_PROVIDER::ep_query_func, kind::ep>(ep, mask, parameters);
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters) {
  return call<&DAT_PROVIDER::ep_modify_func, kind::ep>(ep, mask, parameters);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return call<&DAT_PROVIDER::ep_common_connect_func, kind::ep>(ep, address, timeout,
                                                               private_data_size, private_data);
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_post_send_func, kind::ep>(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count,
                                            DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                            DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                            DAT_RMR_CONTEXT rmr_context) {
  return call<&DAT_PROVIDER::ep_post_send_with_invalidate_func, kind::ep>(
      ep, count, segments, cookie, flags, invalidate, rmr_context);
}

DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_post_recv_func, kind::ep>(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_post_rdma_read_func, kind::ep>(ep, count, segments, cookie, remote,
                                                               flags);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* local,
                                        DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                        DAT_COMPLETION_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_post_rdma_read_to_rmr_func, kind::ep>(ep, local, cookie, remote,
                                                                      flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  return call<&DAT_PROVIDER::ep_post_rdma_write_func, kind::ep>(ep, count, segments, cookie, remote,
                                                                flags);
}

DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments,
                                  DAT_VLEN count) {
  return call<&DAT_PROVIDER::lmr_sync_rdma_read_func, kind::ia>(ia, segments, count);
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments,
                                   DAT_VLEN count) {
  return call<&DAT_PROVIDER::lmr_sync_rdma_write_func, kind::ia>(ia, segments, count);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return call<&DAT_PROVIDER::rmr_create_for_ep_func, kind::pz>(pz, rmr);
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* parameters) {
  return call<&DAT_PROVIDER::rmr_query_func, kind::rmr>(rmr, mask, parameters);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* range,
                        DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                        DAT_RMR_CONTEXT* rmr_context) {
  return call<&DAT_PROVIDER::rmr_bind_func, kind::rmr>(rmr, lmr, range, privileges, va_type, ep,
                                                       cookie, flags, rmr_context);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address,
                          DAT_EVD_HANDLE evd, DAT_CSP_HANDLE* csp) {
  return call<&DAT_PROVIDER::csp_create_func, kind::ia>(ia, comm, address, evd, csp);
}

DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* parameters) {
  return call<&DAT_PROVIDER::csp_query_func, kind::csp>(csp, mask, parameters);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp) {
  return call<&DAT_PROVIDER::csp_free_func, kind::csp>(csp);
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return call<&DAT_PROVIDER::cr_reject_func, kind::cr>(cr, private_data_size, private_data);
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie) {
  return call<&DAT_PROVIDER::srq_post_recv_func, kind::srq>(srq, count, segments, cookie);
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* parameters) {
  return call<&DAT_PROVIDER::srq_query_func, kind::srq>(srq, mask, parameters);
}

}  // extern "C"
