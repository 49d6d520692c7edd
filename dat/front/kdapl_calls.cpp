// The calls that only kDAPL has, or has in a form of its own. Every handle here is native.
#include <unistd.h>

#include <bit>
#include <cinttypes>

#include "dat/front/translation.hpp"
#include "dat/front/types_kdapl.hpp"

namespace dat::kdapl {

namespace {

// The values in <dat2/kdat.h> of names that <dat2/udat.h> lacks or numbers otherwise.
constexpr std::uint64_t all_lmr_fields = 0xfff;
constexpr int first_physical_type = 0x10;
constexpr int last_physical_type = 0x100;

static_assert(static_cast<int>(UpcallPolicy::teardown) == DAT_UPCALL_TEARDOWN &&
              static_cast<int>(UpcallPolicy::disable) == DAT_UPCALL_DISABLE &&
              static_cast<int>(UpcallPolicy::single) == DAT_UPCALL_SINGLE_INSTANCE &&
              static_cast<int>(UpcallPolicy::notify) == DAT_UPCALL_NOTIFY &&
              static_cast<int>(UpcallPolicy::many) == DAT_UPCALL_MANY);
static_assert(static_cast<int>(LmrScope::endpoint) == DAT_LMR_SCOPE_EP &&
              static_cast<int>(LmrScope::zone) == DAT_LMR_SCOPE_PZ &&
              static_cast<int>(LmrScope::any) == DAT_LMR_SCOPE_ANY);

/// The type is the second argument of every call that takes one.
DAT_RETURN check_memory_type(DAT_MEM_TYPE type) {
  if (type == DAT_MEM_TYPE_VIRTUAL || type == DAT_MEM_TYPE_LMR) return DAT_SUCCESS;
  if (type >= first_physical_type && type <= last_physical_type &&
      std::has_single_bit(static_cast<unsigned>(type))) {
    return fail(not_supported(),
                "memory type 0x%x is physical, and a process can register only virtual memory",
                type);
  }
  return fail(invalid_parameter(DAT_INVALID_ARG2), "0x%x is not a memory type of kDAPL", type);
}

DAT_RETURN check_optimization(DAT_MEM_OPTIMIZE_FLAGS flags, DAT_RETURN_SUBTYPE which) {
  constexpr int all =
      DAT_MEM_OPTIMIZE_IA | DAT_MEM_OPTIMIZE_MIN_EXPOSURE | DAT_MEM_OPTIMIZE_EXACT_EXPOSURE;
  if ((flags & ~all) == 0) return DAT_SUCCESS;
  return fail(invalid_parameter(which), "0x%x is not a set of DAT_MEM_OPTIMIZE_ flags", flags);
}

DAT_RETURN set_upcall(const DAT_PROVIDER& table, DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy,
                      const DAT_UPCALL_OBJECT* object, bool include_queued) {
  Upcall upcall{};
  if (object != nullptr) upcall = {object->instance_data, object->upcall_func};
  return native_calls(table).evd_set_upcall(evd, static_cast<UpcallPolicy>(policy),
                                            unless_null(object, upcall), include_queued);
}

void translate(const ::DAT_IA_ATTR& from, const NativeAttributes& native, DAT_IA_ATTR& to) {
  copy_shared_fields(from, to);
  to.zb_supported = from.zb_supported;
  to.reserved_lmr_supported = native.reserved_lmr ? DAT_TRUE : DAT_FALSE;
  to.extension_supported = from.extension_supported;
  to.extension_version = from.extension_version;
}

void translate(const ::DAT_PROVIDER_ATTR& from, DAT_PROVIDER_ATTR& to) {
  copy_shared_fields(from, to);
  to.lmr_mem_types_supported =
      static_cast<DAT_MEM_TYPE>(from.lmr_mem_types_supported & DAT_MEM_TYPE_LMR);
  to.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
      from.completion_flags_supported | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  to.upcall_policy = DAT_UPCALL_MANY;
  to.rdma_read_lmr_rmr_context_exposure = from.rdma_read_lmr_rmr_context_exposure;
  to.rmr_scope_supported = from.rmr_scope_supported;
  to.is_interrupt_safe = from.is_signal_safe;
  to.fmr_supported = DAT_TRUE;
  to.lmr_for_fmr_scope_supported = DAT_LMR_SCOPE_ANY;
  to.ha_supported = from.ha_supported;
  to.ha_loadbalancing = from.ha_loadbalancing;
}

}  // namespace

DAT_CALL(get_handle_type, DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  const DAT_RETURN code = call<&DAT_PROVIDER::get_handle_type_func, kind::any>(handle, type);
  // kDAPL has no CNO, and closes the gap.
  if (code == DAT_SUCCESS && *type > DAT_HANDLE_TYPE_CNO) {
    *type = static_cast<DAT_HANDLE_TYPE>(*type - 1);
  }
  return code;
}

// The masks need no translation: a native provider fills every field.
DAT_CALL(ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
         DAT_IA_ATTR* ia_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
         DAT_PROVIDER_ATTR* provider_attributes) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  ::DAT_IA_ATTR adapter{};
  ::DAT_PROVIDER_ATTR provider{};
  NativeAttributes native{};
  DAT_RETURN code =
      table->ia_query_func(ia, async_evd, ia_mask, unless_null(ia_attributes, adapter),
                           provider_mask, unless_null(provider_attributes, provider));
  if (code == DAT_SUCCESS) code = native_calls(*table).ia_attributes(ia, &native);
  if (code != DAT_SUCCESS) return code;
  if (ia_attributes != nullptr) translate(adapter, native, *ia_attributes);
  if (provider_attributes != nullptr) translate(provider, *provider_attributes);
  return DAT_SUCCESS;
}

