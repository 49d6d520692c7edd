// The structures of DAT 1.2 beside those of 2.0: the public headers, read again for that version.
// In namespace dat::v1, DAT_EVENT is the consumer's and ::DAT_EVENT is the provider's.
#pragma once

#include <dat2/udat.h>

#pragma push_macro("DAT_VERSION_MAJOR")
#undef DAT_VERSION_MAJOR
#define DAT_VERSION_MAJOR 1
#undef DAPPLE_DAT_TRANSFER_H
#undef DAPPLE_DAT_STRUCTURES_H

namespace dat::v1 {
#include <dat2/dat_transfer.h>
// Needs the above.
#include <dat2/dat_structures.h>
}  // namespace dat::v1

#pragma pop_macro("DAT_VERSION_MAJOR")
