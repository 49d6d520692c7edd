// What the statuses and events of verbs and rdma_cm mean to DAT.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <optional>

#include "dapl/provider/connection.hpp"

namespace dapl::verbs {

struct StatusRow {
  ibv_wc_status verbs;
  Status dat;
};

/// Anything else is DAT_DTO_ERR_TRANSPORT.
inline constexpr auto status_map = std::to_array<StatusRow>({
    {IBV_WC_SUCCESS, DAT_DTO_SUCCESS},
    {IBV_WC_WR_FLUSH_ERR, DAT_DTO_ERR_FLUSHED},
    {IBV_WC_LOC_LEN_ERR, DAT_DTO_ERR_LOCAL_LENGTH},
    {IBV_WC_LOC_QP_OP_ERR, DAT_DTO_ERR_LOCAL_EP},
    {IBV_WC_LOC_PROT_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
    {IBV_WC_LOC_ACCESS_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
    {IBV_WC_LOC_RDD_VIOL_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
    {IBV_WC_BAD_RESP_ERR, DAT_DTO_ERR_BAD_RESPONSE},
    {IBV_WC_REM_ACCESS_ERR, DAT_DTO_ERR_REMOTE_ACCESS},
    {IBV_WC_REM_INV_REQ_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
    {IBV_WC_REM_OP_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
    {IBV_WC_REM_INV_RD_REQ_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
    {IBV_WC_REM_ABORT_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
    {IBV_WC_RNR_RETRY_EXC_ERR, DAT_DTO_ERR_RECEIVER_NOT_READY},
    {IBV_WC_MW_BIND_ERR, DAT_RMR_OPERATION_FAILED},
});

constexpr Status request_status(ibv_wc_status status) noexcept {
  for (const StatusRow& row : status_map) {
    if (row.verbs == status) return row.dat;
  }
  return DAT_DTO_ERR_TRANSPORT;
}

constexpr Status receive_status(ibv_wc_status status) noexcept {
  // The core has checked the receive, so these mean that the message did not fit. They are how
  // Soft-RoCE says so.
  if (status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_REM_INV_REQ_ERR) {
    return DAT_DTO_ERR_LOCAL_LENGTH;
  }
  return request_status(status);
}

/// An event of the connection manager that ends a connection or the attempt at one.
struct EndingRow {
  rdma_cm_event_type event;
  std::optional<int> status;  // empty for any
  Outcome outcome;
  const char* cause;
};

// Reasons in an InfiniBand REJ message.
inline constexpr int rejected_for_time_out = 4;
inline constexpr int rejected_for_no_listener = 8;
inline constexpr int rejected_as_stale = 10;
inline constexpr int rejected_by_consumer = 28;

/// The first row that matches counts. A refusal that bears a consumer's mark is a peer's rejection.
inline constexpr auto ending_map = std::to_array<EndingRow>({
    {RDMA_CM_EVENT_ADDR_ERROR, {}, Outcome::unreachable, "the peer's address does not resolve"},
    {RDMA_CM_EVENT_ROUTE_ERROR, {}, Outcome::unreachable, "the fabric has no route to the peer"},
    {RDMA_CM_EVENT_UNREACHABLE, {}, Outcome::unreachable, "the peer does not answer"},
    {RDMA_CM_EVENT_CONNECT_ERROR, -ECONNREFUSED, Outcome::refused, "nobody listens there"},
    {RDMA_CM_EVENT_CONNECT_ERROR, -ECONNRESET, Outcome::refused, "the peer dropped the request"},
    {RDMA_CM_EVENT_CONNECT_ERROR, -EHOSTUNREACH, Outcome::unreachable, "the peer's host is down"},
    {RDMA_CM_EVENT_CONNECT_ERROR, -ENETUNREACH, Outcome::unreachable, "no route leads to the peer"},
    {RDMA_CM_EVENT_CONNECT_ERROR, -ETIMEDOUT, Outcome::unreachable, "the peer does not answer"},
    {RDMA_CM_EVENT_CONNECT_ERROR, {}, Outcome::broken, "the handshake failed"},
    {RDMA_CM_EVENT_REJECTED, rejected_for_no_listener, Outcome::refused, "nobody listens there"},
    {RDMA_CM_EVENT_REJECTED, rejected_for_time_out, Outcome::refused, "the peer gave up waiting"},
    {RDMA_CM_EVENT_REJECTED, rejected_as_stale, Outcome::refused,
     "the peer still remembers an earlier connection of this queue pair"},
    {RDMA_CM_EVENT_REJECTED, rejected_by_consumer, Outcome::refused,
     "the peer dropped the request"},
    {RDMA_CM_EVENT_REJECTED, -ECONNREFUSED, Outcome::refused, "the peer refused the connection"},
    {RDMA_CM_EVENT_REJECTED, -ECONNRESET, Outcome::refused, "the peer dropped the request"},
    {RDMA_CM_EVENT_REJECTED, {}, Outcome::broken, "the peer's device turned the request down"},
    {RDMA_CM_EVENT_DISCONNECTED, {}, Outcome::disconnected, "the peer disconnected"},
    {RDMA_CM_EVENT_DEVICE_REMOVAL, {}, Outcome::broken, "the device was removed"},
});

/// Null if the event ends nothing.
constexpr const EndingRow* ending_for(rdma_cm_event_type event, int status) noexcept {
  for (const EndingRow& row : ending_map) {
    if (row.event == event && row.status.value_or(status) == status) return &row;
  }
  return nullptr;
}

/// What an asynchronous event says has failed.
enum class FailedObject : std::uint8_t { nothing, port, queue_pair, shared_queue, device };

struct AsyncRow {
  ibv_event_type event;
  FailedObject failed;
};

/// Anything else is harmless, or about something that the core counts for itself.
inline constexpr auto async_map = std::to_array<AsyncRow>({
    {IBV_EVENT_QP_FATAL, FailedObject::queue_pair},
    {IBV_EVENT_QP_REQ_ERR, FailedObject::queue_pair},
    {IBV_EVENT_QP_ACCESS_ERR, FailedObject::queue_pair},
    {IBV_EVENT_SRQ_ERR, FailedObject::shared_queue},
    // Completion queues are shared, and have room for all that is posted: the device is at fault.
    {IBV_EVENT_CQ_ERR, FailedObject::device},
    {IBV_EVENT_DEVICE_FATAL, FailedObject::device},
    // Connections outlive a short outage, and fail by themselves in a long one.
    {IBV_EVENT_PORT_ERR, FailedObject::port},
});

constexpr FailedObject failed_object_of(ibv_event_type event) noexcept {
  for (const AsyncRow& row : async_map) {
    if (row.event == event) return row.failed;
  }
  return FailedObject::nothing;
}

}  // namespace dapl::verbs
