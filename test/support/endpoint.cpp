#include "test/support/endpoint.hpp"

namespace support {
namespace {

DAT_COMPLETION_FLAGS completion_flags(unsigned flags) {
  return static_cast<DAT_COMPLETION_FLAGS>(flags);
}

}  // namespace

DAT_EP_ATTR modest_attributes() {
  return {.service_type = DAT_SERVICE_TYPE_RC,
          .max_message_size = 8U << 20U,
          .max_rdma_size = 8U << 20U,
          .max_recv_dtos = 128,
          .max_request_dtos = 128,
          .max_recv_iov = 4,
          .max_request_iov = 4,
          .max_rdma_read_in = 4,
          .max_rdma_read_out = 4};
}

DAT_EP_STATE Endpoint::state(Where where) const {
  DAT_EP_STATE current{};
  DAT_BOOLEAN recv_idle{};
  DAT_BOOLEAN request_idle{};
  must(dat_ep_get_status(handle, &current, &recv_idle, &request_idle), where);
  return current;
}

DAT_EP_PARAM Endpoint::query(Where where) const {
  DAT_EP_PARAM param{};
  must(dat_ep_query(handle, DAT_EP_FIELD_ALL, &param), where);
  return param;
}

void Endpoint::recv(const Buffer& into, std::uint64_t id, unsigned flags, Where where) const {
  DAT_LMR_TRIPLET segment = into.local();
  must(dat_ep_post_recv(handle, 1, &segment, cookie(id), completion_flags(flags)), where);
}

void Endpoint::send(const Buffer& from, std::uint64_t id, unsigned flags, Where where) const {
  DAT_LMR_TRIPLET segment = from.local();
  must(dat_ep_post_send(handle, 1, &segment, cookie(id), completion_flags(flags)), where);
}

void Endpoint::write(const Buffer& from, DAT_RMR_TRIPLET to, std::uint64_t id, unsigned flags,
                     Where where) const {
  DAT_LMR_TRIPLET segment = from.local();
  must(dat_ep_post_rdma_write(handle, 1, &segment, cookie(id), &to, completion_flags(flags)),
       where);
}

void Endpoint::read(const Buffer& into, DAT_RMR_TRIPLET from, std::uint64_t id, unsigned flags,
                    Where where) const {
  DAT_LMR_TRIPLET segment = into.local();
  must(dat_ep_post_rdma_read(handle, 1, &segment, cookie(id), &from, completion_flags(flags)),
       where);
}

}  // namespace support
