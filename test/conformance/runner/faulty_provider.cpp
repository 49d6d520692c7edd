// Preloaded, this makes three calls misbehave, each in its own way, for the runner's own test.
#include <dat2/udat.h>
#include <unistd.h>

#include <csignal>

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE, DAT_PZ_PARAM_MASK, DAT_PZ_PARAM*) {
  std::raise(SIGKILL);
  return DAT_SUCCESS;
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE, DAT_COUNT) {
  for (;;) pause();
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT, DAT_COUNT*, DAT_PROVIDER_INFO**) { _exit(0); }
