// Service points and connection requests.
#pragma once

#include "kdapltest/adapter.hpp"

namespace kdapltest {

/// A qualifier of 0 is replaced by a free one.
Handle listen_publicly(const Adapter& adapter, DAT_EVD_HANDLE evd, DAT_CONN_QUAL& qualifier);
Handle listen_reserved(const Adapter& adapter, DAT_EVD_HANDLE evd, DAT_CONN_QUAL qualifier,
                       DAT_EP_HANDLE ep);

/// Rejects the request unless it has been answered.
class ConnectionRequest {
 public:
  explicit ConnectionRequest(const DAT_CR_ARRIVAL_EVENT_DATA& arrival);

  [[nodiscard]] DAT_CONN_QUAL qualifier() const { return qualifier_; }
  /// The requester's address, for messages.
  [[nodiscard]] std::string peer() const;

  /// `ep` is null for a request that came to a reserved service point.
  void accept(DAT_EP_HANDLE ep);
  void reject(std::string reason);

 private:
  Handle request_;
  DAT_CONN_QUAL qualifier_;
};

}  // namespace kdapltest
