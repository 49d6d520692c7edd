// The provider's tables and set-up messages, which need no device.
#include "providers/verbs/maps.hpp"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "providers/verbs/rdma_cm/wire.hpp"

namespace dapl::verbs {
namespace {

using namespace std::string_literals;

Bytes bytes(const std::string& text) { return std::as_bytes(std::span(text)); }
std::string text(Bytes data) { return {reinterpret_cast<const char*>(data.data()), data.size()}; }

TEST(Maps, EveryCompletionStatus) {
  const std::map<int, Status> expected{
      {IBV_WC_SUCCESS, DAT_DTO_SUCCESS},
      {IBV_WC_LOC_LEN_ERR, DAT_DTO_ERR_LOCAL_LENGTH},
      {IBV_WC_LOC_QP_OP_ERR, DAT_DTO_ERR_LOCAL_EP},
      {IBV_WC_LOC_PROT_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
      {IBV_WC_WR_FLUSH_ERR, DAT_DTO_ERR_FLUSHED},
      {IBV_WC_MW_BIND_ERR, DAT_RMR_OPERATION_FAILED},
      {IBV_WC_BAD_RESP_ERR, DAT_DTO_ERR_BAD_RESPONSE},
      {IBV_WC_LOC_ACCESS_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
      {IBV_WC_REM_INV_REQ_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
      {IBV_WC_REM_ACCESS_ERR, DAT_DTO_ERR_REMOTE_ACCESS},
      {IBV_WC_REM_OP_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
      {IBV_WC_RNR_RETRY_EXC_ERR, DAT_DTO_ERR_RECEIVER_NOT_READY},
      {IBV_WC_LOC_RDD_VIOL_ERR, DAT_DTO_ERR_LOCAL_PROTECTION},
      {IBV_WC_REM_INV_RD_REQ_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
      {IBV_WC_REM_ABORT_ERR, DAT_DTO_ERR_REMOTE_RESPONDER},
  };
  for (int number = 0; number < 32; ++number) {
    const auto status = static_cast<ibv_wc_status>(number);
    const Status wanted = expected.contains(number) ? expected.at(number) : DAT_DTO_ERR_TRANSPORT;
    EXPECT_EQ(request_status(status), wanted) << ibv_wc_status_str(status);
    const bool too_long = status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_REM_INV_REQ_ERR;
    EXPECT_EQ(receive_status(status), too_long ? DAT_DTO_ERR_LOCAL_LENGTH : wanted)
        << ibv_wc_status_str(status);
  }
}

TEST(Maps, EveryEventOfTheConnectionManager) {
  const struct {
    rdma_cm_event_type event;
    int status;
    Outcome outcome;
  } cases[] = {
      {RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT, Outcome::unreachable},
      {RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL, Outcome::unreachable},
      {RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, Outcome::unreachable},
      {RDMA_CM_EVENT_CONNECT_ERROR, -ECONNREFUSED, Outcome::refused},
      {RDMA_CM_EVENT_CONNECT_ERROR, -ECONNRESET, Outcome::refused},
      {RDMA_CM_EVENT_CONNECT_ERROR, -EHOSTUNREACH, Outcome::unreachable},
      {RDMA_CM_EVENT_CONNECT_ERROR, -ENETUNREACH, Outcome::unreachable},
      {RDMA_CM_EVENT_CONNECT_ERROR, -ETIMEDOUT, Outcome::unreachable},
      {RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL, Outcome::broken},
      {RDMA_CM_EVENT_REJECTED, 4, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, 8, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, 10, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, 28, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, -ECONNREFUSED, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, -ECONNRESET, Outcome::refused},
      {RDMA_CM_EVENT_REJECTED, 26, Outcome::broken},
      {RDMA_CM_EVENT_DISCONNECTED, 0, Outcome::disconnected},
      {RDMA_CM_EVENT_DEVICE_REMOVAL, 0, Outcome::broken},
  };
  std::set<const EndingRow*> reached;
  for (const auto& each : cases) {
    const EndingRow* row = ending_for(each.event, each.status);
    ASSERT_NE(row, nullptr) << rdma_event_str(each.event);
    EXPECT_EQ(row->outcome, each.outcome) << rdma_event_str(each.event) << " " << each.status;
    reached.insert(row);
  }
  EXPECT_EQ(reached.size(), ending_map.size());

  for (const auto event :
       {RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED, RDMA_CM_EVENT_CONNECT_REQUEST,
        RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_MULTICAST_JOIN,
        RDMA_CM_EVENT_MULTICAST_ERROR, RDMA_CM_EVENT_ADDR_CHANGE, RDMA_CM_EVENT_TIMEWAIT_EXIT}) {
    EXPECT_EQ(ending_for(event, 0), nullptr) << rdma_event_str(event);
  }
}

TEST(Maps, EveryAsynchronousEvent) {
  const std::map<int, FailedObject> expected{
      {IBV_EVENT_CQ_ERR, FailedObject::device},
      {IBV_EVENT_QP_FATAL, FailedObject::queue_pair},
      {IBV_EVENT_QP_REQ_ERR, FailedObject::queue_pair},
      {IBV_EVENT_QP_ACCESS_ERR, FailedObject::queue_pair},
      {IBV_EVENT_DEVICE_FATAL, FailedObject::device},
      {IBV_EVENT_PORT_ERR, FailedObject::port},
      {IBV_EVENT_SRQ_ERR, FailedObject::shared_queue},
  };
  for (int number = 0; number < 32; ++number) {
    const auto event = static_cast<ibv_event_type>(number);
    EXPECT_EQ(failed_object_of(event),
              expected.contains(number) ? expected.at(number) : FailedObject::nothing)
        << ibv_event_type_str(event);
  }
}

TEST(Wire, AReplyThatRefusesReadsKeepsTheConsumersData) {
  for (const std::string& data : {""s, "hello"s, std::string(247, 'x')}) {
    const Payload reply = encode_reply_refusing_reads(bytes(data));
    EXPECT_EQ(text(reply.bytes()),
              data + std::string(247 - data.size(), 0) + static_cast<char>(data.size()) + "IR\0"s);
    EXPECT_EQ(text(decode_reply_refusing_reads(reply.bytes()).value()), data);
    EXPECT_FALSE(decode_reply_refusing_reads(reply.bytes().last(247)));
  }
  EXPECT_FALSE(decode_reply_refusing_reads(bytes(std::string(251, 'x'))));
}

TEST(Wire, ReliableMessagesAreThoseOfOpenFabrics) {
  const std::string data = "hello";
  const SetupData setup{Service::reliable, 0, bytes(data)};
  EXPECT_EQ(text(encode_request(setup).bytes()), data);
  EXPECT_EQ(text(encode_reply(setup).bytes()), data);
  EXPECT_EQ(text(encode_reject(bytes(data)).bytes()), "\2\0\2\0hello"s);
  EXPECT_EQ(retries_for(Service::reliable).transport, 7);
  EXPECT_EQ(retries_for(Service::reliable).receiver_not_ready, 7);
  for (const Retries retries : {Retries{7, 7}, Retries{0, 0}, Retries{0, 7}, Retries{3, 2}}) {
    EXPECT_EQ(decode_request(retries, bytes(data)).value().service, Service::reliable);
  }
}

TEST(Wire, UnreliableLayouts) {
  const std::string data = "hi";
  const SetupData datagram{Service::datagram, 0x123456, bytes(data)};
  EXPECT_EQ(text(encode_request(datagram).bytes()), "\2\x12\x34\x56hi");
  EXPECT_EQ(text(encode_reply(datagram).bytes()), "DAT\1\2\x12\x34\x56hi");
  const SetupData unreliable{Service::unreliable, 0, bytes(data)};
  EXPECT_EQ(text(encode_request(unreliable).bytes()), "hi");
  EXPECT_EQ(text(encode_reply(unreliable).bytes()), "DAT\1\1\0\0\0hi"s);

  for (const SetupData& sent : {datagram, unreliable}) {
    const Payload request = encode_request(sent);
    const Payload reply = encode_reply(sent);
    for (const auto& got : {decode_request(retries_for(sent.service), request.bytes()),
                            decode_reply(sent.service, reply.bytes())}) {
      EXPECT_EQ(got.value().service, sent.service);
      EXPECT_EQ(got->datagram_queue, sent.datagram_queue);
      EXPECT_EQ(text(got->private_data), data);
    }
  }
}

TEST(Wire, MalformedMessagesAreRefused) {
  const Retries datagram = retries_for(Service::datagram);
  for (const std::string& bad : {""s, "\2\0\1"s, "\1\0\1\0"s, "\2\0\0\1"s, "\2\xff\xff\xff"s}) {
    EXPECT_FALSE(decode_request(datagram, bytes(bad)));
  }
  EXPECT_FALSE(decode_request({0, 3}, bytes("\3\0\1\0"s)));
  EXPECT_FALSE(decode_reply(Service::unreliable, bytes(std::string(196, '\0'))));
  EXPECT_FALSE(decode_reply(Service::unreliable, bytes("DAT\1\2\0\1\0"s)));
  EXPECT_FALSE(decode_reply(Service::datagram, bytes("DAT\2\2\0\1\0"s)));
  EXPECT_FALSE(after_reject_mark(bytes(std::string(148, '\0'))));
  EXPECT_FALSE(after_reject_mark(bytes("\2\0\2"s)));
  EXPECT_EQ(text(after_reject_mark(bytes("\1\2\1\2why")).value()), "why");
}

}  // namespace
}  // namespace dapl::verbs
