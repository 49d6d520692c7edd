// Calls whose keys come and go by posted requests: RMRs, and kDAPL's fast registration.

#include <unistd.h>

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/memory.hpp"
#include "dapl/endpoint/endpoint.hpp"
#include "dapl/memory/lmr.hpp"
#include "dapl/memory/rmr.hpp"

namespace dapl::api {
namespace {

DAT_RETURN wrong_pz(const Adapter& adapter, const char* which) {
  return dat::fail(dat::error(DAT_PROTECTION_VIOLATION), "%s: %s are not in one PZ",
                   adapter.label(), which);
}

DAT_RETURN unknown_key(const Adapter& adapter, DAT_LMR_CONTEXT key) {
  return dat::fail(dat::error(DAT_PRIVILEGES_VIOLATION),
                   "%s: cannot bind: %#x is not the LMR's key", adapter.label(), key);
}

template <DAT_RMR_SCOPE scope>
DAT_RETURN rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE* result) {
  const Locked<Pz> pz(handle);
  if (!pz) return stale<Pz>();
  if (result == nullptr) return null_result(DAT_INVALID_ARG2);
  Adapter& adapter = pz->adapter();
  if (scope == DAT_RMR_SCOPE_EP && !adapter.capabilities().endpoint_windows) {
    return not_supported(adapter, "RMRs for one endpoint");
  }
  *result = adapter.create<Rmr>(*pz, scope).handle();
  return DAT_SUCCESS;
}

DAT_RETURN rmr_free(DAT_RMR_HANDLE handle) {
  return outwait_copies<Rmr>(handle, [](Rmr& rmr, bool overdue) {
    return free_once_quiet(rmr, rmr.bindings(), overdue, DAT_NO_SUBTYPE);
  });
}

DAT_RETURN lmr_of_context(DAT_RMR_HANDLE handle, DAT_LMR_CONTEXT key, DAT_LMR_HANDLE* result) {
  const Locked<Rmr> rmr(handle);
  if (!rmr) return stale<Rmr>();
  const Extent* extent = rmr->adapter().keys().find(key);
  if (extent == nullptr) return unknown_key(rmr->adapter(), key);
  *result = extent->lmr->handle();
  return DAT_SUCCESS;
}

/// Checks the part of an LMR that an RMR is to open, and puts it in `range`.
DAT_RETURN place_window(Range& range, const Rmr& rmr, const Lmr& lmr,
                        const DAT_LMR_TRIPLET& triplet) {
  if (lmr.fast() || lmr.is_reserved()) {
    return bad_handle(DAT_INVALID_HANDLE_LMR, "an ordinary LMR, which an RMR needs");
  }
  if (lmr.pz() != &rmr.pz()) return wrong_pz(rmr.adapter(), "the RMR and the LMR");
  const Registration& registration = *lmr.registration();
  if (triplet.lmr_context != registration.region().local_key()) {
    return unknown_key(rmr.adapter(), triplet.lmr_context);
  }
  const Extent& extent = registration.extent();
  if (!extent.contains(triplet.virtual_address, triplet.segment_length)) {
    return bad_argument(DAT_INVALID_ARG3, "the triplet lies outside the LMR");
  }
  if ((range.rights().remote_write || range.rights().remote_atomic) && !extent.writable) {
    return dat::fail(dat::error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE),
                     "%s: cannot bind for writing: the LMR lacks DAT_MEM_PRIV_LOCAL_WRITE_FLAG",
                     rmr.adapter().label());
  }
  range.address = reinterpret_cast<std::byte*>(extent.translate(triplet.virtual_address));
  range.length = triplet.segment_length;
  return DAT_SUCCESS;
}

DAT_RETURN rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
                    const DAT_LMR_TRIPLET* triplet, DAT_MEM_PRIV_FLAGS privileges,
                    DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
                    DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key) {
  const Locked<Rmr> rmr(handle);
  if (!rmr) return stale<Rmr>();
  Adapter& adapter = rmr->adapter();
  if (triplet == nullptr) return bad_argument(DAT_INVALID_ARG3, "the triplet is null");
  const bool unbinds = triplet->segment_length == 0;
  auto* lmr = adapter.find<Lmr>(lmr_handle);
  if (lmr == nullptr && !unbinds) return stale<Lmr>();
  Range range;
  if (const DAT_RETURN refusal =
          set_access(range, adapter, privileges, va_type, DAT_INVALID_ARG4)) {
    return refusal;
  }
  auto* endpoint = adapter.find<Endpoint>(ep_handle);
  if (endpoint == nullptr) return stale<Endpoint>();
  if (key == nullptr && !unbinds) return null_result(DAT_INVALID_ARG9);
  if (const DAT_RETURN refusal = endpoint->check_rebinding(flags, DAT_INVALID_ARG8)) return refusal;
  if (endpoint->links().pz.get() != &rmr->pz()) return wrong_pz(adapter, "the RMR and the EP");

  std::shared_ptr<Binding> binding;
  if (!unbinds) {
    if (const DAT_RETURN refusal = place_window(range, *rmr, *lmr, *triplet)) return refusal;
    // On a disconnected endpoint the request is flushed at once, and opens nothing.
    if (Connection* connection = endpoint->connector().connection()) {
      binding = std::make_shared<Binding>(adapter, range);
      binding->open_window(*lmr, *triplet, rmr->scope() == DAT_RMR_SCOPE_EP ? connection : nullptr);
    }
  }
  endpoint->post_rebinding(rmr->bindings(), Rebinding::Kind::bind, handle, binding, cookie, flags);
  give(key, binding ? binding->remote_key() : 0);
  return DAT_SUCCESS;
}

