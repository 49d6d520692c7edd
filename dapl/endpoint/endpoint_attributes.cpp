#include "dapl/endpoint/endpoint_attributes.hpp"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace dapl {
namespace {

constexpr const char* service_name = "DAPPLE_SERVICE";
constexpr DAT_NAMED_ATTR unreliable_service{service_name, "UC"};
constexpr auto datagram_service_type = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);

struct CountRow {
  const char* name;
  DAT_COUNT DAT_EP_ATTR::*field;
  DAT_EP_PARAM_MASK bit;
  DAT_COUNT (*limit)(const Capabilities&);
  DAT_COUNT usual;
  bool zero_means_usual;
};

constexpr auto depth_limit = [](const Capabilities& limits) { return limits.max_queue_depth; };
constexpr auto segment_limit = [](const Capabilities& limits) { return limits.max_segments; };
constexpr auto rdma_segment_limit = [](const Capabilities&) { return max_rdma_segments; };

constexpr auto count_rows = std::to_array<CountRow>({
    {"max_recv_dtos", &DAT_EP_ATTR::max_recv_dtos, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, depth_limit,
     32, true},
    {"max_request_dtos", &DAT_EP_ATTR::max_request_dtos, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS,
     depth_limit, 32, true},
    {"max_recv_iov", &DAT_EP_ATTR::max_recv_iov, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, segment_limit,
     8, true},
    {"max_request_iov", &DAT_EP_ATTR::max_request_iov, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV,
     segment_limit, 8, true},
    {"max_rdma_read_iov", &DAT_EP_ATTR::max_rdma_read_iov, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV,
     rdma_segment_limit, max_rdma_segments, true},
    {"max_rdma_write_iov", &DAT_EP_ATTR::max_rdma_write_iov,
     DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, rdma_segment_limit, max_rdma_segments, true},
    {"max_rdma_read_in", &DAT_EP_ATTR::max_rdma_read_in, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN,
     [](const Capabilities& limits) { return limits.max_reads_in; }, 16, false},
    {"max_rdma_read_out", &DAT_EP_ATTR::max_rdma_read_out, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT,
     [](const Capabilities& limits) { return limits.max_reads_out; }, 16, false},
});

DAT_COUNT default_of(const CountRow& row, const Capabilities& limits) {
  return std::min(row.usual, row.limit(limits));
}

constexpr unsigned receive_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG |
                                   DAT_COMPLETION_UNSIGNALLED_FLAG |
                                   DAT_COMPLETION_EVD_THRESHOLD_FLAG;
constexpr unsigned request_flags =
    receive_flags | DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG;

/// Attributes that it does not know are somebody else's, and are ignored.
Service service_of(const DAT_EP_ATTR& wanted, const char* label, DAT_RETURN refusal) {
  if (wanted.service_type == datagram_service_type) return Service::datagram;
  if (wanted.service_type != DAT_SERVICE_TYPE_RC) {
    throw Error(refusal, "%s: service_type %d is unknown", label, wanted.service_type);
  }
  const DAT_COUNT count = wanted.ep_transport_specific_count;
  if (count < 0 || (count > 0 && wanted.ep_transport_specific == nullptr)) {
    throw Error(refusal, "%s: ep_transport_specific does not hold %d attributes", label, count);
  }
  for (const DAT_NAMED_ATTR& attribute :
       std::span(wanted.ep_transport_specific, static_cast<std::size_t>(count))) {
    if (attribute.name == nullptr || std::string_view(attribute.name) != service_name) continue;
    const std::string_view value = attribute.value != nullptr ? attribute.value : "";
    if (value == unreliable_service.value) return Service::unreliable;
    if (value != "RC") throw Error(refusal, "%s: %s must be RC or UC", label, service_name);
  }
  return Service::reliable;
}

}  // namespace

