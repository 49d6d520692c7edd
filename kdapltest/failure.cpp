// This file includes the uDAPL header, for the names of codes, so it must make no kDAPL call.
#include "kdapltest/failure.hpp"

#include <dat2/dapple.h>
#include <fmt/core.h>

#include <utility>

#include "dat/base/names.hpp"

namespace kdapltest {
namespace {

/// The library's sentence for an event starts with the adapter and the code, which are known here.
std::string library_cause(const std::string& code) {
  const std::string sentence = dapple_last_failure();
  if (sentence.empty()) return "the provider gave no cause";
  const std::string label = code + ": ";
  const size_t start = sentence.find(label);
  return start == std::string::npos ? sentence : sentence.substr(start + label.size());
}

}  // namespace

Failure::Failure(std::string call, std::string code, std::string cause)
    : std::runtime_error(fmt::format("{}: {}{}{}", call, code, code.empty() ? "" : ": ", cause)),
      call_(std::move(call)),
      code_(std::move(code)),
      cause_(std::move(cause)) {}

Failure Failure::from_return(std::string call, uint32_t dat_return) {
  std::string code = dat::name_of(static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(dat_return)));
  if (const auto subtype = static_cast<DAT_RETURN_SUBTYPE>(DAT_GET_SUBTYPE(dat_return));
      subtype != DAT_NO_SUBTYPE) {
    code += fmt::format(" ({})", dat::name_of(subtype));
  }
  Failure failure(std::move(call), code, library_cause(code));
  failure.return_type_ = DAT_GET_TYPE(dat_return);
  return failure;
}

Failure Failure::from_event(std::string call, int event_number) {
  const std::string code = dat::name_of(static_cast<DAT_EVENT_NUMBER>(event_number));
  // To the library an orderly disconnect is no failure, so it has no sentence for one.
  return {std::move(call), code,
          event_number == DAT_CONNECTION_EVENT_DISCONNECTED
              ? "the peer closed the connection before the test was over; see its output"
              : library_cause(code)};
}

Failure Failure::from_completion(std::string call, int dto_status) {
  const std::string code = dat::name_of(static_cast<DAT_DTO_COMPLETION_STATUS>(dto_status));
  return {std::move(call), code, library_cause(code)};
}

Failure Failure::with_cause(std::string cause) const {
  Failure reworded(call_, code_, std::move(cause));
  reworded.return_type_ = return_type_;
  return reworded;
}

}  // namespace kdapltest
