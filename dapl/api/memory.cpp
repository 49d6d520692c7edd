// Calls on PZs and LMRs.

#include "dapl/api/memory.hpp"

#include <dat2/dat_ib_extensions.h>

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/memory/lmr.hpp"
#include "dapl/os/memory_map.hpp"

namespace dapl::api {
namespace {

DAT_RETURN pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (result == nullptr) return null_result(DAT_INVALID_ARG2);
  *result = adapter->create<Pz>().handle();
  return DAT_SUCCESS;
}

DAT_RETURN pz_free(DAT_PZ_HANDLE handle) {
  const Locked<Pz> pz(handle);
  if (!pz) return stale<Pz>();
  if (pz->users() != 0) {
    return in_use(*pz, DAT_INVALID_STATE_PZ_IN_USE, "an EP, LMR, RMR or SRQ is in it");
  }
  pz->adapter().destroy(*pz);
  return DAT_SUCCESS;
}

DAT_RETURN locate(Range& range, Adapter& adapter, DAT_MEM_TYPE type,
                  const DAT_REGION_DESCRIPTION& description, DAT_VLEN length) {
  void* address = nullptr;
  switch (type) {
    case DAT_MEM_TYPE_VIRTUAL: address = description.for_va; break;
    case DAT_MEM_TYPE_SHARED_VIRTUAL:
      if (description.for_shared_memory.shared_memory_id == nullptr) {
        return bad_argument(DAT_INVALID_ARG3, "the shared memory's cookie is null");
      }
      address = description.for_shared_memory.virtual_address;
      break;
    case DAT_MEM_TYPE_LMR: {
      const auto* model = adapter.find<Lmr>(description.for_lmr_handle);
      if (model == nullptr) return stale<Lmr>();
      address = model->range().address;
      length = model->range().length;
      break;
    }
    default: return bad_argument(DAT_INVALID_ARG2, "the memory type is unknown");
  }
  if (address == nullptr) return bad_argument(DAT_INVALID_ARG3, "the memory's address is null");
  const std::uint64_t limit = adapter.capabilities().max_region_size;
  if (length == 0 || length > limit || length > ~reinterpret_cast<std::uintptr_t>(address)) {
    return dat::fail(dat::invalid_parameter(DAT_INVALID_ARG4),
                     "%s: cannot register %ju bytes: the least is 1 and max_lmr_block_size is %ju",
                     adapter.label(), std::uintmax_t{length}, limit);
  }
  range.address = static_cast<std::byte*>(address);
  range.length = length;
  if (type == DAT_MEM_TYPE_SHARED_VIRTUAL && !is_shared_memory({range.address, range.length})) {
    return dat::fail(dat::invalid_state(DAT_NO_SUBTYPE),
                     "%s: the memory at %p is not mapped as shared", adapter.label(), address);
  }
  return DAT_SUCCESS;
}

DAT_RETURN lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                      DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_VA_TYPE va_type, DAT_LMR_HANDLE* result, DAT_LMR_CONTEXT* local_key,
                      DAT_RMR_CONTEXT* remote_key, DAT_VLEN* registered_size,
                      DAT_VADDR* registered_address) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  auto* pz = adapter->find<Pz>(pz_handle);
  if (pz == nullptr) return stale<Pz>();
  Range range;
  if (const DAT_RETURN refusal = locate(range, *adapter, type, description, length)) return refusal;
  if (const DAT_RETURN refusal =
          set_access(range, *adapter, privileges, va_type, DAT_INVALID_ARG6)) {
    return refusal;
  }
  if (result == nullptr) return null_result(DAT_INVALID_ARG8);

  const Lmr& lmr = adapter->create<Lmr>(*pz, type, description, range);
  const DAT_LMR_PARAM made = lmr.parameters();
  *result = lmr.handle();
  give(local_key, made.lmr_context);
  give(remote_key, made.rmr_context);
  give(registered_size, made.registered_size);
  give(registered_address, made.registered_address);
  return DAT_SUCCESS;
}

