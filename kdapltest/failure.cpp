// The one file that sees the uDAPL header, through the list of names: it makes no DAT call.
#include "kdapltest/failure.hpp"

#include <dat2/dapple.h>

#include <utility>

#include "dat/base/names.hpp"
#include "kdapltest/text.hpp"

namespace kdapltest {
namespace {

std::string library_cause() {
  const std::string cause = dapple_last_failure();
  return cause.empty() ? "the provider gave no cause" : cause;
}

}  // namespace

Failure::Failure(std::string call, std::string code, std::string cause)
    : std::runtime_error(text(call, ": ", code, code.empty() ? "" : ": ", cause)),
      call_(std::move(call)),
      code_(std::move(code)),
      cause_(std::move(cause)) {}

Failure Failure::from_return(std::string call, uint32_t dat_return) {
  std::string code = dat::name_of(static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(dat_return)));
  if (const auto subtype = static_cast<DAT_RETURN_SUBTYPE>(DAT_GET_SUBTYPE(dat_return));
      subtype != DAT_NO_SUBTYPE) {
    code += text(" (", dat::name_of(subtype), ")");
  }
  return {std::move(call), std::move(code), library_cause()};
}

Failure Failure::from_event(std::string call, int event_number) {
  // To the library an orderly disconnect is no failure, so it has no sentence for one.
  return {std::move(call), dat::name_of(static_cast<DAT_EVENT_NUMBER>(event_number)),
          event_number == DAT_CONNECTION_EVENT_DISCONNECTED
              ? "the peer closed the connection before the test was over"
              : library_cause()};
}

Failure Failure::from_completion(std::string call, int dto_status) {
  return {std::move(call), dat::name_of(static_cast<DAT_DTO_COMPLETION_STATUS>(dto_status)),
          library_cause()};
}

}  // namespace kdapltest
