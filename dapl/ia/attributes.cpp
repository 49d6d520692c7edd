#include "dapl/ia/attributes.hpp"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <limits>
#include <string>

#include "dapl/event/evd.hpp"

namespace dapl {
namespace {

constexpr DAT_BOOLEAN boolean(bool value) { return value ? DAT_TRUE : DAT_FALSE; }

/// The field has 32 bits; a larger region is still accepted.
DAT_SEG_LENGTH saturated(std::uint64_t size) {
  return static_cast<DAT_SEG_LENGTH>(
      std::min<std::uint64_t>(size, std::numeric_limits<DAT_SEG_LENGTH>::max()));
}

DAT_COUNT for_all_endpoints(int each, int endpoints) {
  return static_cast<DAT_COUNT>(std::min<std::int64_t>(std::int64_t{each} * endpoints,
                                                       std::numeric_limits<DAT_COUNT>::max()));
}

DAT_COMPLETION_FLAGS completion_flags(const Capabilities& can) {
  unsigned flags = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
                   DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG;
  if (can.solicited_waits) flags |= DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  return static_cast<DAT_COMPLETION_FLAGS>(flags);
}

}  // namespace

std::vector<DAT_NAMED_ATTR> name_attributes(Capabilities& capabilities) {
  auto& attributes = capabilities.attributes;
  // Consumers test for a name and ignore its value, so what is lacking is left out.
  const auto flag = [&attributes](const char* name, bool present) {
    if (present) attributes.emplace_back(name, "TRUE");
  };
  flag("DAT_EXTENSION_INTERFACE", true);
  attributes.emplace_back("DAT_IB_PROVIDER_NAME", capabilities.provider);
  attributes.emplace_back("DAT_IB_DEVICE_NAME", capabilities.device);
  attributes.emplace_back("DAT_IB_CONNECTIVITY_MODE", "DIRECT");
  attributes.emplace_back("DAT_IB_TRANSPORT_MTU", std::to_string(capabilities.mtu));
  flag("DAT_IB_RDMA_READ", capabilities.max_reads_out > 0);
  flag(DAT_IB_ATTR_FETCH_AND_ADD, capabilities.atomics);
  flag(DAT_IB_ATTR_CMP_AND_SWAP, capabilities.atomics);
  flag(DAT_IB_ATTR_IMMED_DATA, capabilities.immediate_data);
  flag(DAT_IB_ATTR_UD, capabilities.datagrams);
  flag(DAT_IB_ATTR_COUNTERS, true);
  flag("DAPPLE_UC", capabilities.unreliable);
  flag("DAPPLE_SEND_WITH_INVALIDATE", capabilities.endpoint_windows);
  flag("DAPPLE_SENDS_WAIT_FOR_RECEIVES", capabilities.sends_wait_for_receives);
  flag("DAPPLE_RESERVED_LMR", capabilities.all_memory);

  std::vector<DAT_NAMED_ATTR> view;
  view.reserve(attributes.size());
  for (const auto& [name, value] : attributes) view.push_back({name.c_str(), value.c_str()});
  return view;
}

void fill(DAT_IA_ATTR& attributes, Adapter& adapter) noexcept {
  const Capabilities& can = adapter.capabilities();
  attributes = {
      .hardware_version_major = can.hardware_version,
      .firmware_version_major = can.firmware_major,
      .firmware_version_minor = can.firmware_minor,
      .ia_address_ptr = adapter.address(),
      .max_eps = can.max_connections,
      .max_dto_per_ep = can.max_queue_depth,
      .max_rdma_read_per_ep_in = can.max_reads_in,
      .max_rdma_read_per_ep_out = can.max_reads_out,
      .max_evds = static_cast<DAT_COUNT>(adapter.inventory()[DAT_HANDLE_TYPE_EVD].ceiling),
      .max_evd_qlen = max_evd_length,
      .max_iov_segments_per_dto = can.max_segments,
      .max_lmrs = can.max_regions,
      .max_lmr_block_size = saturated(can.max_region_size),
      .max_lmr_virtual_address = std::numeric_limits<DAT_VADDR>::max(),
      .max_pzs = can.max_zones,
      .max_message_size = can.max_message_size,
      .max_rdma_size = can.max_rdma_size,
      .max_rmrs = can.max_windows,
      .max_rmr_target_address = std::numeric_limits<DAT_VADDR>::max(),
      .max_srqs = can.shared_queues ? can.max_shared_queues : 0,
      .max_ep_per_srq = can.shared_queues ? can.max_connections : 0,
      .max_recv_per_srq = can.shared_queues ? can.max_shared_queue_depth : 0,
      .max_iov_segments_per_rdma_read = max_rdma_segments,
      .max_iov_segments_per_rdma_write = max_rdma_segments,
      .max_rdma_read_in = for_all_endpoints(can.max_reads_in, can.max_connections),
      .max_rdma_read_out = for_all_endpoints(can.max_reads_out, can.max_connections),
      .max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
      .max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
      .zb_supported = boolean(can.zero_based),
      .extension_supported = DAT_EXTENSION_IB,
      .extension_version = DAT_IB_EXTENSION_VERSION};
  std::snprintf(attributes.adapter_name, sizeof attributes.adapter_name, "%s", adapter.label());
  std::snprintf(attributes.vendor_name, sizeof attributes.vendor_name, "%s", can.vendor.c_str());
}

void fill(DAT_PROVIDER_ATTR& attributes, Adapter& adapter) noexcept {
  const Capabilities& can = adapter.capabilities();
  const DAT_PROVIDER_INFO& entry = adapter.provider().info;
  constexpr DAT_BOOLEAN yes = DAT_TRUE;
  DAT_PROVIDER_ATTR values{
      .provider_version_major = DAPPLE_VERSION_MAJOR,
      .provider_version_minor = DAPPLE_VERSION_MINOR,
      // OpenFabrics' registry finds the entry again by these two and is_thread_safe, so they echo
      // it. Every call is thread-safe whatever it says.
      .dapl_version_major = entry.dapl_version_major,
      .dapl_version_minor = entry.dapl_version_minor,
      .lmr_mem_types_supported =
          static_cast<DAT_MEM_TYPE>(DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL),
      .iov_ownership_on_return = DAT_IOV_CONSUMER,
      .dat_qos_supported = static_cast<DAT_QOS>(DAT_QOS_HIGH_THROUGHPUT | DAT_QOS_LOW_LATENCY |
                                                DAT_QOS_ECONOMY | DAT_QOS_PREMIUM),
      .completion_flags_supported = completion_flags(can),
      .is_thread_safe = entry.is_thread_safe,
      .max_private_data_size = can.max_connect_data,
      .ep_creator = DAT_PSP_CREATES_EP_IFASKED,
      .pz_support = DAT_PZ_UNIQUE,
      .optimal_buffer_alignment = 256,
      .evd_stream_merging_supported = {{yes, yes, yes, yes, yes, yes},
                                       {yes, yes, yes, yes, yes, yes},
                                       {yes, yes, yes, yes, yes, yes},
                                       {yes, yes, yes, yes, yes, yes},
                                       {yes, yes, yes, yes, yes, yes},
                                       {yes, yes, yes, yes, yes, yes}},
      .srq_supported = boolean(can.shared_queues),
      // One hexadecimal digit for each: the low, soft and hard watermarks, then the two counts.
      .srq_watermarks_supported = can.shared_queues ? 0x111 : 0,
      .srq_ep_pz_difference_supported =
          boolean(can.shared_queues && can.shared_queues_across_zones),
      .srq_info_supported = can.shared_queues ? 0x11 : 0,
      .ep_recv_info_supported = 0x11,
      .rdma_write_for_rdma_read_req = boolean(can.read_sinks_need_remote_write),
      .rmr_scope_supported = can.endpoint_windows ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ,
      .num_provider_specific_attr = static_cast<DAT_COUNT>(adapter.named_attributes().size()),
      .provider_specific_attr = adapter.named_attributes().data()};
  std::snprintf(values.provider_name, sizeof values.provider_name, "dapple-%s",
                can.provider.c_str());
  // The structure has a const member, so it cannot be assigned.
  std::memcpy(static_cast<void*>(&attributes), &values, sizeof values);
}

}  // namespace dapl
