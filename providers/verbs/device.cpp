#include "providers/verbs/device.hpp"

#include <arpa/inet.h>
#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <iterator>

#include "providers/verbs/usage.hpp"

namespace dapl::verbs {
namespace {

// One short of a power of two, because some devices add an entry and then round up.
constexpr std::uint32_t deepest_send_queue = 2047;
constexpr std::uint32_t deepest_receive_queue = 16383;
constexpr std::uint32_t deepest_endpoint = 1 << 16;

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

std::uint32_t bytes_of(ibv_mtu mtu) { return 128U << mtu; }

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

Device::Device(Location& location)
    : context_(std::move(location.context)),
      name_(ibv_get_device_name(context_->device)),
      address_(location.address),
      port_number_(location.port) {
  check(ibv_query_device(context_.get(), &attributes_), "cannot query the device");
  check(ibv_query_port(context_.get(), port_number_, &port_), "cannot query the device's port");
  if (port_.state != IBV_PORT_ACTIVE && port_.state != IBV_PORT_ACTIVE_DEFER) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "port %d of %s is %s; check the cable%s", port(), name(),
                ibv_port_state_str(port_.state),
                port_.link_layer == IBV_LINK_LAYER_INFINIBAND ? " and the subnet manager" : "");
  }
  driver_ = quirks_of(attributes_.vendor_id, attributes_.vendor_part_id);
  apply_settings(location);
  probe();
}

// Here and in probe(), a setting that the device limits is lowered to the value in force.
void Device::apply_settings(const Location& location) {
  Fabric fabric = port_.link_layer == IBV_LINK_LAYER_ETHERNET ? Fabric::roce : Fabric::infiniband;
  if (is_iwarp()) fabric = Fabric::iwarp;
  settings_ = Settings::from_environment(location.setup(), fabric);

  mtu_ = port_.active_mtu;
  while (settings_.mtu != 0 && bytes_of(mtu_) > settings_.mtu) {
    mtu_ = static_cast<ibv_mtu>(mtu_ - 1);
  }
  // Such a peer takes the same variable on trust, and 2048 without it.
  mtu_of_old_peers_ = settings_.mtu != 0 ? mtu_ : IBV_MTU_2048;
  settings_.mtu = bytes_of(mtu_);

  if (location.setup() == Setup::scm) {
    gid_ = query_port_address().gid;
    partition_ = find_partition();
    if (fabric == Fabric::roce) require_reachable_gid();
  } else {
    gid_ = location.bound_id->route.addr.addr.ibaddr.sgid;
    if (!is_iwarp()) partition_ = partition_of(*location.bound_id);
  }
}

std::uint16_t Device::find_partition() {
  for (std::uint16_t index = 0; index < port_.pkey_tbl_len; ++index) {
    __be16 key = 0;
    check(ibv_query_pkey(context_.get(), port_number_, index, &key), "cannot read a P_Key");
    if (settings_.partition_key != 0 && settings_.partition_key != be16toh(key)) continue;
    settings_.partition_key = be16toh(key);
    return index;
  }
  // OpenFabrics falls back on the first partition, which puts traffic where the site forbade it.
  throw Error(dat::error(DAT_INVALID_PARAMETER),
              "DAPL_IB_PKEY is %#x, which port %d of %s does not have; see "
              "/sys/class/infiniband/%s/ports/%d/pkeys, and mind the membership bit 0x8000",
              settings_.partition_key, port(), name(), name(), port());
}

// RoCE v2 finds a peer through IP, but a port keeps its first GID when the interface has lost that
// address. The interface may be in another network namespace, so only the kernel can tell.
void Device::require_reachable_gid() {
  ibv_gid_entry first{};
  check(ibv_query_gid_ex(context_.get(), port(), 0, &first, 0), "cannot read the port's GID");
  if (first.gid_type != IBV_GID_TYPE_ROCE_V2) return;

  const auto zone = own(ibv_alloc_pd(context_.get()), Resource::zone);
  ibv_ah_attr itself{
      .grh = {.dgid = first.gid, .hop_limit = 1}, .is_global = 1, .port_num = port()};
  if (ibv_ah* route = ibv_create_ah(zone.get(), &itself)) {
    own(route, Resource::address_handle);
  } else if (errno == ENETUNREACH || errno == EHOSTUNREACH || errno == ETIMEDOUT) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "the interface of port %d of %s lacks the link-local address %s, which the scm "
                "set-up needs; see \"rdma link\" and \"ip address\"",
                port(), name(), gid_text(first.gid).c_str());
  }
}

PortAddress Device::query_port_address() const {
  ibv_port_attr port{};
  check(ibv_query_port(context_.get(), port_number_, &port), "cannot query the device's port");
  PortAddress address{port.lid};
  check(ibv_query_gid(context_.get(), port_number_, 0, &address.gid), "cannot read the port's GID");
  return address;
}

