/* A provider by another maker, with just enough calls to watch the registry from its side. Like
 * OpenFabrics', it takes the registry's calls from the global scope. Its instance data may be
 * "silent", and it does not register, or "broken", and it does not open. */
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <stdlib.h>
#include <string.h>

#include "test/dat/foreign_provider.h"

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other);

struct foreign_record foreign_record;

struct object {
  DAT_PROVIDER* table;
  DAT_IA_HANDLE ia; /* null in an IA */
  int zones;
};

static DAT_PROVIDER table;

static DAT_HANDLE make_object(DAT_IA_HANDLE ia) {
  struct object* object = malloc(sizeof *object);
  if (object == NULL) abort();
  *object = (struct object){&table, ia, 0};
  return object;
}

static DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE* evd,
                          DAT_IA_HANDLE* ia) {
  (void)length;
  (void)evd;
  if (strcmp(name, foreign_record.info.ia_name) != 0) return DAT_INVALID_PARAMETER;
  if (strcmp(foreign_record.instance_data, "broken") == 0) return DAT_INTERNAL_ERROR;
  *ia = make_object(NULL);
  return DAT_SUCCESS;
}

static DAT_RETURN ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  (void)flags;
  if (((struct object*)ia)->zones != 0) return DAT_INVALID_STATE;
  free(ia);
  return DAT_SUCCESS;
}

static DAT_RETURN pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz) {
  ++((struct object*)ia)->zones;
  *pz = make_object(ia);
  return DAT_SUCCESS;
}

static DAT_RETURN pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* parameters) {
  (void)mask;
  return dats_get_ia_handle(((struct object*)pz)->ia, &parameters->ia_handle);
}

static DAT_RETURN pz_free(DAT_PZ_HANDLE pz) {
  --((struct object*)((struct object*)pz)->ia)->zones;
  free(pz);
  return DAT_SUCCESS;
}

static DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  switch (operation) {
    case DAT_IB_OPEN_QUERY_OP: return ia_open(handle, 0, NULL, va_arg(arguments, DAT_IA_HANDLE*));
    case DAT_IB_CLOSE_QUERY_OP: return ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
    default: *va_arg(arguments, int*) = ((struct object*)handle)->zones; return DAT_SUCCESS;
  }
}

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* instance_data) {
  ++foreign_record.inits;
  foreign_record.info = *info;
  snprintf(foreign_record.instance_data, sizeof foreign_record.instance_data, "%s", instance_data);
  if (strcmp(instance_data, "silent") == 0) return;
  table = (DAT_PROVIDER){.device_name = foreign_record.info.ia_name,
                         .ia_open_func = ia_open,
                         .ia_close_func = ia_close,
                         .pz_create_func = pz_create,
                         .pz_query_func = pz_query,
                         .pz_free_func = pz_free,
                         .handle_extendedop_func = extension};
  dat_registry_add_provider(&table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  if (dat_registry_remove_provider(&table, info) == DAT_SUCCESS) ++foreign_record.finis;
}
