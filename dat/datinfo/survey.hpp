// What adapters there are, and what each says about itself.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dat/datinfo/link.hpp"
#include "dat/registry/config_file.hpp"
#include "dat/registry/entry.hpp"

namespace datinfo {

enum class State {
  ready,
  down,    // it opens, but its link carries nothing
  failed,  // it does not open
  absent,  // its hardware is not here, as for most lines of a distribution's dat.conf
  unused,  // no program would get this entry
};
const char* name_of(State state);

struct Usage {
  const char* resource;
  std::optional<std::uint64_t> in_use;  // on the device, by every process
  std::optional<std::uint64_t> limit;
};

/// Every text is safe to print, but for those in `entry` and `link`.
struct Adapter {
  /// False for a name that the user gave, and that has no entry.
  [[nodiscard]] bool exists() const { return !entry.library.empty(); }
  [[nodiscard]] bool is_software() const {
    return provider == "tcp" || provider == "shm" || provider == "auto";
  }

  dat::Entry entry;
  std::string name;
  std::string source;  // "built-in", or the file and line
  std::string api;     // "any" if it is built in
  std::string provider;
  State state = State::ready;
  std::string cause;              // why it is not ready
  DAT_RETURN code = DAT_SUCCESS;  // of the call that failed, if one did

  std::string address;
  dat::AddressRank address_rank = dat::AddressRank::loopback;
  Link link;
  std::vector<std::pair<const char*, std::uint64_t>> limits;  // by their names in the API
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<Usage> usage;
};

/// Opens and closes each adapter: those of dat.conf, and then the built-in ones. With a name, only
/// the entries of that name; if there is none, one failed adapter that says so.
std::vector<Adapter> survey(const dat::ConfigFile& config, const std::optional<std::string>& name);

/// The DAPL_* variables that are set, and that none of these adapters reads.
std::vector<std::string> variables_without_effect(const std::vector<Adapter>& adapters);

/// What programs of uDAPL 2.0 get from the registry.
struct Offer {
  std::vector<std::string> listed;
  std::string forced;          // the value of DAT_ADAPTER
  std::string forced_failure;  // why that does not open
};

/// Also unsets DAT_ADAPTER, which would make every name of a survey open the same adapter.
Offer take_offer();

}  // namespace datinfo
