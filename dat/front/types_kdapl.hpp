// The structures of kDAPL beside those of uDAPL: the public headers, read again for that API.
// In namespace dat::kdapl, DAT_IA_ATTR is the consumer's and ::DAT_IA_ATTR is the provider's.
#pragma once

#include <dat2/udat.h>

#define DAPPLE_KDAPL 1
#undef DAPPLE_DAT_STRUCTURES_H

namespace dat::kdapl {
#include <dat2/kdat_types.h>
// Needs the above.
#include <dat2/dat_structures.h>
}  // namespace dat::kdapl

#undef DAPPLE_KDAPL