DAT_CALL(evd_kcreate, DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_UPCALL_POLICY policy,
         const DAT_UPCALL_OBJECT* upcall, DAT_EVD_FLAGS flags, DAT_EVD_HANDLE* evd) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  DAT_EVD_HANDLE created = nullptr;
  DAT_RETURN code =
      table->evd_create_func(ia, min_length, nullptr, flags, unless_null(evd, created));
  if (code != DAT_SUCCESS) return renumbered(code, DAT_INVALID_ARG4, 1);
  code = set_upcall(*table, created, policy, upcall, true);
  if (code != DAT_SUCCESS) {
    table->evd_free_func(created);
    return renumbered(code, DAT_INVALID_ARG2, 1);
  }
  *evd = created;
  return DAT_SUCCESS;
}

DAT_CALL(evd_modify_upcall, DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy,
         const DAT_UPCALL_OBJECT* upcall, DAT_UPCALL_FLAG flag) {
  const DAT_PROVIDER* table = native_table(evd);
  if (table == nullptr) return refuse_handle(evd, kind::evd);
  if (flag != DAT_UPCALL_INVOC_NEW && flag != DAT_UPCALL_INVOC_ANY) {
    return fail(invalid_parameter(DAT_INVALID_ARG4),
                "%d is neither DAT_UPCALL_INVOC_NEW nor DAT_UPCALL_INVOC_ANY", flag);
  }
  return set_upcall(*table, evd, policy, upcall, flag == DAT_UPCALL_INVOC_ANY);
}

DAT_CALL(evd_query, DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* parameters) {
  const DAT_PROVIDER* table = native_table(evd);
  if (table == nullptr) return refuse_handle(evd, kind::evd);
  ::DAT_EVD_PARAM found{};
  UpcallPolicy policy{};
  Upcall upcall{};
  DAT_RETURN code = table->evd_query_func(evd, mask, unless_null(parameters, found));
  if (code == DAT_SUCCESS) code = native_calls(*table).evd_get_upcall(evd, &policy, &upcall);
  if (code != DAT_SUCCESS || parameters == nullptr) return code;
  *parameters = {found.ia_handle,
                 found.evd_qlen,
                 static_cast<DAT_UPCALL_POLICY>(policy),
                 {upcall.instance_data, upcall.function},
                 found.evd_flags};
  return DAT_SUCCESS;
}

DAT_CALL(lmr_kcreate, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
         DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type,
         DAT_MEM_OPTIMIZE_FLAGS optimization, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
         DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_length, DAT_VADDR* registered_address) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  if (const DAT_RETURN code = check_memory_type(type)) return code;
  // Every registration exposes exactly its range, which meets each of the hints.
  if (const DAT_RETURN code = check_optimization(optimization, DAT_INVALID_ARG8)) return code;
  const DAT_RETURN code = table->lmr_create_func(
      ia, type, std::bit_cast<::DAT_REGION_DESCRIPTION>(region), length, pz, privileges, va_type,
      lmr, lmr_context, rmr_context, registered_length, registered_address);
  return renumbered(code, DAT_INVALID_ARG8, 1);
}

