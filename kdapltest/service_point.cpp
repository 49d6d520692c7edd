#include "kdapltest/service_point.hpp"

#include "kdapltest/address.hpp"

namespace kdapltest {
namespace {

DAT_RETURN reject_silently(DAT_CR_HANDLE request) { return dat_cr_reject(request, 0, nullptr); }

}  // namespace

Handle listen_publicly(const Adapter& adapter, DAT_EVD_HANDLE evd, DAT_CONN_QUAL& qualifier) {
  if (qualifier == 0) {
    return create_handle("dat_psp_create_any", dat_psp_free, [&](DAT_HANDLE* psp) {
      return dat_psp_create_any(adapter.ia(), &qualifier, evd, DAT_PSP_CONSUMER_FLAG, psp);
    });
  }
  return create_handle("dat_psp_create", dat_psp_free, [&](DAT_HANDLE* psp) {
    return dat_psp_create(adapter.ia(), qualifier, evd, DAT_PSP_CONSUMER_FLAG, psp);
  });
}

Handle listen_reserved(const Adapter& adapter, DAT_EVD_HANDLE evd, DAT_CONN_QUAL qualifier,
                       DAT_EP_HANDLE ep) {
  return create_handle("dat_rsp_create", dat_rsp_free, [&](DAT_HANDLE* rsp) {
    return dat_rsp_create(adapter.ia(), qualifier, ep, evd, rsp);
  });
}

ConnectionRequest::ConnectionRequest(const DAT_CR_ARRIVAL_EVENT_DATA& arrival)
    : request_(arrival.cr_handle, {reject_silently}), qualifier_(arrival.conn_qual) {}

std::string ConnectionRequest::peer() const {
  DAT_CR_PARAM parameters{};
  const bool known = dat_cr_query(request_.get(), DAT_CR_FIELD_ALL, &parameters) == DAT_SUCCESS;
  return address_text(known ? parameters.remote_ia_address_ptr : nullptr);
}

void ConnectionRequest::accept(DAT_EP_HANDLE ep) {
  require(dat_cr_accept(request_.get(), ep, 0, nullptr), "dat_cr_accept");
  (void)request_.release();
}

void ConnectionRequest::reject(std::string reason) {
  if (dat_cr_reject(request_.get(), static_cast<DAT_COUNT>(reason.size()), reason.data()) ==
      DAT_SUCCESS) {
    (void)request_.release();
  }
}

}  // namespace kdapltest
