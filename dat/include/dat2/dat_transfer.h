/* The structures of the data path: segments and events. */
#if !defined(_UDAT_H_) && !defined(_KDAT_H_)
#include "udat.h"
#endif

#ifndef DAPPLE_DAT_TRANSFER_H
#define DAPPLE_DAT_TRANSFER_H

/* The length of a transfer. */
#if DAT_VERSION_MAJOR >= 2
typedef DAT_SEG_LENGTH DAPPLE_LENGTH;
#else
typedef DAT_VLEN DAPPLE_LENGTH;
#endif

#if DAT_VERSION_MAJOR >= 2
typedef struct dat_lmr_triplet {
  DAT_VADDR virtual_address;
  DAPPLE_LENGTH segment_length;
  DAT_LMR_CONTEXT lmr_context;
} DAT_LMR_TRIPLET;

typedef struct dat_rmr_triplet {
  DAT_VADDR virtual_address;
  DAPPLE_LENGTH segment_length;
  DAT_RMR_CONTEXT rmr_context;
} DAT_RMR_TRIPLET;
#else
typedef struct dat_lmr_triplet {
  DAT_LMR_CONTEXT lmr_context;
  DAT_UINT32 pad;
  DAT_VADDR virtual_address;
  DAPPLE_LENGTH segment_length;
} DAT_LMR_TRIPLET;

typedef struct dat_rmr_triplet {
  DAT_RMR_CONTEXT rmr_context;
  DAT_UINT32 pad;
  DAT_VADDR target_address;
  DAPPLE_LENGTH segment_length;
} DAT_RMR_TRIPLET;
#endif

typedef struct dat_dto_completion_event_data {
  DAT_EP_HANDLE ep_handle;
  DAT_DTO_COOKIE user_cookie;
  DAT_DTO_COMPLETION_STATUS status;
  DAPPLE_LENGTH transfered_length; /* only on success */
#if DAT_VERSION_MAJOR >= 2
  DAT_DTOS operation;
  DAT_RMR_CONTEXT rmr_context; /* the key that a send with invalidate revoked */
#endif
} DAT_DTO_COMPLETION_EVENT_DATA;

typedef struct dat_rmr_bind_completion_event_data {
  DAT_RMR_HANDLE rmr_handle;
  DAT_RMR_COOKIE user_cookie;
  DAT_DTO_COMPLETION_STATUS status;
} DAT_RMR_BIND_COMPLETION_EVENT_DATA;

typedef union dat_sp_handle {
  DAT_RSP_HANDLE rsp_handle;
  DAT_PSP_HANDLE psp_handle;
#if DAT_VERSION_MAJOR >= 2
  DAT_CSP_HANDLE csp_handle;
#endif
} DAT_SP_HANDLE;

typedef struct dat_cr_arrival_event_data {
  DAT_SP_HANDLE sp_handle;
  DAT_IA_ADDRESS_PTR local_ia_address_ptr;
  DAT_CONN_QUAL conn_qual;
  DAT_CR_HANDLE cr_handle;
#if DAT_VERSION_MAJOR >= 2
  DAT_BOOLEAN truncate_flag; /* the private data was cut short */
#endif
} DAT_CR_ARRIVAL_EVENT_DATA;

typedef struct dat_connection_event_data {
  DAT_EP_HANDLE ep_handle;
  DAT_COUNT private_data_size;
  DAT_PVOID private_data; /* valid until the endpoint is reset or freed */
} DAT_CONNECTION_EVENT_DATA;

typedef struct dat_asynch_error_event_data {
  DAT_HANDLE dat_handle;
  DAT_COUNT reason;
} DAT_ASYNCH_ERROR_EVENT_DATA;

typedef struct dat_software_event_data {
  DAT_PVOID pointer;
} DAT_SOFTWARE_EVENT_DATA;

typedef union dat_event_data {
  DAT_DTO_COMPLETION_EVENT_DATA dto_completion_event_data;
  DAT_RMR_BIND_COMPLETION_EVENT_DATA rmr_completion_event_data;
  DAT_CR_ARRIVAL_EVENT_DATA cr_arrival_event_data;
  DAT_CONNECTION_EVENT_DATA connect_event_data;
  DAT_ASYNCH_ERROR_EVENT_DATA asynch_error_event_data;
  DAT_SOFTWARE_EVENT_DATA software_event_data;
} DAT_EVENT_DATA;

typedef struct dat_event {
  DAT_EVENT_NUMBER event_number;
  DAT_EVD_HANDLE evd_handle;
  DAT_EVENT_DATA event_data;
#if DAT_VERSION_MAJOR >= 2
  DAT_UINT64 event_extension_data[8]; /* see DAT_IB_EXTENSION_EVENT_DATA */
#endif
} DAT_EVENT;

#endif
