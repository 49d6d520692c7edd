#include "dat/registry/catalog.hpp"

#include <strings.h>

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <unordered_set>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/built_in.hpp"
#include "dat/registry/hardware.hpp"
#include "dat/registry/library.hpp"

namespace dat {

namespace {

bool same_major(Api entry, Api wanted) {
  return entry.family == wanted.family && entry.major == wanted.major;
}

/// kDAPL is a front over the same plug-ins, so it can make do with a site's uDAPL entries.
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
  return fail(error(DAT_PROVIDER_NOT_FOUND, subtype), "cannot open \"%s\": %s",
              escaped(request.name).c_str(), cause.c_str());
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

/// The name that was probably meant, or else those that may open.
std::string alternatives(const ConfigFile& config, const Request& request) {
  std::vector<Entry> entries = listed_entries(config, request.api, SIZE_MAX);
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

std::vector<Entry> candidates(const ConfigFile& config, const Request& request) {
  std::vector<Entry> entries;
  std::ranges::copy_if(config.entries, std::back_inserter(entries),
                       [&](const Entry& entry) { return serves(entry, request); });
  std::ranges::stable_sort(entries, {}, [&](const Entry& entry) {
    return std::tuple(entry.api.family != request.api.family,
                      entry.thread_safe != request.thread_safe, entry.api.minor);
  });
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

std::vector<Entry> listed_entries(const ConfigFile& config, Api api, std::size_t room) {
  std::vector<Entry> entries;
  std::unordered_set<std::string> names;
  for (const Entry& entry : config.entries) {
    if (entry.is_default && same_major(entry.api, api) && entry.api.minor >= api.minor &&
        names.insert(entry.name).second) {
      entries.push_back(entry);
    }
  }
  for (Entry& entry : built_in_entries()) {
    entry.api = api;
    if (names.insert(entry.name).second) entries.push_back(std::move(entry));
  }
  if (entries.size() > room) {
    const Hardware hardware;
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const Entry& entry) { return !hardware.looks_absent(entry); });
  }
  return entries;
}

}  // namespace dat