DAT_CALL(lmr_query, DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* parameters) {
  const DAT_PROVIDER* table = native_table(lmr);
  if (table == nullptr) return refuse_handle(lmr, kind::lmr);
  ::DAT_LMR_PARAM found{};
  LmrState state{};
  DAT_RETURN code = table->lmr_query_func(lmr, query_mask(mask, all_lmr_fields, DAT_LMR_FIELD_ALL),
                                          unless_null(parameters, found));
  if (code == DAT_SUCCESS) code = native_calls(*table).lmr_state(lmr, &state);
  if (code != DAT_SUCCESS || parameters == nullptr) return code;
  copy_shared_fields(found, *parameters);
  parameters->va_type = found.va_type;
  parameters->lmr_state = {state.fast_registration ? DAT_TRUE : DAT_FALSE,
                           state.bound ? DAT_TRUE : DAT_FALSE};
  return DAT_SUCCESS;
}

DAT_CALL(ia_memtype_hint, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_VLEN length,
         DAT_MEM_OPTIMIZE_FLAGS optimization, DAT_VLEN* preferred_length,
         DAT_VADDR* preferred_alignment) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  NativeAttributes native{};
  if (const DAT_RETURN code = native_calls(*table).ia_attributes(ia, &native)) return code;
  if (const DAT_RETURN code = check_memory_type(type)) return code;
  if (length == 0 || length > native.max_lmr_size) {
    return fail(invalid_parameter(DAT_INVALID_ARG3),
                "cannot register %" PRIu64 " bytes: an LMR holds 1 to %" PRIu64, length,
                native.max_lmr_size);
  }
  if (const DAT_RETURN code = check_optimization(optimization, DAT_INVALID_ARG4)) return code;
  if (preferred_length == nullptr || preferred_alignment == nullptr) {
    return fail(
        invalid_parameter(preferred_length == nullptr ? DAT_INVALID_ARG5 : DAT_INVALID_ARG6),
        "dat_ia_memtype_hint: a pointer to a result is null");
  }
  // Devices pin, and fast registration binds, whole pages.
  const auto page = static_cast<DAT_VLEN>(sysconf(_SC_PAGESIZE));
  const DAT_VLEN rounded = (length + page - 1) & ~(page - 1);
  const bool exact =
      (optimization & (DAT_MEM_OPTIMIZE_MIN_EXPOSURE | DAT_MEM_OPTIMIZE_EXACT_EXPOSURE)) != 0;
  *preferred_length = exact || rounded < length || rounded > native.max_lmr_size ? length : rounded;
  *preferred_alignment = page;
  return DAT_SUCCESS;
}

DAT_CALL(ia_reserved_lmr, DAT_IA_HANDLE ia, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  return native_calls(*table).ia_reserved_lmr(ia, lmr, lmr_context);
}

DAT_CALL(lmr_allocate, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_COUNT max_pages, DAT_LMR_SCOPE scope,
         DAT_LMR_HANDLE* lmr) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return refuse_handle(ia, kind::ia);
  return native_calls(*table).lmr_allocate(ia, pz, max_pages, static_cast<LmrScope>(scope), lmr);
}

DAT_CALL(lmr_fmr, DAT_LMR_HANDLE lmr, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
         DAT_VLEN pages, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
         DAT_LMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_LMR_CONTEXT* lmr_context,
         DAT_RMR_CONTEXT* rmr_context) {
  const DAT_PROVIDER* table = native_table(lmr);
  if (table == nullptr) return refuse_handle(lmr, kind::lmr);
  if (const DAT_RETURN code = check_memory_type(type)) return code;
  if (type != DAT_MEM_TYPE_VIRTUAL) {
    return fail(not_supported(), "fast registration takes DAT_MEM_TYPE_VIRTUAL only");
  }
  return native_calls(*table).lmr_fmr(lmr, region.for_va, pages, privileges, va_type, ep, cookie,
                                      flags, lmr_context, rmr_context);
}

DAT_CALL(lmr_invalidate, DAT_LMR_HANDLE lmr, DAT_EP_HANDLE ep, DAT_LMR_COOKIE cookie,
         DAT_COMPLETION_FLAGS flags) {
  const DAT_PROVIDER* table = native_table(lmr);
  if (table == nullptr) return refuse_handle(lmr, kind::lmr);
  return native_calls(*table).lmr_invalidate(lmr, ep, cookie, flags);
}

}  // namespace dat::kdapl
