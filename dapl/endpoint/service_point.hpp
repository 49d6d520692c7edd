// Service points, and the connection requests that reach them.
#pragma once

#include <dat2/udat.h>

#include <memory>
#include <optional>
#include <vector>

#include "dapl/endpoint/endpoint.hpp"

namespace dapl {

class ServicePoint;

/// A request that awaits the consumer's answer. Destroying it unanswered drops it.
class ConnectionRequest final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_CR;

  ConnectionRequest(Adapter& adapter, const RequestInfo& info, Qualifier qualifier);
  ~ConnectionRequest() override;

  DAT_CR_PARAM parameters() noexcept;
  Endpoint* endpoint() const noexcept { return endpoint_; }

  /// Each destroys the request if it succeeds, and changes nothing otherwise.
  DAT_RETURN accept(Endpoint& endpoint, Bytes private_data);
  void reject(Bytes private_data) noexcept;
  DAT_RETURN hand_off(ServicePoint& target);

 private:
  friend class ServicePoint;

  std::vector<std::byte> private_data_;
  RequestInfo info_;
  Address host_;
  Qualifier qualifier_;
  std::unique_ptr<Request> request_;
  /// An RSP's endpoint, or one made for the request. In its state it cannot be freed.
  Endpoint* endpoint_ = nullptr;
};

class ServicePoint : public Object, private ListenerHost {
 public:
  ~ServicePoint() override;

  Qualifier qualifier() const noexcept { return qualifier_; }
  Evd& evd() const noexcept { return *evd_; }

  /// Why it cannot take a request now; null if it can.
  const char* obstacle() const noexcept;
  /// Makes a CR and its event. Takes the request only if it succeeds; throws otherwise.
  void deliver(std::unique_ptr<Request>& request, const RequestInfo& info);

  /// The service point of this IA that listens on `qualifier`, or null.
  static ServicePoint* find(Adapter& adapter, Qualifier qualifier) noexcept;

 protected:
  /// Picks a free qualifier if none is given.
  ServicePoint(Adapter& adapter, Evd& evd, std::optional<Qualifier> qualifier);

 private:
  virtual bool is_spent() const noexcept { return false; }
  /// The endpoint that goes with a request, if any, already in the state for it.
  virtual Endpoint* endpoint_for(const RequestInfo& /*info*/) { return nullptr; }

  void request_arrived(std::unique_ptr<Request> request, const RequestInfo& info) noexcept override;

  Ref<Evd> evd_;
  std::unique_ptr<Listener> listener_;
  Qualifier qualifier_;
};

/// A public service point.
class Psp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_PSP;

  Psp(Adapter& adapter, Evd& evd, std::optional<Qualifier> qualifier, DAT_PSP_FLAGS flags)
      : ServicePoint(adapter, evd, qualifier), flags_(flags) {}

  DAT_PSP_PARAM parameters() const noexcept {
    return {adapter().consumer_handle(), qualifier(), evd().handle(), flags_};
  }

 private:
  Endpoint* endpoint_for(const RequestInfo& info) override;

  DAT_PSP_FLAGS flags_;
};

/// A reserved service point: it takes one request, for one endpoint.
class Rsp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_RSP;

  /// With no endpoint, the request gets a new one.
  Rsp(Adapter& adapter, Evd& evd, Qualifier qualifier, Endpoint* endpoint);
  ~Rsp() override;

  DAT_RSP_PARAM parameters() const noexcept {
    return {adapter().consumer_handle(), qualifier(), evd().handle(), endpoint_handle_};
  }

 private:
  bool is_spent() const noexcept override { return spent_; }
  Endpoint* endpoint_for(const RequestInfo& info) override;

  /// Null once the request has come.
  Endpoint* reserved_;
  DAT_EP_HANDLE endpoint_handle_;
  bool spent_ = false;
};

/// A common service point: one that is named by a socket address.
class Csp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_CSP;

  Csp(Adapter& adapter, Evd& evd, const DAT_COMM& comm, const Address& address);

  DAT_CSP_PARAM parameters() noexcept {
    return {adapter().consumer_handle(), &comm_, address_.get(), evd().handle()};
  }

 private:
  DAT_COMM comm_;
  Address address_;
};

}  // namespace dapl
