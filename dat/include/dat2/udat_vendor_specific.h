/* The standard reserves this file for vendors. Dapple's additions are in dapple.h. */
#if !defined(_UDAT_H_) && !defined(_KDAT_H_)
#include "udat.h"
#endif
