// The usual faults of a set-up, and how to fix them.
#pragma once

#include <string>
#include <vector>

#include "dat/datinfo/survey.hpp"

namespace datinfo {

enum class Verdict { ok, note, fault };
const char* name_of(Verdict verdict);

struct Finding {
  Verdict verdict;
  std::string subject;
  std::string message;
  std::string fix;  // every fault has one
};

/// If the user `named` the adapters, whatever keeps one from working is a fault.
std::vector<Finding> check(const dat::ConfigFile& config, const Offer& offer,
                           const std::vector<Adapter>& adapters, bool named);

}  // namespace datinfo
