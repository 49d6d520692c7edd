#include "test/support/adapter.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace support {
namespace {

bool lists(const DAT_NAMED_ATTR* attributes, DAT_COUNT count, std::string_view name) {
  const std::span all(attributes, static_cast<std::size_t>(count));
  return std::any_of(all.begin(), all.end(), [name](const DAT_NAMED_ATTR& attribute) {
    return attribute.name != nullptr && attribute.name == name;
  });
}

}  // namespace

Adapter::Adapter(std::string name, Where where) {
  constexpr DAT_COUNT async_length = 64;
  must(dat_ia_open(name.data(), async_length, &async_evd_, &ia_), where);
  try {
    must(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, &limits_, DAT_PROVIDER_FIELD_ALL, &provider_),
         where);
    pz_ = new_pz(where);
  } catch (const Failure&) {
    close();
    throw;
  }
}

Adapter::~Adapter() {
  if (ia_ != DAT_HANDLE_NULL) close();
}

DAT_RETURN Adapter::close(DAT_CLOSE_FLAGS flags) {
  const DAT_RETURN code = dat_ia_close(ia_, flags);
  if (code == DAT_SUCCESS) ia_ = DAT_HANDLE_NULL;
  return code;
}

Address Adapter::address(DAT_CONN_QUAL qualifier) const {
  Address result{.qualifier = qualifier};
  const bool is_ipv6 = limits_.ia_address_ptr->sa_family == AF_INET6;
  std::memcpy(&result.host, limits_.ia_address_ptr,
              is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
  return result;
}

bool Adapter::advertises(std::string_view attribute) const {
  return lists(provider_.provider_specific_attr, provider_.num_provider_specific_attr, attribute) ||
         lists(limits_.transport_attr, limits_.num_transport_attr, attribute) ||
         lists(limits_.vendor_attr, limits_.num_vendor_attr, attribute);
}

DAT_PZ_HANDLE Adapter::new_pz(Where where) {
  DAT_PZ_HANDLE handle = DAT_HANDLE_NULL;
  must(dat_pz_create(ia_, &handle), where);
  return handle;
}

DAT_EVD_HANDLE Adapter::evd(unsigned flags, DAT_COUNT length, DAT_CNO_HANDLE cno, Where where) {
  DAT_EVD_HANDLE handle = DAT_HANDLE_NULL;
  must(dat_evd_create(ia_, length, cno, static_cast<DAT_EVD_FLAGS>(flags), &handle), where);
  return handle;
}

Bytes Adapter::memory(std::size_t size) { return memory_.emplace_back(size); }

Buffer Adapter::buffer(std::size_t size, unsigned rights, DAT_PZ_HANDLE pz, Where where) {
  return register_memory(memory(size), rights, pz, where);
}

Buffer Adapter::register_memory(Bytes bytes, unsigned rights, DAT_PZ_HANDLE pz, Where where) {
  Buffer result{.bytes = bytes};
  DAT_VLEN length = 0;
  DAT_VADDR start = 0;
  must(dat_lmr_create(ia_, DAT_MEM_TYPE_VIRTUAL, {.for_va = bytes.data()}, bytes.size(),
                      pz != DAT_HANDLE_NULL ? pz : pz_, static_cast<DAT_MEM_PRIV_FLAGS>(rights),
                      DAT_VA_TYPE_VA, &result.lmr, &result.lmr_context, &result.rmr_context,
                      &length, &start),
       where);
  return result;
}

Endpoint Adapter::endpoint(const DAT_EP_ATTR& attributes, Where where) {
  constexpr DAT_COUNT length = 256;
  constexpr unsigned requests = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;
  return endpoint_on({.recv_evd = evd(DAT_EVD_DTO_FLAG, length, DAT_HANDLE_NULL, where),
                      .request_evd = evd(requests, length, DAT_HANDLE_NULL, where),
                      .connect_evd = evd(DAT_EVD_CONNECTION_FLAG, 8, DAT_HANDLE_NULL, where)},
                     attributes, where);
}

Endpoint Adapter::endpoint_on(Endpoint evds, const DAT_EP_ATTR& attributes, Where where) {
  must(dat_ep_create(ia_, pz_, evds.recv_evd, evds.request_evd, evds.connect_evd, &attributes,
                     &evds.handle),
       where);
  return evds;
}

Listener Adapter::listen(DAT_COUNT backlog, DAT_PSP_FLAGS flags, Where where) {
  Listener result{.evd = evd(DAT_EVD_CR_FLAG, backlog, DAT_HANDLE_NULL, where),
                  .address = address(0)};
  must(dat_psp_create_any(ia_, &result.address.qualifier, result.evd, flags, &result.psp), where);
  return result;
}

}  // namespace support
