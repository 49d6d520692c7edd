/* The types that only uDAPL has. */
#if !defined(_UDAT_H_) && !defined(_KDAT_H_)
#include "udat.h"
#endif

#ifndef DAPPLE_UDAT_TYPES_H
#define DAPPLE_UDAT_TYPES_H

/* Names shared memory, for DAT_MEM_TYPE_SHARED_VIRTUAL. All its bytes count. */
#define DAT_LMR_COOKIE_SIZE 40
typedef char (*DAT_LMR_COOKIE)[DAT_LMR_COOKIE_SIZE];

typedef struct dat_shared_memory {
  DAT_PVOID virtual_address;
  DAT_LMR_COOKIE shared_memory_id;
} DAT_SHARED_MEMORY;

typedef enum dat_evd_state DAPPLE_ENUM_BASE {
  DAT_EVD_STATE_ENABLED = 0x01,
  DAT_EVD_STATE_DISABLED = 0x02,
  DAT_EVD_STATE_WAITABLE = 0x04,
  DAT_EVD_STATE_UNWAITABLE = 0x08,
  DAT_EVD_STATE_CONFIG_NOTIFY = 0x10,
  DAT_EVD_STATE_CONFIG_SOLICITED = 0x20,
  DAT_EVD_STATE_CONFIG_THRESHOLD = 0x30 /* both of the above, not a bit of its own */
} DAT_EVD_STATE;
DAPPLE_FLAGS(DAT_EVD_STATE)

typedef enum dat_pz_support DAPPLE_ENUM_BASE {
  DAT_PZ_UNIQUE,
  DAT_PZ_SHAREABLE
} DAT_PZ_SUPPORT;

/* Called once when a CNO triggers; dat_cno_modify_agent arms it again. */
typedef void (*DAT_AGENT_FUNC)(DAT_PVOID instance_data, DAT_EVD_HANDLE evd);

typedef struct dat_os_wait_proxy_agent {
  DAT_PVOID instance_data;
  DAT_AGENT_FUNC proxy_agent_func;
} DAT_OS_WAIT_PROXY_AGENT;

#ifdef __cplusplus
#define DAT_OS_WAIT_PROXY_AGENT_NULL DAT_OS_WAIT_PROXY_AGENT()
#else
#define DAT_OS_WAIT_PROXY_AGENT_NULL \
  (DAT_OS_WAIT_PROXY_AGENT) { NULL, NULL }
#endif

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_proxy_type DAPPLE_ENUM_BASE {
  DAT_PROXY_TYPE_NONE = 0x0,
  DAT_PROXY_TYPE_AGENT = 0x1,
  DAT_PROXY_TYPE_FD = 0x2
} DAT_PROXY_TYPE;
#endif

#endif
