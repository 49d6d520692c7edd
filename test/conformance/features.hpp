// The optional abilities of an adapter, and how it advertises each. doc/features.md has a row for
// every one.
#pragma once

#include <span>

#include "test/support/adapter.hpp"

namespace conformance {

struct Feature {
  const char* name;
  bool (*advertised_by)(const support::Adapter& adapter);
};

namespace feature {

extern const Feature sends_wait;
extern const Feature provider_endpoints;
extern const Feature solicited;
extern const Feature unsignalled;
extern const Feature lmr_of_lmr;
extern const Feature shared_memory;
extern const Feature zero_based;
extern const Feature rmrs;
extern const Feature endpoint_rmrs;
extern const Feature invalidate;
extern const Feature srqs;
extern const Feature watermarks;
extern const Feature ib_extension;
extern const Feature fetch_and_add;
extern const Feature compare_and_swap;
extern const Feature immediate_data;
extern const Feature counters;
extern const Feature diagnostics;

}  // namespace feature

std::span<const Feature* const> all_features();

}  // namespace conformance
