// Opening an entry of the registry.
#pragma once

#include <dat2/dapple.hpp>
#include <string>

#include "dat/registry/entry.hpp"

namespace datinfo {

/// The names of its type and subtype.
std::string code_name(DAT_RETURN code);

/// Sends standard output to standard error while it lives. OpenFabrics' providers print their
/// warnings there, which would spoil a report.
class DivertedOutput {
 public:
  DivertedOutput();
  ~DivertedOutput();
  DivertedOutput(const DivertedOutput&) = delete;
  DivertedOutput& operator=(const DivertedOutput&) = delete;

 private:
  int original_;
};

/// Whether one of the libraries has this API. load_provider and Session require it.
bool is_offered(dat::Api api);

/// Throws dapple::Error if a program that opens the entry's name would pass over it.
void load_provider(const dat::Entry& entry);

/// Opens an entry as a program of its API would. Throws dapple::Error.
class Session {
 public:
  explicit Session(const dat::Entry& entry);

  [[nodiscard]] const dapple::Ia& ia() const { return ia_; }
  [[nodiscard]] bool is_native() const;

  /// False for another maker's DAT 1.2 provider, which the 2.0 calls do not fit.
  [[nodiscard]] bool is_usable() const { return is_native() || major_ == DAT_VERSION_MAJOR; }

 private:
  DivertedOutput diverted_;
  dapple::Ia ia_;
  DAT_UINT32 major_;
};

}  // namespace datinfo