// Devices advertise more than they take, so this creates queues to find out. They have one entry,
// which is cheap. Depths are not probed: a backlog makes up for what a device does not give.
void Device::probe() {
  const auto zone = own(ibv_alloc_pd(context_.get()), Resource::zone);
  const auto completions =
      own(ibv_create_cq(context_.get(), 2, nullptr, nullptr, 0), Resource::completion_queue);
  // Some drivers refuse without setting errno.
  const auto takes = [this](auto create, Resource kind) {
    errno = 0;
    auto* created = create();
    const bool refused = errno == 0 || errno == EINVAL || errno == EOPNOTSUPP || errno == ENOSYS;
    if (created == nullptr && refused) return false;
    own(created, kind);
    return true;
  };
  const auto takes_pair = [&](ibv_qp_type type, std::uint32_t segments, std::uint32_t inline_size) {
    ibv_qp_init_attr wanted{.send_cq = completions.get(),
                            .recv_cq = completions.get(),
                            .cap = {1, 1, segments, segments, inline_size},
                            .qp_type = type};
    return takes([&] { return ibv_create_qp(zone.get(), &wanted); }, Resource::queue_pair);
  };
  const auto takes_shared_queue = [&](std::uint32_t segments) {
    ibv_srq_init_attr wanted{.attr = {1, segments, 0}};
    return takes([&] { return ibv_create_srq(zone.get(), &wanted); }, Resource::shared_queue);
  };
  const auto at_most = [](int claimed, std::uint32_t limit) {
    return std::min<std::uint32_t>(std::max(claimed, 0), limit);
  };

  limits_.segments = at_most(attributes_.max_sge, most_segments);
  if (!takes_pair(IBV_QPT_RC, limits_.segments, settings_.inline_size)) {
    limits_.segments = largest_accepted(limits_.segments, [&](std::uint32_t segments) {
      return takes_pair(IBV_QPT_RC, segments, 0);
    });
    settings_.inline_size = largest_accepted(settings_.inline_size, [&](std::uint32_t size) {
      return takes_pair(IBV_QPT_RC, limits_.segments, size);
    });
  }
  if (limits_.segments == 0) {
    throw Error(dat::not_supported(), "%s cannot create a reliable queue pair", name());
  }
  limits_.inline_size = settings_.inline_size;

  has_unreliable_ = !is_iwarp() && takes_pair(IBV_QPT_UC, 1, 0);
  has_datagrams_ = !is_iwarp() && takes_pair(IBV_QPT_UD, 1, 0);
  // A driver may advertise windows that only the kernel's own consumers can have.
  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  has_windows_ = attributes_.max_mw > 0 && (attributes_.device_cap_flags & type_2) != 0 &&
                 takes([&] { return ibv_alloc_mw(zone.get(), IBV_MW_TYPE_2); }, Resource::window);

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
  settings_.max_queue_depth =
      std::min(settings_.max_queue_depth, is_iwarp() ? limits_.receive_depth : deepest_endpoint);
}

std::uint32_t Device::max_length() const noexcept { return std::min(port_.max_msg_sz, 1U << 31); }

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
  can.max_queue_depth = static_cast<int>(settings_.max_queue_depth);
  if (is_iwarp()) can.max_shared_queue_depth = static_cast<int>(limits_.shared_depth);
  can.max_segments = static_cast<int>(limits_.segments);
  can.max_shared_queue_segments = static_cast<int>(limits_.shared_segments);
  can.max_reads_in = max_reads_in();
  can.max_reads_out = std::min(attributes_.max_qp_init_rd_atom, RDMA_MAX_INIT_DEPTH - 1);
  can.max_message_size = max_length();
  can.max_region_size = std::min<std::uint64_t>(can.max_region_size, attributes_.max_mr_size);
  can.mtu = bytes_of(mtu_);

  can.atomics = has_atomics();
  can.endpoint_windows = has_windows_;
  can.zero_based = !quirks().lacks_zero_based_regions;
  can.solicited_waits = !quirks().lacks_solicited_events;
  can.shared_queues = limits_.shared_segments != 0;
  can.shared_queues_across_zones = !quirks().checks_srq_against_queue_pair;
  can.unreliable = has_unreliable_;
  can.datagrams = has_datagrams_;
  can.immediate_data = can.sends_wait_for_receives = !is_iwarp();
  can.immediate_write_segments = static_cast<int>(std::min(least_send_segments, limits_.segments));
  can.read_sinks_need_remote_write = read_sinks_need_remote_write();
  can.polls_per_turn = 256;

  can.attributes = {
      {"DAT_IB_NODE_GUID", guid_text(be64toh(attributes_.node_guid))},
      {"DAT_IB_GID", gid_text(gid_)},
      {"DAT_IB_PORT_STATUS", ibv_port_state_str(port_.state)},
      {"DAT_IB_PORT_NUMBER", std::to_string(port())},
      {"DAPPLE_DRIVER", driver_.driver},
      {"DAPPLE_SETUP", settings_.setup == Setup::scm ? "scm" : "rdma_cm"},
  };
  if (settings_.setup == Setup::scm) {
    can.attributes.emplace_back(scm_interface_variable, address_.text());
  }
  std::ranges::move(settings_.in_force(), std::back_inserter(can.attributes));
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
