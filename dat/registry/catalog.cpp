#include "dat/registry/catalog.hpp"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <unordered_set>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/built_in.hpp"
#include "dat/registry/hardware.hpp"
#include "dat/registry/library.hpp"
#include "dat/registry/probe.hpp"
#include "dat/registry/providers.hpp"

namespace dat {

namespace {

bool same_major(Api entry, Api wanted) {
  return entry.family == wanted.family && entry.major == wanted.major;
}

/// kDAPL is a front over the same plug-ins, so it can also use a site's uDAPL entries.
bool serves_major(Api entry, Api wanted) {
  return same_major(entry, wanted) || (wanted == kdapl_2_0 && same_major(entry, udapl_2_0));
}

bool serves(const Entry& entry, const Request& request) {
  // Our plug-ins are thread-safe whatever the entry says.
  const bool safe = entry.thread_safe || maker_of(entry.library) == Maker::dapple;
  return entry.is_default && entry.name == request.name && serves_major(entry.api, request.api) &&
         entry.api.minor >= request.api.minor && (safe || !request.thread_safe);
}

DAT_RETURN not_found(DAT_RETURN_SUBTYPE subtype, const Request& request, const std::string& cause) {
  return fail(error(DAT_PROVIDER_NOT_FOUND, subtype), "cannot open %s: %s", request.label().c_str(),
              cause.c_str());
}

DAT_RETURN explain_mismatch(const ConfigFile& config, const Entry& entry, const Request& request) {
  const std::string line = config.place(entry.line);
  if (!serves_major(entry.api, request.api) || entry.api.minor < request.api.minor) {
    DAT_RETURN_SUBTYPE subtype = DAT_MINOR_NOT_FOUND;
    if (entry.api.family != request.api.family) subtype = DAT_NAME_NOT_REGISTERED;
    if (entry.api.major != request.api.major) subtype = DAT_MAJOR_NOT_FOUND;
    const std::string wanted = to_string(request.api);
    return not_found(subtype, request,
                     line + " offers it for " + to_string(entry.api) + ", but this program uses " +
                         wanted + "; add a " + wanted + " line");
  }
  if (!entry.is_default) {
    return not_found(DAT_NAME_NOT_REGISTERED, request,
                     line + " marks it nondefault; write default there");
  }
  return not_found(DAT_THREAD_SAFETY_NOT_FOUND, request,
                   line + " marks it nonthreadsafe, but this program needs threadsafe");
}

/// Whether a line that was meant to define this name was skipped. A built-in adapter of the same
/// name must not open in its place, since it would have another address.
bool has_skipped_line(const ConfigFile& config, std::string_view name) {
  return std::ranges::any_of(config.skipped, [&](const SkippedLine& line) {
    return !line.is_prose() && line.name == name;
  });
}

/// Entries for a consumer of one API, with no name twice.
class EntryList {
 public:
  /// Starts with the providers that the program registered itself, and the entries of dat.conf.
  EntryList(const ConfigFile& config, Api api) : config_(config), api_(api) {
    for (const Entry& entry : self_registered_entries(api)) add(entry);
    for (const Entry& entry : config.entries) {
      if (entry.is_default && same_major(entry.api, api) && entry.api.minor >= api.minor)
        add(entry);
    }
  }

  void add_built_in(Entry entry) {
    entry.api = api_;
    if (!has_skipped_line(config_, entry.name)) add(entry);
  }

  std::vector<Entry> entries;

 private:
  void add(const Entry& entry) {
    if (names_.insert(entry.name).second) entries.push_back(entry);
  }

