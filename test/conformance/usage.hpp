#pragma once

#include <dat2/dapple.h>
#include <dlfcn.h>

#include <optional>

#include "test/support/adapter.hpp"

namespace conformance {

/// What dapple_ia_usage reports, or nothing if the registry or the provider is not Dapple's.
inline std::optional<DAPPLE_USAGE> usage_of(const support::Adapter& adapter) {
  const auto query =
      reinterpret_cast<decltype(&dapple_ia_usage)>(dlsym(RTLD_DEFAULT, "dapple_ia_usage"));
  DAPPLE_USAGE usage{};
  if (query == nullptr || query(adapter.ia(), &usage) != DAT_SUCCESS) return std::nullopt;
  return usage;
}

}  // namespace conformance
