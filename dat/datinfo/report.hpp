// datinfo's three reports on standard output, for people and for scripts.
#pragma once

#include <vector>

#include "dat/datinfo/check.hpp"
#include "dat/datinfo/survey.hpp"

namespace datinfo {

void print_list(const dat::ConfigFile& config, const Offer& offer,
                const std::vector<Adapter>& adapters);
void print_details(const std::vector<Adapter>& adapters);
void print_findings(const std::vector<Finding>& findings);

/// The list and the details are one document.
void print_json(const dat::ConfigFile& config, const Offer& offer,
                const std::vector<Adapter>& adapters);
void print_json(const std::vector<Finding>& findings);

}  // namespace datinfo
