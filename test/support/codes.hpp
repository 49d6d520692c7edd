// DAT codes as tests spell them, and how a helper says that it could not do its job.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <stdexcept>
#include <string>

namespace support {

// The product has the same five functions. Tests state their expectations without it.
constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}
constexpr DAT_RETURN bad_handle(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INVALID_HANDLE, which);
}
/// Arguments are numbered from 1.
constexpr DAT_RETURN bad_argument(unsigned position) {
  return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1) + position - 1;
}
constexpr DAT_RETURN bad_state(DAT_RETURN_SUBTYPE which) { return error(DAT_INVALID_STATE, which); }
constexpr DAT_RETURN unsupported() { return error(DAT_MODEL_NOT_SUPPORTED); }

/// The place of a call, so that a helper's complaint points at the test.
struct Where {
  // NOLINTNEXTLINE(google-explicit-constructor): it is made from `{}`, as a default argument.
  Where(const char* file_name = __builtin_FILE(), int line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}
  const char* file;
  int line;
};

/// Helpers throw this. GoogleTest and Child both turn it into a failed test.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, Where where = {});

  /// The message without the place, for readers who do not have the source.
  [[nodiscard]] const char* reason() const { return what() + place_length_; }

 private:
  std::size_t place_length_;
};

/// Throws unless the call succeeded.
void must(DAT_RETURN code, Where where = {});

/// Throws, with errno's text, if a system call returned a negative number.
long must_syscall(long result, const char* call, Where where = {});

/// dapple_last_failure(), or null on a library that has no such call.
const char* last_failure();

std::string describe(DAT_RETURN code);
std::string describe(DAT_EVENT_NUMBER number);
std::string describe(DAT_DTO_COMPLETION_STATUS status);
std::string describe(DAT_EP_STATE state);

}  // namespace support
