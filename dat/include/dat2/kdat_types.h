/* The types that only kDAPL has. */
#if !defined(_UDAT_H_) && !defined(_KDAT_H_)
#include "kdat.h"
#endif

#ifndef DAPPLE_KDAT_TYPES_H
#define DAPPLE_KDAT_TYPES_H

/* Runs with no library lock held, and must not block. The event lasts until it returns. */
typedef void (*DAT_UPCALL_FUNC)(DAT_PVOID instance_data, const DAT_EVENT* event,
                                DAT_BOOLEAN more_events);

typedef struct dat_upcall_object {
  DAT_PVOID instance_data;
  DAT_UPCALL_FUNC upcall_func;
} DAT_UPCALL_OBJECT;

/* An object for "no upcall", and a pointer for "keep the current one". */
#ifdef __cplusplus
static const DAT_UPCALL_OBJECT dapple_upcall_null = {NULL, NULL};
#define DAT_UPCALL_NULL dapple_upcall_null
#else
#define DAT_UPCALL_NULL \
  (DAT_UPCALL_OBJECT) { NULL, NULL }
#endif
#define DAT_UPCALL_SAME ((DAT_UPCALL_OBJECT*)NULL)

typedef enum dat_upcall_policy DAPPLE_ENUM_BASE {
  DAT_UPCALL_TEARDOWN = -1, /* disable, and return once running upcalls have ended */
  DAT_UPCALL_DISABLE = 0,
  DAT_UPCALL_SINGLE_INSTANCE = 1, /* one at a time, in the order of the events */
  DAT_UPCALL_NOTIFY = 2,          /* one at a time, with a null event: the upcall dequeues */
  DAT_UPCALL_MANY = 100           /* any number at once */
} DAT_UPCALL_POLICY;
#define DAT_UPCALL_NORIFY DAT_UPCALL_NOTIFY /* as the standard spells it */

typedef enum dat_upcall_flag DAPPLE_ENUM_BASE {
  DAT_UPCALL_INVOC_NEW = 0, /* the next upcall waits for a new event */
  DAT_UPCALL_INVOC_ANY = 1  /* an event that is already queued will do */
} DAT_UPCALL_FLAG;

typedef enum dat_mem_optimize_flags DAPPLE_ENUM_BASE {
  DAT_MEM_OPTIMIZE_DONT_CARE = 0x0,
  DAT_MEM_OPTIMIZE_IA = 0x1,
  DAT_MEM_OPTIMIZE_MIN_EXPOSURE = 0x2,
  DAT_MEM_OPTIMIZE_EXACT_EXPOSURE = 0x4
} DAT_MEM_OPTIMIZE_FLAGS;
DAPPLE_FLAGS(DAT_MEM_OPTIMIZE_FLAGS)
typedef DAT_MEM_OPTIMIZE_FLAGS DAT_MEM_OPT;

/* Through which endpoints a fast-registered LMR can be reached. */
typedef enum dat_lmr_scope DAPPLE_ENUM_BASE {
  DAT_LMR_SCOPE_EP,
  DAT_LMR_SCOPE_PZ,
  DAT_LMR_SCOPE_ANY
} DAT_LMR_SCOPE;

typedef struct dat_lmr_state {
  DAT_BOOLEAN fmr_support; /* made by dat_lmr_allocate */
  DAT_BOOLEAN bound;
} DAT_LMR_STATE;

typedef struct dat_physical_var_pages {
  DAT_VLEN page_size;
  void* pages;
} DAT_PHYSICAL_VAR_PAGES;

typedef DAT_CONTEXT DAT_LMR_COOKIE;

#endif
