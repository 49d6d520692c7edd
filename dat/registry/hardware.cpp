#include "dat/registry/hardware.hpp"

#include <algorithm>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/library.hpp"

namespace dat {

namespace {

/// Whether a word is like ib0 or eth2, which a distribution's dat.conf means as interfaces and not
/// as host names.
bool is_stock_interface_name(std::string_view word) {
  const std::string_view letters = word.substr(0, word.find_first_of("0123456789"));
  return (letters == "ib" || letters == "eth" || letters == "mic") && letters != word &&
         word.find_first_of(".-,") == std::string_view::npos;
}

bool is_address_or_list(std::string_view word) {
  return word.find_first_of(".,") != std::string_view::npos || std::ranges::count(word, ':') > 1;
}

}  // namespace

bool needs_rdma_device(const Entry& entry) {
  return is_openfabrics(maker_of(entry.library)) || entry.library.ends_with(verbs_library);
}

bool Hardware::looks_absent(const Entry& entry) const {
  if (!needs_rdma_device(entry)) return false;
  const std::string target = entry.target();
  if (target.empty()) return false;  // a mistake in the entry, on any host
  return devices_.empty() ||
         !(is_address_or_list(target) || has_device(target) || has_interface(target));
}

std::string Hardware::missing_for(const Entry& entry) const {
  if (!needs_rdma_device(entry)) return {};
  const std::string target = entry.target();
  if (target.empty() && is_openfabrics(maker_of(entry.library))) {
    return "the instance data names no device, interface or address";
  }
  if (devices_.empty()) return "this host has no RDMA device";
  if (has_device(target)) return {};
  if (maker_of(entry.library) == Maker::openfabrics_device) {
    return "this host has no RDMA device \"" + escaped(target) + '"';
  }
  if (is_stock_interface_name(target) && !has_interface(target)) {
    return "this host has no interface \"" + escaped(target) + '"';
  }
  return {};
}

bool Hardware::has_device(const std::string& name) const {
  return std::ranges::count(devices_, name, &RdmaDevice::name) != 0;
}

bool Hardware::has_interface(const std::string& name) const {
  return std::ranges::count(interfaces_, name, &Interface::name) != 0;
}

}  // namespace dat
