/* A part of udat.h, under its standard name. */
#include "udat.h"
