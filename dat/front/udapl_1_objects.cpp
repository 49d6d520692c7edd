// The calls of DAT 1.2 that make and query objects with other structures than those of 2.0.
#include <algorithm>
#include <bit>
#include <limits>

#include "dat/front/translation.hpp"
#include "dat/front/types_1_2.hpp"

namespace dat::v1 {

namespace {

// The values in <dat/udat.h> of names that 2.0 numbers otherwise.
constexpr std::uint64_t all_ep_fields = 0x7ffff7ff;
constexpr std::uint64_t all_lmr_fields = 0x3ff;
constexpr std::uint64_t all_rmr_fields = 0x1f;
constexpr std::uint64_t all_cno_fields = 0x3;
constexpr auto srq_operational = static_cast<DAT_SRQ_STATE>(0);
constexpr auto srq_error = static_cast<DAT_SRQ_STATE>(1);

/// 2.0 put DAT_EP_FIELD_COMM in front of the addresses and handles.
DAT_EP_PARAM_MASK ep_mask(DAT_EP_PARAM_MASK mask) {
  constexpr DAT_EP_PARAM_MASK moved = DAT_EP_FIELD_SRQ_HANDLE - DAT_EP_FIELD_COMM;
  if ((mask & ~all_ep_fields) != 0) return ~DAT_EP_PARAM_MASK{0};
  return (mask & ~moved) | (mask & moved) << 1;
}

/// Either way between the versions. A size beyond 32 bits becomes the largest that fits.
template <class To, class From>
To translate_attributes(const From& from) {
  using Size = decltype(To::max_message_size);
  const auto size = [](DAT_VLEN value) {
    return static_cast<Size>(std::min<DAT_VLEN>(value, std::numeric_limits<Size>::max()));
  };
  return {
      .service_type = from.service_type,
      .max_message_size = size(from.max_message_size),
      .max_rdma_size = size(from.max_rdma_size),
      .qos = from.qos,
      .recv_completion_flags = from.recv_completion_flags,
      .request_completion_flags = from.request_completion_flags,
      .max_recv_dtos = from.max_recv_dtos,
      .max_request_dtos = from.max_request_dtos,
      .max_recv_iov = from.max_recv_iov,
      .max_request_iov = from.max_request_iov,
      .max_rdma_read_in = from.max_rdma_read_in,
      .max_rdma_read_out = from.max_rdma_read_out,
      .srq_soft_hw = from.srq_soft_hw,
      .max_rdma_read_iov = from.max_rdma_read_iov,
      .max_rdma_write_iov = from.max_rdma_write_iov,
      .ep_transport_specific_count = from.ep_transport_specific_count,
      .ep_transport_specific = from.ep_transport_specific,
      .ep_provider_specific_count = from.ep_provider_specific_count,
      .ep_provider_specific = from.ep_provider_specific,
  };
}

template <class To, class From>
To translate_parameters(const From& from) {
  return {
      .ia_handle = from.ia_handle,
      .ep_state = from.ep_state,
      .local_ia_address_ptr = from.local_ia_address_ptr,
      .local_port_qual = from.local_port_qual,
      .remote_ia_address_ptr = from.remote_ia_address_ptr,
      .remote_port_qual = from.remote_port_qual,
      .pz_handle = from.pz_handle,
      .recv_evd_handle = from.recv_evd_handle,
      .request_evd_handle = from.request_evd_handle,
      .connect_evd_handle = from.connect_evd_handle,
      .srq_handle = from.srq_handle,
      .ep_attr = translate_attributes<decltype(To::ep_attr)>(from.ep_attr),
  };
}

/// `handles` are the arguments between the IA and the attributes.
template <auto slot, class... Handles>
DAT_RETURN create_endpoint(DAT_IA_HANDLE ia, const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* ep,
                           Handles... handles) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return call_foreign<slot, kind::ia>(ia, handles..., attributes, ep);
  ::DAT_EP_ATTR wanted{};
  if (attributes != nullptr) wanted = translate_attributes<::DAT_EP_ATTR>(*attributes);
  return answer((table->*slot)(ia, handles..., unless_null(attributes, wanted), ep));
}

/// `translate` fills the consumer's structure from the provider's, which is a `Found`.
template <auto slot, DAT_RETURN_SUBTYPE which, class Found, class Mask, class Parameters,
          class Translate>
DAT_RETURN query(DAT_HANDLE handle, Mask mask, Mask mask_in_2_0, Parameters* parameters,
                 Translate translate) {
  const DAT_PROVIDER* table = native_table(handle);
  if (table == nullptr) return call_foreign<slot, which>(handle, mask, parameters);
  Found found{};
  const DAT_RETURN code = (table->*slot)(handle, mask_in_2_0, unless_null(parameters, found));
  if (code == DAT_SUCCESS && parameters != nullptr) translate(found, *parameters);
  return answer(code);
}

}  // namespace

