/* What foreign_provider.c has seen, exported as foreign_record. */
#pragma once

#include <dat2/udat.h>

struct foreign_record {
  int inits;
  int finis;
  DAT_PROVIDER_INFO info;
  char instance_data[64];
};
