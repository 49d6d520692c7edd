// What the two translating fronts, kDAPL and DAT 1.2, share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dat/base/native.hpp"
#include "dat/front/dispatch.hpp"

/// Starts the definition of the exported dat_NAME, where <dat2/udat.h> declares it otherwise.
#define DAT_CALL(name, ...)                           \
  DAT_RETURN name(__VA_ARGS__) __asm__("dat_" #name); \
  DAT_RETURN name(__VA_ARGS__)

namespace dat {

inline const NativeCalls& native_calls(const DAT_PROVIDER& table) {
  return *static_cast<const NativeCalls*>(table.extension);
}

/// A 2.0 query mask for one whose valid bits are `all`. A query may fill more than it is asked
/// for; an invalid bit stays invalid, so that the provider answers as it would in 2.0.
template <class Mask>
Mask query_mask(Mask mask, std::uint64_t all, Mask all_in_2_0) {
  const auto bits = static_cast<std::uint64_t>(mask);
  if ((bits & ~all) != 0) return static_cast<Mask>(-1);
  return bits == 0 ? mask : all_in_2_0;
}

/// `local` stands in for a structure of the consumer's, unless that is missing.
template <class Local>
Local* unless_null(const void* original, Local& local) {
  return original == nullptr ? nullptr : &local;
}

/// Moves DAT_INVALID_ARGn by `distance` from `first` on, for a call with other parameters than the
/// provider's.
constexpr DAT_RETURN renumbered(DAT_RETURN code, DAT_RETURN_SUBTYPE first, int distance) {
  const auto subtype = static_cast<int>(DAT_GET_SUBTYPE(code));
  if (subtype < first || subtype > DAT_INVALID_ARG10) return code;
  return code - subtype + (subtype + distance > DAT_INVALID_ARG10 ? 0 : subtype + distance);
}

template <class To>
void copy_shared_fields(const DAT_IA_ATTR& from, To& to) {
  std::memcpy(to.adapter_name, from.adapter_name, sizeof to.adapter_name);
  std::memcpy(to.vendor_name, from.vendor_name, sizeof to.vendor_name);
  to.hardware_version_major = from.hardware_version_major;
  to.hardware_version_minor = from.hardware_version_minor;
  to.firmware_version_major = from.firmware_version_major;
  to.firmware_version_minor = from.firmware_version_minor;
  to.ia_address_ptr = from.ia_address_ptr;
  to.max_eps = from.max_eps;
  to.max_dto_per_ep = from.max_dto_per_ep;
  to.max_rdma_read_per_ep_in = from.max_rdma_read_per_ep_in;
  to.max_rdma_read_per_ep_out = from.max_rdma_read_per_ep_out;
  to.max_evds = from.max_evds;
  to.max_evd_qlen = from.max_evd_qlen;
  to.max_iov_segments_per_dto = from.max_iov_segments_per_dto;
  to.max_lmrs = from.max_lmrs;
  to.max_lmr_block_size = from.max_lmr_block_size;
  to.max_lmr_virtual_address = from.max_lmr_virtual_address;
  to.max_pzs = from.max_pzs;
  to.max_message_size = from.max_message_size;
  to.max_rdma_size = from.max_rdma_size;
  to.max_rmrs = from.max_rmrs;
  to.max_rmr_target_address = from.max_rmr_target_address;
  to.max_srqs = from.max_srqs;
  to.max_ep_per_srq = from.max_ep_per_srq;
  to.max_recv_per_srq = from.max_recv_per_srq;
  to.max_iov_segments_per_rdma_read = from.max_iov_segments_per_rdma_read;
  to.max_iov_segments_per_rdma_write = from.max_iov_segments_per_rdma_write;
  to.max_rdma_read_in = from.max_rdma_read_in;
  to.max_rdma_read_out = from.max_rdma_read_out;
  to.max_rdma_read_per_ep_in_guaranteed = from.max_rdma_read_per_ep_in_guaranteed;
  to.max_rdma_read_per_ep_out_guaranteed = from.max_rdma_read_per_ep_out_guaranteed;
  to.num_transport_attr = from.num_transport_attr;
  to.transport_attr = from.transport_attr;
  to.num_vendor_attr = from.num_vendor_attr;
  to.vendor_attr = from.vendor_attr;
}

template <class To>
void copy_shared_fields(const DAT_PROVIDER_ATTR& from, To& to) {
  // Every version starts alike. The standard makes an array in this part const, though the
  // provider is to fill it.
  constexpr std::size_t shared = offsetof(DAT_PROVIDER_ATTR, rdma_read_lmr_rmr_context_exposure);
  static_assert(offsetof(To, rdma_write_for_rdma_read_req) + sizeof(DAT_BOOLEAN) == shared);
  std::memcpy(static_cast<void*>(&to), &from, shared);
  to.dapl_version_major = this_front.api.major;
  to.dapl_version_minor = this_front.api.minor;
  to.num_provider_specific_attr = from.num_provider_specific_attr;
  to.provider_specific_attr = from.provider_specific_attr;
}

template <class To>
void copy_shared_fields(const DAT_LMR_PARAM& from, To& to) {
  static_assert(sizeof to.region_desc == sizeof from.region_desc);
  std::memcpy(&to.region_desc, &from.region_desc, sizeof to.region_desc);
  to.ia_handle = from.ia_handle;
  to.mem_type = from.mem_type;
  to.length = from.length;
  to.pz_handle = from.pz_handle;
  to.mem_priv = from.mem_priv;
  to.lmr_context = from.lmr_context;
  to.rmr_context = from.rmr_context;
  to.registered_size = from.registered_size;
  to.registered_address = from.registered_address;
}

}  // namespace dat
