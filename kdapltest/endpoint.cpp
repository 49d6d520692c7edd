#include "kdapltest/endpoint.hpp"

#include <dat2/dat_ib_extensions.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace kdapltest {
namespace {

/// Indexed by Transfer, with receives last.
constexpr std::array posting_calls{"dat_ep_post_rdma_read",    "dat_ep_post_rdma_write",
                                   "dat_ep_post_send",         "dat_ib_post_fetch_and_add",
                                   "dat_ib_post_cmp_and_swap", "dat_ep_post_recv"};
constexpr uint32_t receive_kind = posting_calls.size() - 1;

/// An error completion has no valid operation or length, so the cookie carries both.
struct Cookie {
  uint32_t kind;
  uint32_t length;
};

DAT_DTO_COOKIE cookie_for(uint32_t kind, const Buffer& buffer) {
  return {.as_64 = std::bit_cast<DAT_UINT64>(
              Cookie{kind, static_cast<uint32_t>(buffer.bytes().size())})};
}

void raise_to(DAT_COUNT& attribute, uint32_t least) {
  attribute = std::max(attribute, static_cast<DAT_COUNT>(least));
}

}  // namespace

Handle create_ep(const Adapter& adapter, const Events& events) {
  return create_handle("dat_ep_create", dat_ep_free, [&](DAT_HANDLE* ep) {
    return dat_ep_create(adapter.ia(), adapter.pz(), events.evd(), events.evd(), events.evd(),
                         nullptr, ep);
  });
}

void EndpointSizes::make_room_for(const Operation& operation) {
  uint32_t& segments = operation.transfer == Transfer::send ? message_segments : rdma_segments;
  segments = std::max(segments, operation.segments);
}

size_t EndpointSizes::events() const {
  constexpr size_t request_established_and_end = 3;
  return size_t{receives} + requests + request_established_and_end;
}

Endpoint::Endpoint(const Adapter& adapter, Events& events, const EndpointSizes& sizes)
    : ep_(create_ep(adapter, events)) {
  // Starting from the defaults leaves the provider free to agree RDMA read depths with the peer.
  DAT_EP_PARAM parameters{};
  require(dat_ep_query(ep(), DAT_EP_FIELD_ALL, &parameters), "dat_ep_query");
  DAT_EP_ATTR& attributes = parameters.ep_attr;
  raise_to(attributes.max_recv_dtos, sizes.receives);
  raise_to(attributes.max_request_dtos, sizes.requests);
  raise_to(attributes.max_recv_iov, sizes.message_segments);
  raise_to(attributes.max_request_iov, sizes.message_segments);
  raise_to(attributes.max_rdma_read_iov, sizes.rdma_segments);
  raise_to(attributes.max_rdma_write_iov, sizes.rdma_segments);
  constexpr DAT_EP_PARAM_MASK raised =
      DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS |
      DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV |
      DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV;
  require(dat_ep_modify(ep(), raised, &parameters), "dat_ep_modify");
  events.add_observer(ep(), *this);
}

void Endpoint::connect(Destination destination, std::chrono::seconds timeout,
                       std::string private_data) {
  opening_call_ = "dat_ep_connect";
  require(dat_ep_connect(ep(), reinterpret_cast<DAT_IA_ADDRESS_PTR>(&destination.address),
                         destination.qualifier,
                         static_cast<DAT_TIMEOUT>(std::chrono::microseconds(timeout).count()),
                         static_cast<DAT_COUNT>(private_data.size()), private_data.data(),
                         static_cast<DAT_QOS>(destination.qos), DAT_CONNECT_DEFAULT_FLAG),
          opening_call_);
}

void Endpoint::disconnect() {
  require(dat_ep_disconnect(ep(), DAT_CLOSE_ABRUPT_FLAG), "dat_ep_disconnect");
}

void Endpoint::post_receive(Buffer& buffer) {
  const std::span segments = buffer.segments();
  require(dat_ep_post_recv(ep(), static_cast<DAT_COUNT>(segments.size()), segments.data(),
                           cookie_for(receive_kind, buffer), DAT_COMPLETION_DEFAULT_FLAG),
          posting_calls[receive_kind]);
}

