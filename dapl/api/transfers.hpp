#pragma once

#include <dat2/udat.h>

#include "dapl/endpoint/endpoint.hpp"

namespace dapl::api {

/// Posts an RDMA operation. `remote_argument` numbers the remote triplet in errors, and
/// `flags_argument` the flags.
DAT_RETURN post_rdma(Endpoint& endpoint, const Work& wanted, Scatter scatter,
                     const DAT_RMR_TRIPLET* remote, DAT_RETURN_SUBTYPE remote_argument,
                     DAT_COMPLETION_FLAGS flags, DAT_RETURN_SUBTYPE flags_argument);

}  // namespace dapl::api
