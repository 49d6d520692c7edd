#pragma once

#include <dat2/udat.h>

#include <array>
#include <exception>

#include "dat/base/diagnostics.hpp"
#include "dat/base/export.hpp"

namespace dapl {

/// A DAT code and the sentence that explains it. The API call that it ends returns the code and
/// logs the sentence, so whoever throws does not log. It allocates nothing.
class DAPPLE_EXPORT Error : public std::exception {
 public:
  [[gnu::format(printf, 3, 4)]] Error(DAT_RETURN code, const char* format, ...) noexcept;

  /// "<what was tried>: <the errno's meaning, with the limit and the cure where there is one>".
  /// `resource` is the subtype to report if the errno means that something ran out.
  [[gnu::format(printf, 3, 4)]] static Error from_errno(int number, DAT_RETURN_SUBTYPE resource,
                                                        const char* format, ...) noexcept;

  DAT_RETURN code() const noexcept { return code_; }
  /// The errno that it was made from, or 0.
  int system_error() const noexcept { return system_error_; }
  const char* what() const noexcept override { return sentence_.data(); }

 private:
  DAT_RETURN code_;
  int system_error_ = 0;
  std::array<char, 512> sentence_{};
};

DAPPLE_EXPORT DAT_RETURN code_for_errno(int number, DAT_RETURN_SUBTYPE resource) noexcept;

}  // namespace dapl
