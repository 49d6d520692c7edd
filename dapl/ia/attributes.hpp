// What dat_ia_query reports.
#pragma once

#include <dat2/udat.h>

#include <vector>

#include "dapl/provider/transport.hpp"

namespace dapl {

class Adapter;

/// Completes `capabilities.attributes`, and returns a view of them.
std::vector<DAT_NAMED_ATTR> name_attributes(Capabilities& capabilities);

void fill(DAT_IA_ATTR& attributes, Adapter& adapter) noexcept;
void fill(DAT_PROVIDER_ATTR& attributes, Adapter& adapter) noexcept;

}  // namespace dapl