// The masks need no translation: a native provider fills every field.
DAT_CALL(ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
         DAT_IA_ATTR* ia_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
         DAT_PROVIDER_ATTR* provider_attributes) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) {
    return call_foreign<&DAT_PROVIDER::ia_query_func, kind::ia>(
        ia, async_evd, ia_mask, ia_attributes, provider_mask, provider_attributes);
  }
  ::DAT_IA_ATTR adapter{};
  ::DAT_PROVIDER_ATTR provider{};
  const DAT_RETURN code =
      table->ia_query_func(ia, async_evd, ia_mask, unless_null(ia_attributes, adapter),
                           provider_mask, unless_null(provider_attributes, provider));
  if (code != DAT_SUCCESS) return answer(code);
  if (ia_attributes != nullptr) copy_shared_fields(adapter, *ia_attributes);
  if (provider_attributes != nullptr) {
    copy_shared_fields(provider, *provider_attributes);
    provider_attributes->completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
        provider.completion_flags_supported & ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  }
  return DAT_SUCCESS;
}

DAT_CALL(ep_create, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attributes,
         DAT_EP_HANDLE* ep) {
  return create_endpoint<&DAT_PROVIDER::ep_create_func>(ia, attributes, ep, pz, recv_evd,
                                                        request_evd, connect_evd);
}

DAT_CALL(ep_create_with_srq, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
         const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* ep) {
  return create_endpoint<&DAT_PROVIDER::ep_create_with_srq_func>(ia, attributes, ep, pz, recv_evd,
                                                                 request_evd, connect_evd, srq);
}

DAT_CALL(ep_query, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* parameters) {
  return query<&DAT_PROVIDER::ep_query_func, kind::ep, ::DAT_EP_PARAM>(
      ep, mask, query_mask(mask, all_ep_fields, DAT_EP_FIELD_ALL), parameters,
      [](const auto& from, auto& to) { to = translate_parameters<DAT_EP_PARAM>(from); });
}

DAT_CALL(ep_modify, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters) {
  const DAT_PROVIDER* table = native_table(ep);
  if (table == nullptr) {
    return call_foreign<&DAT_PROVIDER::ep_modify_func, kind::ep>(ep, mask, parameters);
  }
  ::DAT_EP_PARAM wanted{};
  if (parameters != nullptr) wanted = translate_parameters<::DAT_EP_PARAM>(*parameters);
  return answer(table->ep_modify_func(ep, ep_mask(mask), unless_null(parameters, wanted)));
}

DAT_CALL(cr_reject, DAT_CR_HANDLE cr) {
  const DAT_PROVIDER* table = native_table(cr);
  if (table == nullptr) return call_foreign<&DAT_PROVIDER::cr_reject_func, kind::cr>(cr);
  return answer(table->cr_reject_func(cr, 0, nullptr));
}

DAT_CALL(lmr_create, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
         DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr,
         DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_length,
         DAT_VADDR* registered_address) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) {
    return call_foreign<&DAT_PROVIDER::lmr_create_func, kind::ia>(
        ia, type, region, length, pz, privileges, lmr, lmr_context, rmr_context, registered_length,
        registered_address);
  }
  const DAT_RETURN code = table->lmr_create_func(
      ia, type, std::bit_cast<::DAT_REGION_DESCRIPTION>(region), length, pz, privileges,
      DAT_VA_TYPE_VA, lmr, lmr_context, rmr_context, registered_length, registered_address);
  return answer(renumbered(code, DAT_INVALID_ARG8, -1));
}

DAT_CALL(lmr_query, DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* parameters) {
  return query<&DAT_PROVIDER::lmr_query_func, kind::lmr, ::DAT_LMR_PARAM>(
      lmr, mask, query_mask(mask, all_lmr_fields, DAT_LMR_FIELD_ALL), parameters,
      [](const auto& from, auto& to) { copy_shared_fields(from, to); });
}

DAT_CALL(rmr_query, DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* parameters) {
  return query<&DAT_PROVIDER::rmr_query_func, kind::rmr, ::DAT_RMR_PARAM>(
      rmr, mask, query_mask(mask, all_rmr_fields, DAT_RMR_FIELD_ALL), parameters,
      [](const ::DAT_RMR_PARAM& from, DAT_RMR_PARAM& to) {
        const ::DAT_LMR_TRIPLET& range = from.lmr_triplet;
        to = {from.ia_handle,
              from.pz_handle,
              {range.lmr_context, 0, range.virtual_address, range.segment_length},
              from.mem_priv,
              from.rmr_context};
      });
}

DAT_CALL(cno_query, DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* parameters) {
  return query<&DAT_PROVIDER::cno_query_func, kind::cno, ::DAT_CNO_PARAM>(
      cno, mask, query_mask(mask, all_cno_fields, DAT_CNO_FIELD_ALL), parameters,
      [](const ::DAT_CNO_PARAM& from, DAT_CNO_PARAM& to) {
        const bool has_agent = from.proxy_type == DAT_PROXY_TYPE_AGENT;
        to = {from.ia_handle, has_agent ? from.proxy.agent : DAT_OS_WAIT_PROXY_AGENT_NULL};
      });
}

DAT_CALL(srq_query, DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* parameters) {
  return query<&DAT_PROVIDER::srq_query_func, kind::srq, ::DAT_SRQ_PARAM>(
      srq, mask, mask, parameters, [](const ::DAT_SRQ_PARAM& from, DAT_SRQ_PARAM& to) {
        to = std::bit_cast<DAT_SRQ_PARAM>(from);
        to.srq_state = from.srq_state == DAT_SRQ_STATE_OPERATIONAL ? srq_operational : srq_error;
      });
}

}  // namespace dat::v1