void Endpoint::post_send(Buffer& buffer) { post(Transfer::send, buffer, {}); }

void Endpoint::post(Transfer transfer, Buffer& buffer, const wire::Key& remote) {
  const auto kind = static_cast<uint32_t>(transfer);
  const auto count = static_cast<DAT_COUNT>(buffer.segments().size());
  DAT_LMR_TRIPLET* const segments = buffer.segments().data();
  const DAT_DTO_COOKIE cookie = cookie_for(kind, buffer);
  constexpr DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
  DAT_RMR_TRIPLET target{.virtual_address = remote.address,
                         .segment_length = static_cast<DAT_SEG_LENGTH>(buffer.bytes().size()),
                         .rmr_context = remote.context};
  DAT_RETURN result = DAT_SUCCESS;
  switch (transfer) {
    case Transfer::send: result = dat_ep_post_send(ep(), count, segments, cookie, flags); break;
    case Transfer::rdma_write:
      result = dat_ep_post_rdma_write(ep(), count, segments, cookie, &target, flags);
      break;
    case Transfer::rdma_read:
      result = dat_ep_post_rdma_read(ep(), count, segments, cookie, &target, flags);
      break;
    case Transfer::fetch_add:
      result = dat_ib_post_fetch_and_add(ep(), 1, segments, cookie, &target, flags);
      ++posted_atomics_;
      break;
    case Transfer::compare_swap:
      result = dat_ib_post_cmp_and_swap(ep(), posted_atomics_, posted_atomics_ + 1, segments,
                                        cookie, &target, flags);
      ++posted_atomics_;
      break;
  }
  require(result, posting_calls[kind]);
  ++posted_requests_;
}

bool Endpoint::established() const {
  if (!established_ && ended_) throw Failure(*first_cause_);
  return established_;
}

bool Endpoint::reached(const Queue& queue, uint64_t count) const {
  if (queue.succeeded >= count) return true;
  // A flushed completion names no cause, so wait for the connection event that does.
  if (queue.failed && first_cause_) throw Failure(*first_cause_);
  return false;
}

void Endpoint::record_failure(Failure failure) {
  if (!first_cause_) first_cause_ = std::move(failure);
}

void Endpoint::on_completion(const DAT_DTO_COMPLETION_EVENT_DATA& completion) {
  const auto [kind, length] = std::bit_cast<Cookie>(completion.user_cookie.as_64);
  Queue& queue = kind == receive_kind ? receives_ : requests_;
  if (completion.status != DAT_DTO_SUCCESS) {
    queue.failed = true;
    if (completion.status != DAT_DTO_ERR_FLUSHED)
      record_failure(Failure::from_completion(posting_calls[kind], completion.status));
  } else if (kind == receive_kind && completion.transfered_length != length) {
    queue.failed = true;
    record_failure({posting_calls[kind], "",
                    fmt::format("the peer sent {} bytes where the protocol has {}",
                                completion.transfered_length, length)});
  } else if (!queue.failed) {
    ++queue.succeeded;
  }
}

void Endpoint::on_connection(DAT_EVENT_NUMBER event, const DAT_CONNECTION_EVENT_DATA& data) {
  if (event == DAT_CONNECTION_EVENT_ESTABLISHED) {
    established_ = true;
    return;
  }
  ended_ = true;
  const Failure failure = Failure::from_event(established_ ? "connection" : opening_call_, event);
  if (event == DAT_CONNECTION_EVENT_PEER_REJECTED && data.private_data_size > 0) {
    // Some transports pad the data with zeros.
    const std::string_view padded(static_cast<const char*>(data.private_data),
                                  data.private_data_size);
    const std::string_view reason = padded.substr(0, padded.find('\0'));
    if (!reason.empty())
      record_failure(failure.with_cause(fmt::format("the server refused: {:?}", reason)));
  }
  record_failure(failure);
}

}  // namespace kdapltest
