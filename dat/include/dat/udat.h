/* uDAPL 1.2. Link with -ldat. The declarations are those of ../dat2, for this version. */
#include "udat_config.h"

#if DAT_VERSION_MAJOR != 1
#error "A source file can use DAT 1.2 or 2.0, but not both"
#endif

#include "../dat2/udat.h"
