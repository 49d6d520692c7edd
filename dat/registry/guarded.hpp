#pragma once

#include <unistd.h>

#include <exception>
#include <new>

#include "dat/base/cancel_state.hpp"
#include "dat/base/diagnostics.hpp"

namespace dat {

/// Runs the body of a registry call, so that no exception crosses the C ABI.
template <class Body>
DAT_RETURN guarded(Body body) noexcept {
  const CancelState no_cancel;
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return fail(no_resources(DAT_RESOURCE_MEMORY), "the registry is out of memory");
  } catch (const std::exception& exception) {
    return fail(no_resources(DAT_RESOURCE_DEVICE),
                "%s; see \"ulimit -n\", now %ld, and \"ulimit -v\"", exception.what(),
                sysconf(_SC_OPEN_MAX));
  }
}

}  // namespace dat