EndpointAttributes::EndpointAttributes(const DAT_EP_ATTR& values, Service service) noexcept
    : values_(values), service_(service) {
  const bool unreliable = service == Service::unreliable;
  values_.service_type = service == Service::datagram ? datagram_service_type : DAT_SERVICE_TYPE_RC;
  values_.ep_transport_specific_count = unreliable ? 1 : 0;
  values_.ep_transport_specific =
      unreliable ? const_cast<DAT_NAMED_ATTR*>(&unreliable_service) : nullptr;
  values_.ep_provider_specific_count = 0;
  values_.ep_provider_specific = nullptr;
}

EndpointAttributes EndpointAttributes::defaults(const Capabilities& limits, Service service) {
  DAT_EP_ATTR values{.max_message_size = limits.max_message_size,
                     .max_rdma_size = limits.max_rdma_size,
                     .qos = DAT_QOS_BEST_EFFORT,
                     .recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
                     .request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
                     .srq_soft_hw = DAT_HW_DEFAULT};
  for (const CountRow& row : count_rows) values.*row.field = default_of(row, limits);
  return {values, service};
}

EndpointAttributes EndpointAttributes::checked(const DAT_EP_ATTR& wanted,
                                               const Capabilities& limits, const char* label,
                                               DAT_RETURN_SUBTYPE argument) {
  const DAT_RETURN refusal = dat::invalid_parameter(argument);
  const auto check = [&](const char* name, std::int64_t value, std::int64_t limit) {
    if (value >= 0 && value <= limit) return;
    throw Error(refusal, "%s: the endpoint attribute %s is %jd, and its limit is %jd", label, name,
                value, limit);
  };
  const auto check_flags = [&](const char* name, unsigned flags, unsigned allowed) {
    if ((flags & ~allowed) == 0) return;
    throw Error(refusal, "%s: the endpoint attribute %s is %#x; only the bits %#x apply", label,
                name, flags, allowed);
  };

  DAT_EP_ATTR values = wanted;
  for (const CountRow& row : count_rows) {
    DAT_COUNT& count = values.*row.field;
    check(row.name, count, row.limit(limits));
    if (count == 0 && row.zero_means_usual) count = default_of(row, limits);
  }
  check("max_message_size", wanted.max_message_size, limits.max_message_size);
  check("max_rdma_size", wanted.max_rdma_size, limits.max_rdma_size);
  check_flags("recv_completion_flags", wanted.recv_completion_flags, receive_flags);
  check_flags("request_completion_flags", wanted.request_completion_flags, request_flags);

  const Service service = service_of(wanted, label, refusal);
  if ((service == Service::datagram && !limits.datagrams) ||
      (service == Service::unreliable && !limits.unreliable)) {
    throw Error(dat::not_supported(), "%s has no %s endpoints", label,
                service == Service::datagram ? "UD" : "UC");
  }
  return {values, service};
}

DAT_EP_ATTR EndpointAttributes::merged(DAT_EP_PARAM_MASK mask,
                                       const DAT_EP_ATTR& changes) const noexcept {
  DAT_EP_ATTR result = values_;
  const auto take = [&](DAT_EP_PARAM_MASK bits, auto field) {
    if ((mask & bits) != 0) result.*field = changes.*field;
  };
  for (const CountRow& row : count_rows) take(row.bit, row.field);
  take(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, &DAT_EP_ATTR::service_type);
  take(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &DAT_EP_ATTR::max_message_size);
  take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &DAT_EP_ATTR::max_rdma_size);
  take(DAT_EP_FIELD_EP_ATTR_QOS, &DAT_EP_ATTR::qos);
  take(DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &DAT_EP_ATTR::recv_completion_flags);
  take(DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, &DAT_EP_ATTR::request_completion_flags);
  take(DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &DAT_EP_ATTR::srq_soft_hw);
  // The array means nothing without its length, so either bit takes both.
  constexpr DAT_EP_PARAM_MASK specific =
      DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR;
  take(specific, &DAT_EP_ATTR::ep_transport_specific_count);
  take(specific, &DAT_EP_ATTR::ep_transport_specific);
  return result;
}

bool EndpointAttributes::receives_can_be_silent() const noexcept {
  return (values_.recv_completion_flags &
          (DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG)) != 0;
}

bool EndpointAttributes::requests_can_be_silent() const noexcept {
  return (values_.request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG) != 0;
}

}  // namespace dapl
