/* For providers of DAT 1.2. */
#include "udat.h"
/* With the version chosen: */
#include "../dat2/dat_redirection.h"
