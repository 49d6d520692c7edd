#pragma once

#include "dapl/endpoint/endpoint.hpp"

namespace dapl {

/// A UD endpoint, seen as the set of peers that it has been introduced to. It connects and accepts
/// any number of times, on one connection, and each peer has events of its own.
class DatagramPeers {
 public:
  /// Empty for an endpoint of any other service.
  static std::optional<DatagramPeers> of(Endpoint& endpoint) noexcept {
    if (endpoint.attributes().service() != Service::datagram) return std::nullopt;
    return DatagramPeers(endpoint);
  }
  explicit DatagramPeers(Endpoint& endpoint) noexcept
      : endpoint_(endpoint), connector_(endpoint.connector()) {}

  // As those of Connector.
  DAT_RETURN connect(const ConnectSpec& spec);
  DAT_RETURN accept(Request& request, const RequestInfo& info, Qualifier qualifier, bool offered,
                    Bytes private_data);

  // The provider's reports
  void found(const DatagramPeer& peer, Bytes private_data) noexcept;
  void failed(const Address& peer, Outcome outcome, std::string_view cause,
              Bytes reject_data) noexcept;

 private:
  DAT_RETURN check_ready(Input first_time) const noexcept;
  void raise(DAT_IB_EVENT_NUMBER number, DAT_IB_EXTENSION_EVENT_DATA data,
             const Address& peer) noexcept;

  Endpoint& endpoint_;
  Connector& connector_;
};

}  // namespace dapl
