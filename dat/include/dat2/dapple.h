/* Dapple's additions: why a call failed, what an IA and an endpoint use, and where the log goes. */
#ifndef DAPPLE_H
#define DAPPLE_H

/* Include <dat2/udat.h>, <dat2/kdat.h> or <dat/udat.h> first for an API other than uDAPL 2.0. */
#ifndef DAT_VERSION_MAJOR
#include <dat2/udat.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The calling thread's last failure, as a sentence; "" if there has been none. Taking an event
 * that reports a failure from an EVD counts as one. Valid until the thread's next failure. */
const char* dapple_last_failure(void);

#define DAPPLE_UNKNOWN (~(DAT_UINT64)0)

typedef struct dapple_count {
  DAT_UINT64 live;      /* in this IA now */
  DAT_UINT64 peak;      /* the most this IA has held at once */
  DAT_UINT64 limit;     /* the ceiling, or DAPPLE_UNKNOWN */
  DAT_UINT64 on_device; /* in all processes, or DAPPLE_UNKNOWN where the kernel does not tell */
} DAPPLE_COUNT;

/* Operations that this IA posted and that succeeded. */
typedef struct dapple_traffic {
  DAT_UINT64 operations;
  DAT_UINT64 bytes;
} DAPPLE_TRAFFIC;

typedef struct dapple_usage {
  DAPPLE_COUNT pzs, evds, cnos, eps, srqs, lmrs, rmrs, service_points, connection_requests;
  DAPPLE_COUNT connections;      /* on a device, queue pairs */
  DAPPLE_COUNT registered_bytes; /* limit and on_device: this process's locked memory */
  DAPPLE_TRAFFIC sends, receives, rdma_writes, rdma_reads, atomics;
  DAT_UINT64 failed_operations; /* flushed ones included */
} DAPPLE_USAGE;

DAT_RETURN dapple_ia_usage(DAT_IA_HANDLE ia_handle, DAPPLE_USAGE* usage);

/* What carries the data of an endpoint that is or was connected: "shm", "tcp" or "verbs". */
DAT_RETURN dapple_ep_transport(DAT_EP_HANDLE ep_handle, const char** name);

#define DAPPLE_LOG_ERROR 0x01u
#define DAPPLE_LOG_WARNING 0x02u
#define DAPPLE_LOG_CONNECTION 0x08u
#define DAPPLE_LOG_ENDPOINT 0x10u
#define DAPPLE_LOG_SETUP 0x20u

/* Runs inside the library, on any thread: it must not block or make a DAT call. */
typedef void (*DAPPLE_LOG_FUNC)(void* context, DAT_UINT32 topic, const char* line);

/* Logs the given topics to the callback, or to stderr if it is null. */
void dapple_set_log(DAT_UINT32 topics, DAPPLE_LOG_FUNC callback, void* context);

#ifdef __cplusplus
}
#endif

#endif
