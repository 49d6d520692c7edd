#include "test/support/failure.hpp"

#include <cerrno>
#include <string_view>
#include <system_error>

namespace support {

Failure::Failure(const std::string& message, Where where)
    : std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " +
                         message),
      place_length_(std::string_view(what()).size() - std::string_view(message.c_str()).size()) {}

long must_syscall(long result, const char* call, Where where) {
  if (result >= 0) return result;
  throw Failure(std::generic_category().message(errno) + " from " + call, where);
}

}  // namespace support
