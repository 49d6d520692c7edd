#pragma once

#include "dapl/ia/adapter.hpp"

namespace dapl::api {

/// The provider that a registry means by `name`. Throws Error if there is none.
const Provider& provider_named(const char* name);

}  // namespace dapl::api
