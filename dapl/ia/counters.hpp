// What an IA has used and done, in the two shapes that consumers can ask for.
#pragma once

#include <dat2/dapple.h>

#include <cstdint>
#include <vector>

#include "dapl/ia/object.hpp"

namespace dapl {

DAPPLE_USAGE usage_of(Adapter& adapter);

struct Counter {
  int index;
  const char* name;
  std::uint64_t value;
};

/// The IB extension's counters of an IA, EP or EVD, since each was last reset.
struct CounterSet {
  /// Of the standard's array, and so the index that means all. 0 if the object has none.
  int size = 0;
  /// Those that are kept; the rest read as 0.
  std::vector<Counter> kept;
};

/// Then resets the one at `index`, or all, if asked to.
CounterSet read_counters(Object& object, int index, bool reset);

}  // namespace dapl
