/* kDAPL, the DAT API in which events arrive by upcall, for user space. Link with -lkdat. */
#ifndef _KDAT_H_
#define _KDAT_H_

#ifdef _UDAT_H_
#error "A source file can use uDAPL or kDAPL, but not both"
#endif

#define DAPPLE_KDAPL 1

#include "dat_platform_specific.h"
#include "udat_config.h"
/* Needs both of the above. */
#include "dat.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The upcall object is copied. */
DAT_RETURN dat_evd_kcreate(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_UPCALL_POLICY policy,
                           const DAT_UPCALL_OBJECT* upcall, DAT_EVD_FLAGS flags,
                           DAT_EVD_HANDLE* evd);
/* An upcall may call it, with any policy but DAT_UPCALL_TEARDOWN. */
DAT_RETURN dat_evd_modify_upcall(DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy,
                                 const DAT_UPCALL_OBJECT* upcall, DAT_UPCALL_FLAG flag);

/* Registers memory of the virtual or the LMR type. Every result but the handle is optional. */
DAT_RETURN dat_lmr_kcreate(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
                           DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                           DAT_VA_TYPE va_type, DAT_MEM_OPTIMIZE_FLAGS optimization,
                           DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                           DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_length,
                           DAT_VADDR* registered_address);
/* How best to allocate `length` bytes that will be registered. */
DAT_RETURN dat_ia_memtype_hint(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_VLEN length,
                               DAT_MEM_OPTIMIZE_FLAGS optimization, DAT_VLEN* preferred_length,
                               DAT_VADDR* preferred_alignment);
/* A local key for all of memory, where reserved_lmr_supported is set. It cannot be freed. */
DAT_RETURN dat_ia_reserved_lmr(DAT_IA_HANDLE ia, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context);

/* Fast registration: allocate once, then bind and invalidate by requests posted to an endpoint. */
DAT_RETURN dat_lmr_allocate(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_COUNT max_pages,
                            DAT_LMR_SCOPE scope, DAT_LMR_HANDLE* lmr);
/* Binds from `region.for_va` to the end of the `pages`th page, counting the one it lies in. */
DAT_RETURN dat_lmr_fmr(DAT_LMR_HANDLE lmr, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
                       DAT_VLEN pages, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type,
                       DAT_EP_HANDLE ep, DAT_LMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                       DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context);
DAT_RETURN dat_lmr_invalidate(DAT_LMR_HANDLE lmr, DAT_EP_HANDLE ep, DAT_LMR_COOKIE cookie,
                              DAT_COMPLETION_FLAGS flags);

#ifdef __cplusplus
}
#endif

#endif
