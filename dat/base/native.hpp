// What Dapple's core offers its fronts beyond the standard provider table, and what it needs from
// whichever registry loaded it.
#pragma once

#include <dat2/dapple.h>
#include <dat2/udat.h>

#include <cstddef>

#include "dat/base/export.hpp"
#include "dat/base/handle_arena.hpp"

namespace dat {

/// The values are those of kDAPL's DAT_UPCALL_POLICY.
enum class UpcallPolicy : int { teardown = -1, disable = 0, single = 1, notify = 2, many = 100 };

struct Upcall {
  DAT_PVOID instance_data;
  void (*function)(DAT_PVOID instance_data, const DAT_EVENT* event, DAT_BOOLEAN more_events);
};

/// The values are those of kDAPL's DAT_LMR_SCOPE.
enum class LmrScope : int { endpoint = 0, zone = 1, any = 2 };

struct LmrState {
  bool fast_registration;
  bool bound;
};

/// What the 2.0 attribute structures have no room for.
struct NativeAttributes {
  bool reserved_lmr;
  DAT_VLEN max_lmr_size;
};

/// The part of an event that every version of DAT has. It ends with the data of a completion.
inline constexpr std::size_t event_head_size =
    offsetof(DAT_EVENT, event_data) + sizeof(DAT_DTO_COMPLETION_EVENT_DATA);

/// `DAT_PROVIDER::extension` of every handle in the arena points to one of these. Each call checks
/// its handles and arguments, and numbers them in its errors as the kDAPL call does.
struct NativeCalls {
  /// A null `upcall` keeps the current one.
  auto(*evd_set_upcall)(DAT_EVD_HANDLE, UpcallPolicy, const Upcall* upcall, bool include_queued)
      -> DAT_RETURN;
  auto(*evd_get_upcall)(DAT_EVD_HANDLE, UpcallPolicy*, Upcall*) -> DAT_RETURN;
  auto(*lmr_allocate)(DAT_IA_HANDLE, DAT_PZ_HANDLE, DAT_COUNT max_pages, LmrScope, DAT_LMR_HANDLE*)
      -> DAT_RETURN;
  /// Registers from `address` to the end of the `pages`th page, counting the one it lies in.
  auto(*lmr_fmr)(DAT_LMR_HANDLE, DAT_PVOID address, DAT_VLEN pages, DAT_MEM_PRIV_FLAGS, DAT_VA_TYPE,
                 DAT_EP_HANDLE, DAT_CONTEXT cookie, DAT_COMPLETION_FLAGS, DAT_LMR_CONTEXT*,
                 DAT_RMR_CONTEXT*) -> DAT_RETURN;
  auto(*lmr_invalidate)(DAT_LMR_HANDLE, DAT_EP_HANDLE, DAT_CONTEXT cookie, DAT_COMPLETION_FLAGS)
      -> DAT_RETURN;
  auto(*lmr_state)(DAT_LMR_HANDLE, LmrState*) -> DAT_RETURN;
  auto(*ia_reserved_lmr)(DAT_IA_HANDLE, DAT_LMR_HANDLE*, DAT_LMR_CONTEXT*) -> DAT_RETURN;
  auto(*ia_attributes)(DAT_IA_HANDLE, NativeAttributes*) -> DAT_RETURN;
  auto(*ia_usage)(DAT_IA_HANDLE, DAPPLE_USAGE*) -> DAT_RETURN;
  /// The LMR of the RMR's IA that has this key. The bind of DAT 1.2 names it by nothing else.
  auto(*lmr_of_context)(DAT_RMR_HANDLE, DAT_LMR_CONTEXT, DAT_LMR_HANDLE*) -> DAT_RETURN;
  auto(*ep_transport)(DAT_EP_HANDLE, const char** name) -> DAT_RETURN;
  /// As dat_evd_dequeue, but fills in only `event_head_size` bytes. `head` is not null.
  auto(*evd_dequeue_head)(DAT_EVD_HANDLE, void* head) -> DAT_RETURN;
};

/// Called from a plug-in's dat_provider_init and dat_provider_fini: adds the table to, or removes
/// it from, the registry that is loading the plug-in, be it ours or OpenFabrics'.
DAPPLE_EXPORT DAT_RETURN announce_provider(const DAT_PROVIDER& table,
                                           const DAT_PROVIDER_INFO& info) noexcept;
DAPPLE_EXPORT DAT_RETURN withdraw_provider(const DAT_PROVIDER& table,
                                           const DAT_PROVIDER_INFO& info) noexcept;

/// The handle by which the consumer knows one of our IAs: `ia` itself under our registry, a small
/// integer under OpenFabrics'.
DAPPLE_EXPORT DAT_IA_HANDLE consumer_ia_handle(DAT_IA_HANDLE ia) noexcept;

}  // namespace dat
