#include "providers/verbs/device.hpp"

#include <arpa/inet.h>
#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "providers/verbs/rdma_cm/wire.hpp"
#include "providers/verbs/usage.hpp"

namespace dapl::verbs {
namespace {

constexpr std::uint32_t soft_iwarp_vendor = 0x626d74, soft_roce_vendor = 0xffffff;

// One short of a power of two, because some devices add an entry and then round up.
constexpr std::uint32_t deepest_send_queue = 2047;
constexpr std::uint32_t deepest_receive_queue = 16383;
constexpr std::uint32_t deepest_endpoint = 1 << 16;
constexpr std::uint32_t wanted_inline_size = 64;

// The room for private data that the connection managers leave.
constexpr int infiniband_request_room = 56;
constexpr int infiniband_reply_room = 196;
constexpr int infiniband_reject_room = 148;

struct ResourceRow {
  const char* singular;
  const char* kernel_name;
  DAT_RETURN_SUBTYPE subtype;
  int ibv_device_attr::*limit;
  const char* cure;
};

/// In the order of Resource.
constexpr std::array<ResourceRow, resource_kinds> resources{{
    {"protection domain", "pd", DAT_RESOURCE_PROTECTION_DOMAIN, &ibv_device_attr::max_pd,
     "free some PZs"},
    {"memory region", "mr", DAT_RESOURCE_MEMORY_REGION, &ibv_device_attr::max_mr,
     "free some LMRs or register less"},
    {"memory window", "mw", DAT_RESOURCE_MEMORY_REGION, &ibv_device_attr::max_mw, "free some RMRs"},
    {"completion queue", "cq", DAT_RESOURCE_TEVD, &ibv_device_attr::max_cq,
     "use fewer or shallower endpoints"},
    {"queue pair", "qp", DAT_RESOURCE_TEP, &ibv_device_attr::max_qp,
     "use fewer or shallower endpoints"},
    {"shared receive queue", "srq", DAT_RESOURCE_SRQ, &ibv_device_attr::max_srq,
     "use fewer or shallower SRQs"},
    {"address handle", "ah", DAT_RESOURCE_DEVICE, &ibv_device_attr::max_ah,
     "free the handles of peers that have left"},
}};

using Text = std::array<char, 48>;

Text size_text(std::uint64_t bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  Text text{};
  std::snprintf(text.data(), text.size(), "%.4g %s", amount, units[unit]);
  return text;
}

/// The largest number up to `claimed` that `create` takes, or 0. Devices are seldom wrong, so the
/// claim is tried first.
template <class Create>
std::uint32_t largest_accepted(std::uint32_t claimed, Create create) {
  std::uint32_t good = 0;
  std::uint32_t bad = claimed + 1;
  for (std::uint32_t next = claimed; next > good; next = good + (bad - good) / 2) {
    (create(next) ? good : bad) = next;
  }
  return good;
}

std::string guid_text(std::uint64_t guid) {
  Text text{};
  const auto part = [guid](int shift) { return static_cast<unsigned>(guid >> shift) & 0xffff; };
  std::snprintf(text.data(), text.size(), "%04x:%04x:%04x:%04x", part(48), part(32), part(16),
                part(0));
  return text.data();
}

std::string gid_text(const ibv_gid& gid) {
  Text text{};
  inet_ntop(AF_INET6, gid.raw, text.data(), text.size());
  return text.data();
}

}  // namespace

void check(int result, const char* attempt) {
  // Some calls return the error number, and others -1.
  if (result != 0)
    throw Error::from_errno(result > 0 ? result : errno, DAT_RESOURCE_TEP, "%s", attempt);
}

Device::Device(const Location& location)
    : name_(ibv_get_device_name(location.bound_id->verbs->device)),
      address_(location.address),
      gid_(location.bound_id->route.addr.addr.ibaddr.sgid),
      port_number_(location.bound_id->port_num) {
  context_ = open_context(*location.bound_id->verbs->device);
  if (!context_) throw Error::from_errno(errno, DAT_RESOURCE_DEVICE, "cannot open %s", name());
  check(ibv_query_device(context_.get(), &attributes_), "cannot query the device");
  check(ibv_query_port(context_.get(), port_number_, &port_), "cannot query the device's port");
  if (port_.state != IBV_PORT_ACTIVE && port_.state != IBV_PORT_ACTIVE_DEFER) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "port %d of %s is %s; check the cable%s", port_number_, name(),
                ibv_port_state_str(port_.state),
                port_.link_layer == IBV_LINK_LAYER_INFINIBAND ? " and the subnet manager" : "");
  }
  if (!is_iwarp()) {
    ibv_qp_attr initial{};
    initial.qp_state = IBV_QPS_INIT;
    int mask = 0;
    check(rdma_init_qp_attr(location.bound_id.get(), &initial, &mask), "cannot find the partition");
    partition_ = initial.pkey_index;
  }
  probe();
}

