#pragma once

#include <dat2/udat.h>

#include <cstdint>

#include "dapl/provider/transport.hpp"

namespace dapl {

/// An endpoint's attributes, checked against its IA's limits. A count of 0, as in a zero-filled
/// structure, is replaced by the default, except for the read depths.
class EndpointAttributes {
 public:
  static EndpointAttributes defaults(const Capabilities& limits,
                                     Service service = Service::reliable);
  /// Throws an Error that names the attribute and its limit, with `argument` as its subtype.
  static EndpointAttributes checked(const DAT_EP_ATTR& wanted, const Capabilities& limits,
                                    const char* label, DAT_RETURN_SUBTYPE argument);

  /// These, with the fields of `mask` taken from `changes`; to be checked.
  DAT_EP_ATTR merged(DAT_EP_PARAM_MASK mask, const DAT_EP_ATTR& changes) const noexcept;

  /// Points to nothing of the consumer's.
  const DAT_EP_ATTR& get() const noexcept { return values_; }
  const DAT_EP_ATTR* operator->() const noexcept { return &values_; }
  Service service() const noexcept { return service_; }

  bool wakes_only_if_solicited() const noexcept {
    return (values_.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0;
  }
  bool receives_can_be_silent() const noexcept;
  bool requests_can_be_silent() const noexcept;

 private:
  EndpointAttributes(const DAT_EP_ATTR& values, Service service) noexcept;

  DAT_EP_ATTR values_;
  Service service_;
};

}  // namespace dapl