  const ConfigFile& config_;
  Api api_;
  std::unordered_set<std::string> names_;
};

/// The name that was probably meant, or else those that may open.
std::string alternatives(const ConfigFile& config, const Request& request) {
  EntryList known(config, request.api);
  for (const Entry& entry : built_in_entries()) known.add_built_in(entry);
  std::vector<Entry>& entries = known.entries;
  const std::string wanted(request.name);
  for (const std::string& guess : {wanted, std::string(tcp_prefix) + wanted}) {
    for (const Entry& entry : entries) {
      if (strcasecmp(entry.name.c_str(), guess.c_str()) == 0) {
        return "did you mean \"" + escaped(entry.name) + "\"?";
      }
    }
  }

  const Hardware hardware;
  std::erase_if(entries, [&](const Entry& entry) { return hardware.looks_absent(entry); });
  constexpr std::size_t most_shown = 8;
  std::string names;
  for (std::size_t i = 0; i < std::min(entries.size(), most_shown); ++i) {
    names += (i == 0 ? "there are " : ", ") + escaped(entries[i].name);
  }
  return entries.size() > most_shown ? names + " and more, which datinfo lists" : names;
}

}  // namespace

std::string_view forced_adapter() {
  const char* name = secure_getenv("DAT_ADAPTER");
  return name == nullptr ? "" : name;
}

std::string Request::label() const {
  return '"' + escaped(name) + (forced ? "\" (from DAT_ADAPTER)" : "\"");
}

std::vector<Entry> candidates(const ConfigFile& config, const Request& request) {
  std::vector<Entry> entries;
  std::ranges::copy_if(config.entries, std::back_inserter(entries),
                       [&](const Entry& entry) { return serves(entry, request); });
  std::ranges::stable_sort(entries, {}, [&](const Entry& entry) {
    return std::tuple(entry.api.family != request.api.family,
                      entry.thread_safe != request.thread_safe, entry.api.minor);
  });
  if (!entries.empty() || has_skipped_line(config, request.name)) return entries;
  if (request.forced) {
    // One setting serves programs of every API, and so does each of Dapple's plug-ins.
    std::ranges::copy_if(config.entries, std::back_inserter(entries), [&](const Entry& entry) {
      return entry.is_default && entry.name == request.name &&
             maker_of(entry.library) == Maker::dapple;
    });
  }
  if (entries.empty()) {
    if (auto entry = find_built_in(request.name)) entries.push_back(*std::move(entry));
  }
  return entries;
}

DAT_RETURN explain_miss(const ConfigFile& config, const Request& request) {
  const Entry* nearest = nullptr;
  for (const Entry& entry : config.entries) {
    if (entry.name == request.name &&
        (nearest == nullptr || serves_major(entry.api, request.api))) {
      nearest = &entry;
    }
  }
  const auto skipped = std::ranges::find(config.skipped, request.name, &SkippedLine::name);
  if (skipped != config.skipped.end()) {
    return not_found(DAT_NAME_NOT_REGISTERED, request,
                     config.place(skipped->line) + " was skipped: " + skipped->cause);
  }
  if (nearest != nullptr) return explain_mismatch(config, *nearest, request);

  std::string cause = "no adapter has that name";
  if (!config.refusal.empty()) cause += " (" + config.refusal + ')';
  return not_found(DAT_NAME_NOT_REGISTERED, request, cause + "; " + alternatives(config, request));
}

std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room,
                                  const void* front) {
  // A bad value is listed too, so that the consumer opens it and is told what is wrong.
  if (const std::string_view name = forced_adapter(); !name.empty()) {
    const std::vector<Entry> entries = candidates(config, {name, api, false, true});
    return {{.name = std::string(name),
             .api = api,
             .thread_safe = entries.empty() || entries.front().thread_safe}};
  }

  EntryList list(config, api);
  for (const Entry& entry : device_entries(Ports::active)) list.add_built_in(entry);

  // Open MPI opens every adapter that is listed and stripes over them. So a software adapter is
  // never listed beside one that works, nor beside another that reaches different hosts.
  const Hardware hardware;
  const auto may_be_present = [&](const Entry& entry) { return !hardware.looks_absent(entry); };
  const auto works = [&](const Entry& listed) {
    if (listed.library.empty()) return true;  // the program registered it
    return std::ranges::any_of(
        candidates(config, {listed.name, api, false}),
        [&](const Entry& entry) { return may_be_present(entry) && can_open(entry, front); });
  };
  if (std::ranges::none_of(list.entries, works)) list.add_built_in(software_entry());

  if (list.entries.size() > room) {
    std::stable_partition(list.entries.begin(), list.entries.end(), may_be_present);
  }
  return std::move(list.entries);
}

}  // namespace dat
