// The tests that run between two hosts. Both processes run the same function, in different roles.
#pragma once

#include <span>

#include "test/conformance/features.hpp"
#include "test/conformance/peer/partner.hpp"

namespace conformance {

/// One process's part in a scenario.
struct Part {
  /// An IA for this scenario alone.
  support::Adapter& adapter;
  Partner& partner;
  /// The client leads: it connects, and it starts the transfers.
  bool leads;
};

struct Scenario {
  const char* name;
  /// Fails by throwing.
  void (*play)(const Part& part);
  /// What both adapters must advertise, unless null.
  const Feature* needs = nullptr;
};

std::span<const Scenario> all_scenarios();

}  // namespace conformance