// Devices advertise more than they take, so this creates queues to find out. They have one entry,
// which is cheap. Depths are not probed: a backlog makes up for what a device does not give.
void Device::probe() {
  const auto zone = own(ibv_alloc_pd(context_.get()), Resource::zone);
  const auto completions =
      own(ibv_create_cq(context_.get(), 2, nullptr, nullptr, 0), Resource::completion_queue);
  const auto accepted = [this](auto* created, Resource kind) {
    if (created == nullptr && (errno == EINVAL || errno == EOPNOTSUPP)) return false;
    own(created, kind);
    return true;
  };
  const auto takes_pair = [&](std::uint32_t segments) {
    ibv_qp_init_attr wanted{.send_cq = completions.get(),
                            .recv_cq = completions.get(),
                            .cap = {1, 1, segments, segments, limits_.inline_size},
                            .qp_type = IBV_QPT_RC};
    return accepted(ibv_create_qp(zone.get(), &wanted), Resource::queue_pair);
  };
  const auto takes_shared_queue = [&](std::uint32_t segments) {
    ibv_srq_init_attr wanted{.attr = {1, segments, 0}};
    return accepted(ibv_create_srq(zone.get(), &wanted), Resource::shared_queue);
  };
  const auto at_most = [](int claimed, std::uint32_t limit) {
    return std::min<std::uint32_t>(std::max(claimed, 0), limit);
  };

  for (const std::uint32_t inline_size : {wanted_inline_size, 0U}) {
    limits_.inline_size = inline_size;
    limits_.segments = largest_accepted(at_most(attributes_.max_sge, most_segments), takes_pair);
    if (limits_.segments != 0) break;
  }
  if (limits_.segments == 0) {
    throw Error(dat::not_supported(), "%s cannot create a reliable queue pair", name());
  }
  limits_.read_segments = std::max(at_most(attributes_.max_sge_rd, limits_.segments), 1U);
  if (attributes_.max_srq > 0) {
    limits_.shared_segments =
        largest_accepted(at_most(attributes_.max_srq_sge, most_segments), takes_shared_queue);
  }

  // Both queues of a pair must fit one completion queue. A message that finds no receive breaks an
  // iWARP connection, so there every receive must be on the device.
  const std::uint32_t half = max_completions() / 2;
  limits_.send_depth = at_most(attributes_.max_qp_wr, std::min(half, deepest_send_queue));
  limits_.receive_depth = at_most(
      attributes_.max_qp_wr, std::min(half, is_iwarp() ? deepest_endpoint : deepest_receive_queue));
  limits_.shared_depth = at_most(attributes_.max_srq_wr, std::min(half, deepest_receive_queue));
}

std::uint32_t Device::max_length() const noexcept { return std::min(port_.max_msg_sz, 1U << 31); }

bool Device::is_soft_iwarp() const noexcept {
  return is_iwarp() && attributes_.vendor_id == soft_iwarp_vendor;
}

bool Device::is_soft_roce() const noexcept { return attributes_.vendor_id == soft_roce_vendor; }