DAT_RETURN lmr_allocate(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_COUNT max_pages,
                        dat::LmrScope scope, DAT_LMR_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  auto* pz = adapter->find<Pz>(pz_handle);
  if (pz == nullptr) return stale<Pz>();
  if (max_pages <= 0) return bad_argument(DAT_INVALID_ARG3, "the number of pages must be positive");
  if (scope < dat::LmrScope::endpoint || scope > dat::LmrScope::any) {
    return bad_argument(DAT_INVALID_ARG4, "the scope is unknown");
  }
  if (scope == dat::LmrScope::endpoint && !adapter->capabilities().endpoint_windows) {
    return not_supported(*adapter, "LMRs for one endpoint");
  }
  if (result == nullptr) return null_result(DAT_INVALID_ARG5);
  *result = adapter->create<Lmr>(*pz, Lmr::Fast{max_pages, scope}).handle();
  return DAT_SUCCESS;
}

/// The checks that posting a fast registration and posting its invalidation share.
DAT_RETURN check_fast(const Lmr& lmr, const Endpoint* endpoint, DAT_COMPLETION_FLAGS flags,
                      DAT_RETURN_SUBTYPE flags_argument) {
  if (!lmr.fast()) return bad_handle(DAT_INVALID_HANDLE_LMR, "one from dat_lmr_allocate");
  if (endpoint == nullptr) return stale<Endpoint>();
  if (const DAT_RETURN refusal = endpoint->check_rebinding(flags, flags_argument)) return refusal;
  if (endpoint->links().pz.get() != lmr.pz()) return wrong_pz(lmr.adapter(), "the LMR and the EP");
  return DAT_SUCCESS;
}

DAT_RETURN lmr_fmr(DAT_LMR_HANDLE handle, DAT_PVOID address, DAT_VLEN pages,
                   DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
                   DAT_CONTEXT cookie, DAT_COMPLETION_FLAGS flags, DAT_LMR_CONTEXT* local_key,
                   DAT_RMR_CONTEXT* remote_key) {
  const Locked<Lmr> lmr(handle);
  if (!lmr) return stale<Lmr>();
  Adapter& adapter = lmr->adapter();
  auto* endpoint = adapter.find<Endpoint>(ep_handle);
  if (const DAT_RETURN refusal = check_fast(*lmr, endpoint, flags, DAT_INVALID_ARG9))
    return refusal;
  if (address == nullptr) return bad_argument(DAT_INVALID_ARG3, "the memory's address is null");
  if (pages == 0 || pages > static_cast<DAT_VLEN>(lmr->fast()->max_pages)) {
    return bad_argument(DAT_INVALID_ARG4, "the pages must number from 1 to what was allocated");
  }
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  Range range{static_cast<std::byte*>(address),
              pages * page - reinterpret_cast<std::uintptr_t>(address) % page};
  if (const DAT_RETURN refusal =
          set_access(range, adapter, privileges, va_type, DAT_INVALID_ARG5)) {
    return refusal;
  }
  if (lmr->bindings().current() != nullptr) {
    return dat::fail(dat::invalid_state(DAT_INVALID_STATE_LMR_IN_USE),
                     "%s: the LMR is still bound; invalidate it first", adapter.label());
  }

  std::shared_ptr<Binding> binding;
  if (Connection* connection = endpoint->connector().connection()) {
    binding = std::make_shared<Binding>(adapter, range);
    binding->register_memory(*lmr,
                             lmr->fast()->scope == dat::LmrScope::endpoint ? connection : nullptr);
  }
  endpoint->post_rebinding(lmr->bindings(), Rebinding::Kind::fast_register, handle, binding, cookie,
                           flags);
  const DAT_LMR_PARAM made = lmr->parameters();
  give(local_key, made.lmr_context);
  give(remote_key, made.rmr_context);
  return DAT_SUCCESS;
}

DAT_RETURN lmr_invalidate(DAT_LMR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_CONTEXT cookie,
                          DAT_COMPLETION_FLAGS flags) {
  const Locked<Lmr> lmr(handle);
  if (!lmr) return stale<Lmr>();
  auto* endpoint = lmr->adapter().find<Endpoint>(ep_handle);
  if (const DAT_RETURN refusal = check_fast(*lmr, endpoint, flags, DAT_INVALID_ARG4))
    return refusal;
  // An LMR that is unbound already is no error: the peer may have invalidated it a moment ago.
  endpoint->post_rebinding(lmr->bindings(), Rebinding::Kind::invalidate, handle, nullptr, cookie,
                           flags);
  return DAT_SUCCESS;
}

DAT_RETURN lmr_state(DAT_LMR_HANDLE handle, dat::LmrState* state) {
  const Locked<Lmr> lmr(handle);
  if (!lmr) return stale<Lmr>();
  *state = {lmr->fast().has_value(), lmr->registration() != nullptr};
  return DAT_SUCCESS;
}

}  // namespace

void install_binding_calls(DAT_PROVIDER& table, dat::NativeCalls& native) {
  table.rmr_create_func = entry<rmr_create<DAT_RMR_SCOPE_PZ>>;
  table.rmr_create_for_ep_func = entry<rmr_create<DAT_RMR_SCOPE_EP>>;
  table.rmr_query_func = entry<query<Rmr, DAT_RMR_FIELD_ALL, DAT_RMR_PARAM_MASK, DAT_RMR_PARAM>>;
  table.rmr_bind_func = entry<rmr_bind>;
  table.rmr_free_func = entry<rmr_free>;
  native.lmr_of_context = entry<lmr_of_context>;
  native.lmr_allocate = entry<lmr_allocate>;
  native.lmr_fmr = entry<lmr_fmr>;
  native.lmr_invalidate = entry<lmr_invalidate>;
  native.lmr_state = entry<lmr_state>;
}

}  // namespace dapl::api
