// Why a test could not go on.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace kdapltest {

class Failure : public std::runtime_error {
 public:
  /// `code` is the standard's name for what `call` gave, or empty if DAT reported nothing.
  Failure(std::string call, std::string code, std::string cause);

  // These take the cause from the library, so they must be made on the thread that got the result.
  static Failure from_return(std::string call, uint32_t dat_return);
  static Failure from_event(std::string call, int event_number);
  static Failure from_completion(std::string call, int dto_status);

  /// The same failure, with its cause put in other words.
  [[nodiscard]] Failure with_cause(std::string cause) const;

  /// Whether a call returned this DAT_RETURN_TYPE.
  [[nodiscard]] bool is(uint32_t return_type) const { return return_type_ == return_type; }
  [[nodiscard]] const std::string& call() const { return call_; }
  [[nodiscard]] const std::string& code() const { return code_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }

 private:
  std::string call_;
  std::string code_;
  std::string cause_;
  uint32_t return_type_ = 0;
};

/// Unwinds a thread that was asked to stop. It has no cause: the code that asked reports that.
struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("interrupted") {}
};

/// Throws unless `dat_return` is DAT_SUCCESS.
inline void require(uint32_t dat_return, const char* call) {
  if (dat_return != 0) throw Failure::from_return(call, dat_return);
}

}  // namespace kdapltest