Capabilities Device::capabilities() const {
  Capabilities can;
  can.provider = "verbs";
  can.device = name_;
  Text vendor{};
  std::snprintf(vendor.data(), vendor.size(), "0x%06x", attributes_.vendor_id);
  can.vendor = vendor.data();
  can.hardware_version = attributes_.hw_ver;
  std::sscanf(attributes_.fw_ver, "%u.%u", &can.firmware_major, &can.firmware_minor);
  can.address = address_;

  can.max_zones = attributes_.max_pd;
  can.max_connections = attributes_.max_qp;
  can.max_regions = can.max_windows = attributes_.max_mr;
  can.max_shared_queues = attributes_.max_srq;
  can.max_queue_depth = static_cast<int>(is_iwarp() ? limits_.receive_depth : deepest_endpoint);
  if (is_iwarp()) can.max_shared_queue_depth = static_cast<int>(limits_.shared_depth);
  can.max_segments = static_cast<int>(limits_.segments);
  can.max_shared_queue_segments = static_cast<int>(limits_.shared_segments);
  // To librdmacm, 255 means "as many as the device can".
  can.max_reads_in = std::min(attributes_.max_qp_rd_atom, RDMA_MAX_RESP_RES - 1);
  can.max_reads_out = std::min(attributes_.max_qp_init_rd_atom, RDMA_MAX_INIT_DEPTH - 1);
  can.max_message_size = max_length();
  can.max_region_size = std::min<std::uint64_t>(can.max_region_size, attributes_.max_mr_size);
  can.mtu = 128U << port_.active_mtu;

  if (is_iwarp()) {
    can.max_connect_data = can.max_accept_data = can.max_reject_data =
        iwarp_room - reject_header_size;
  } else {
    can.max_connect_data = infiniband_request_room;
    can.max_accept_data = infiniband_reply_room - reply_header_size;
    can.max_reject_data = infiniband_reject_room - reject_header_size;
  }

  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  can.atomics = has_atomics();
  can.endpoint_windows = attributes_.max_mw > 0 && (attributes_.device_cap_flags & type_2) != 0;
  can.zero_based = !is_soft_iwarp();  // which ignores the address that it is given
  can.solicited_waits = has_solicited_events();
  can.shared_queues = limits_.shared_segments != 0;
  can.shared_queues_across_zones = !is_soft_roce();
  can.immediate_data = can.unreliable = can.datagrams = can.sends_wait_for_receives = !is_iwarp();
  can.polls_per_turn = 256;

  can.attributes = {
      {"DAT_IB_NODE_GUID", guid_text(be64toh(attributes_.node_guid))},
      {"DAT_IB_GID", gid_text(gid_)},
      {"DAT_IB_PORT_STATUS", ibv_port_state_str(port_.state)},
      {"DAT_IB_PORT_NUMBER", std::to_string(port_number_)},
  };
  // DAT has no attribute for this.
  if (can.shared_queues && limits_.shared_segments < limits_.segments) {
    can.attributes.emplace_back("DAPPLE_MAX_SRQ_IOV", std::to_string(limits_.shared_segments));
  }
  return can;
}

std::optional<std::uint64_t> Device::on_device(Resource kind) const noexcept {
  return objects_on_device(ibv_get_device_index(context_->device),
                           resources[static_cast<std::size_t>(kind)].kernel_name);
}

DeviceUsage Device::usage() const noexcept {
  return {on_device(Resource::zone),
          on_device(Resource::queue_pair),
          on_device(Resource::region),
          on_device(Resource::shared_queue),
          pinned_bytes(),
          pinned_bytes_limit()};
}

Error Device::refusal(int number, Resource kind, std::uint64_t bytes) const noexcept {
  const ResourceRow& row = resources[static_cast<std::size_t>(kind)];
  std::array<char, 64> attempt{};
  if (kind == Resource::region) {
    std::snprintf(attempt.data(), attempt.size(), "register %s", size_text(bytes).data());
  } else {
    std::snprintf(attempt.data(), attempt.size(), "create another %s", row.singular);
  }
  if (number == EFAULT && kind == Resource::region) {
    return {code_for_errno(number, row.subtype),
            "cannot %s: some of it is not mapped, or is read-only and was to be written",
            attempt.data()};
  }

  // The kernel answers EPERM if no memory at all may be locked.
  const auto limit = pinned_bytes_limit();
  const bool ran_out = number == ENOMEM || number == ENOSPC || number == EAGAIN ||
                       number == EBUSY || (number == EPERM && limit == 0U);
  if (!ran_out) return Error::from_errno(number, row.subtype, "cannot %s", attempt.data());

  // Pinning goes by whole pages, and hardware pins its queues too, whose size only it knows.
  constexpr std::uint64_t queue_allowance = 1 << 20;
  const std::uint64_t needed = bytes != 0 ? bytes + 2 * sysconf(_SC_PAGESIZE) : queue_allowance;
  const std::uint64_t pinned = pinned_bytes().value_or(0);
  const std::uint64_t ours = in_use_[static_cast<std::size_t>(kind)];
  Text all{};
  if (const auto count = on_device(kind)) {
    std::snprintf(all.data(), all.size(), ", %" PRIu64 " in all processes", *count);
  }
  std::array<char, 128> counts{};
  std::snprintf(counts.data(), counts.size(), "%ss: %" PRIu64 " in this IA%s, at most %d on %s",
                row.singular, ours, all.data(), attributes_.*row.limit, name());
  if (limit && pinned + needed > *limit) {
    return {dat::no_resources(row.subtype),
            "cannot %s: %s of %s locked memory (RLIMIT_MEMLOCK) in use; raise \"ulimit -l\" (%s)",
            attempt.data(),
            size_text(pinned).data(),
            size_text(*limit).data(),
            counts.data()};
  }
  return {dat::no_resources(row.subtype),
          "cannot %s: the device or the kernel has no room; %s; %s, or see who holds them with "
          "\"rdma resource\"",
          attempt.data(), counts.data(), row.cure};
}

}  // namespace dapl::verbs
