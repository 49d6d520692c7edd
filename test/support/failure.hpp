// How a helper says that it could not do its job.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace support {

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

/// Throws, with errno's text, if a system call returned a negative number.
long must_syscall(long result, const char* call, Where where = {});

}  // namespace support
