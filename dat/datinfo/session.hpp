// An open IA, and what went wrong with a call on it.
#pragma once

#include <dat2/udat.h>

#include <stdexcept>
#include <string>

#include "dat/registry/entry.hpp"

namespace datinfo {

class CallFailed : public std::runtime_error {
 public:
  explicit CallFailed(const std::string& cause, DAT_RETURN returned = DAT_SUCCESS)
      : runtime_error(cause), code(returned) {}

  DAT_RETURN code;  // DAT_SUCCESS if an event reported the failure
};

/// The names of its type and subtype.
std::string code_name(DAT_RETURN code);

/// Throws CallFailed, with the library's own sentence where there is one.
void must(DAT_RETURN code, const char* call);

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

/// Throws CallFailed if a program that opens the entry's name would pass over it.
void load_provider(const dat::Entry& entry);

/// Opens an entry as a program of its API would. Closing frees everything made on the IA.
class Session {
 public:
  explicit Session(const dat::Entry& entry);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  [[nodiscard]] DAT_IA_HANDLE ia() const { return ia_; }
  [[nodiscard]] bool is_native() const;

  /// False for another maker's DAT 1.2 provider, which the 2.0 calls do not fit.
  [[nodiscard]] bool is_usable() const { return is_native() || major_ == DAT_VERSION_MAJOR; }

 private:
  DivertedOutput diverted_;
  DAT_IA_HANDLE ia_ = DAT_HANDLE_NULL;
  DAT_UINT32 major_;
};

}  // namespace datinfo
