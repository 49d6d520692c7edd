/* What a provider library and the registry offer each other. */
#if !defined(_UDAT_H_) && !defined(_KDAT_H_)
#include "udat.h"
#endif

#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include "udat_redirection.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A provider exports these two. Init gets the entry and its instance data, and reports success by
 * calling dat_registry_add_provider with that same entry. Neither may open or close an IA. */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO* info, const char* instance_data);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO* info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

/* The table must last until it is removed. It needs no entry in dat.conf. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_ha_relationship DAPPLE_ENUM_BASE {
  DAT_HA_FALSE,
  DAT_HA_TRUE,
  DAT_HA_UNKNOWN,
  DAT_HA_CONFLICTING,
  DAT_HA_EXTENSION_BASE
} DAT_HA_RELATIONSHIP;

/* Whether one adapter can take over the connections of the other. */
DAT_RETURN dat_registry_providers_related(const char* first, const char* second,
                                          DAT_HA_RELATIONSHIP* relationship);
#endif

#ifdef __cplusplus
}
#endif

#endif