DAT_RETURN lmr_free(DAT_LMR_HANDLE handle) {
  return outwait_copies<Lmr>(handle, [](Lmr& lmr, bool overdue) -> std::optional<DAT_RETURN> {
    if (lmr.is_reserved()) {
      return dat::fail(dat::error(DAT_RESERVED_LMR), "the reserved LMR ends only with its IA");
    }
    if (lmr.users() != 0) {
      lmr.resume();  // Another thread may have bound the RMR during a pause.
      return in_use(lmr, DAT_INVALID_STATE_LMR_IN_USE, "an RMR is bound to it");
    }
    return free_once_quiet(lmr, lmr, overdue, DAT_INVALID_STATE_LMR_IN_USE);
  });
}

/// Memory is coherent on every adapter, so there is only the checking to do.
DAT_RETURN lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET* triplets, DAT_VLEN count) {
  const WorkerLocked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (count != 0 && triplets == nullptr) {
    return bad_argument(DAT_INVALID_ARG2, "the array of segments is null");
  }
  for (const DAT_LMR_TRIPLET& triplet : std::span(triplets, count)) {
    if (triplet.segment_length == 0) continue;
    const Extent* extent = adapter->keys().find(triplet.lmr_context);
    if (extent == nullptr || !extent->contains(triplet.virtual_address, triplet.segment_length)) {
      return bad_argument(DAT_INVALID_ARG2, "a segment does not lie in the LMR of its key");
    }
  }
  return DAT_SUCCESS;
}

DAT_RETURN ia_reserved_lmr(DAT_IA_HANDLE handle, DAT_LMR_HANDLE* result, DAT_LMR_CONTEXT* key) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (result == nullptr) return null_result(DAT_INVALID_ARG2);
  if (!adapter->capabilities().all_memory) return not_supported(*adapter, "a reserved LMR");
  const Lmr& lmr = adapter->reserved_lmr();
  *result = lmr.handle();
  give(key, lmr.parameters().lmr_context);
  return DAT_SUCCESS;
}

}  // namespace

DAT_RETURN set_access(Range& range, const Adapter& adapter, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_VA_TYPE va_type, DAT_RETURN_SUBTYPE privileges_argument) noexcept {
  constexpr std::uint32_t known =
      std::uint32_t{DAT_MEM_PRIV_ALL_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
  if ((privileges & ~known) != 0) {
    return bad_argument(privileges_argument, "the privileges have unknown bits");
  }
  if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB) {
    return bad_argument(next(privileges_argument), "the address type is unknown");
  }
  if (va_type == DAT_VA_TYPE_ZB && !adapter.capabilities().zero_based) {
    return not_supported(adapter, "zero-based addresses");
  }
  range.privileges = privileges;
  range.zero_based = va_type == DAT_VA_TYPE_ZB;
  return DAT_SUCCESS;
}

void install_memory_calls(DAT_PROVIDER& table, dat::NativeCalls& native) {
  table.pz_create_func = entry<pz_create>;
  table.pz_query_func = entry<query<Pz, DAT_PZ_FIELD_ALL, DAT_PZ_PARAM_MASK, DAT_PZ_PARAM>>;
  table.pz_free_func = entry<pz_free>;
  table.lmr_create_func = entry<lmr_create>;
  table.lmr_query_func = entry<query<Lmr, DAT_LMR_FIELD_ALL, DAT_LMR_PARAM_MASK, DAT_LMR_PARAM>>;
  table.lmr_free_func = entry<lmr_free>;
  table.lmr_sync_rdma_read_func = entry<lmr_sync>;
  table.lmr_sync_rdma_write_func = entry<lmr_sync>;
  native.ia_reserved_lmr = entry<ia_reserved_lmr>;
}

}  // namespace dapl::api
