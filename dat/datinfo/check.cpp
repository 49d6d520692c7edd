#include "dat/datinfo/check.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "dat/base/diagnostics.hpp"
#include "dat/datinfo/loopback.hpp"
#include "dat/datinfo/session.hpp"
#include "dat/registry/built_in.hpp"
#include "dat/registry/host.hpp"
#include "dat/registry/interfaces.hpp"

namespace datinfo {

namespace {

std::string count_of(std::size_t count, const char* one, const char* many) {
  return std::to_string(count) + ' ' + (count == 1 ? one : many);
}

constexpr const char* save_as_utf8 = "save the file as UTF-8";

Finding finding_for(const dat::SkippedLine& line, const std::string& place) {
  if (line.is_prose()) {
    return {Verdict::note, place, "skipped: it is not an entry", "start a comment with #"};
  }
  constexpr const char* follow_the_example =
      R"(write it like: site u2.0 nonthreadsafe default libdapl-tcp.so.2 dapl.2.0 "eth0 0" "")";
  return {Verdict::fault, place, "skipped: " + line.cause,
          line.kind == dat::SkippedLine::Kind::misencoded ? save_as_utf8 : follow_the_example};
}

void check_config(const dat::ConfigFile& config, std::vector<Finding>& findings) {
  if (!config.refusal.empty()) {
    constexpr const char* name_another =
        "point DAT_OVERRIDE at a readable dat.conf, or at /dev/null for none";
    findings.push_back({Verdict::fault, "dat.conf", config.refusal,
                        config.misencoded ? save_as_utf8 : name_another});
    return;
  }
  findings.push_back({Verdict::ok, "dat.conf",
                      count_of(config.entries.size(), "entry", "entries") + " in " + config.path});
  for (const dat::SkippedLine& line : config.skipped) {
    findings.push_back(finding_for(line, config.place(line.line)));
  }
}

bool may_lock_any_amount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

Finding check_locked_memory(bool matters) {
  const std::string subject = "locked memory";
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount()) {
    return {Verdict::ok, subject, "no limit"};
  }
  const std::string amount = "limited to " + std::to_string(limit.rlim_cur >> 10) + " KiB";
  if (!matters) return {Verdict::ok, subject, amount + ", which matters only on RDMA devices"};
  // Less than this does not hold the buffers of a small MPI job.
  constexpr rlim_t workable = rlim_t{64} << 20;
  return {limit.rlim_cur < workable ? Verdict::fault : Verdict::note, subject,
          amount + ", and an RDMA device locks all registered memory",
          "run \"ulimit -l unlimited\"; to allow that, put \"* - memlock unlimited\" in "
          "/etc/security/limits.conf, or LimitMEMLOCK=infinity in a service's unit"};
}

std::string fix_for(const Adapter& adapter) {
  const std::string entry = adapter.entry.line == 0 ? "" : ", or correct " + adapter.source;
  if (!adapter.exists())
    return "use a name that datinfo lists, or give this one a valid line in dat.conf";
  if (adapter.state == State::unused) {
    return adapter.entry.line == 0 ? "" : "correct or remove " + adapter.source;
  }
  if (adapter.entry.line != 0 && adapter.entry.target().empty() && !adapter.is_software() &&
      DAT_GET_SUBTYPE(adapter.code) != DAT_NAME_NOT_REGISTERED) {
    return "give " + adapter.source + R"( instance data such as "mlx5_0 1" or "ib0 0")";
  }
  if (adapter.state == State::down) {
    return "bring the link up (\"ip link set INTERFACE up\"), and check its cable and, on "
           "InfiniBand, the subnet manager";
  }
  if (adapter.cause.starts_with("DAPL_")) return "correct or unset that variable";
  if (DAT_GET_SUBTYPE(adapter.code) == DAT_NAME_NOT_REGISTERED) {
    return "install the provider's library" + entry;
  }
  if (DAT_GET_TYPE(adapter.code) == DAT_INSUFFICIENT_RESOURCES) {
    return "raise that limit, or free what it counts";
  }
  if (adapter.state == State::absent || DAT_GET_TYPE(adapter.code) == DAT_PROVIDER_NOT_FOUND) {
    return "load the device's driver (\"rdma link\" lists the devices)" + entry;
  }
  return "see that the device or interface exists and has an address (\"ip address\")" + entry;
}

/// An interface that was given an address is meant to work, unless it was taken down on purpose
/// and another leads to other hosts.
bool is_in_service(const dat::Interface& interface) {
  if (interface.is_usable()) return true;
  const bool configured =
      !interface.addresses.empty() &&
      dat::rank_of(interface.addresses.front().any) < dat::AddressRank::link_local_ipv6;
  return configured && !dat::is_for_guests(interface.name) &&
         (interface.up || !dat::external_interface());
}

/// Hosts have spare interfaces and ports, and dat.conf has spare lines, so not all that is idle
/// is a fault. A device's bare name stands for a port that is up, if it has one.
bool is_expected_to_work(const Adapter& adapter) {
  if (adapter.state == State::unused) return false;
  if (adapter.entry.line != 0) return true;
  const std::string& name = adapter.entry.name;
  if (name.starts_with(dat::tcp_prefix)) {
    return std::ranges::any_of(dat::network_interfaces(), [&](const dat::Interface& interface) {
      return interface.name == adapter.entry.target() && is_in_service(interface);
    });
  }
  const bool lettered_port = adapter.provider == "verbs" && adapter.entry.target() != name;
  return !lettered_port || adapter.state == State::ready;
}

/// `chosen` is whether the user named the adapter, or programs are offered it.
Finding check_adapter(const Adapter& adapter, bool must_work, bool chosen) {
  std::string subject = adapter.name;
  if (adapter.entry.line != 0) subject += " (" + adapter.source + ')';
  const Verdict bad = must_work ? Verdict::fault : Verdict::note;
  if (adapter.state != State::ready) return {bad, subject, adapter.cause, fix_for(adapter)};
  if (adapter.limits.empty()) {
    return {Verdict::note, subject, "opens; datinfo cannot drive another maker's DAT 1.2 provider"};
  }
  if (adapter.address_rank == dat::AddressRank::link_local_ipv4 ||
      adapter.address_rank == dat::AddressRank::link_local_ipv6) {
    return {chosen ? bad : Verdict::note, subject,
            adapter.address +
                " is link-local, as when DHCP has failed, and reaches no host beyond its own link",
            "give the interface an address of the cluster's network (\"ip address add\")"};
  }
  try {
    transfer_through_loopback(adapter.entry);
    return {Verdict::ok, subject, "data sent to " + adapter.address + " came back intact"};
  } catch (const std::runtime_error& failure) {
    return {bad, subject, std::string("loopback transfer failed: ") + failure.what(),
            "see that lo is up and that no firewall blocks " + adapter.address +
                "; DAT_DBG_TYPE=all shows each step"};
  }
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr std::array names{"ok", "note", "fault"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::vector<Finding> check(const dat::ConfigFile& config, const Offer& offer,
                           const std::vector<Adapter>& adapters, bool named) {
  std::vector<Finding> findings;
  if (!named) check_config(config, findings);
  if (!offer.forced_failure.empty()) {
    findings.push_back({Verdict::fault, "DAT_ADAPTER", offer.forced_failure,
                        "unset it, or set it to an adapter that datinfo calls ready"});
  } else if (!offer.forced.empty()) {
    findings.push_back(
        {Verdict::ok, "DAT_ADAPTER", "every program opens " + dat::escaped(offer.forced)});
  }

  const bool uses_device = std::ranges::any_of(adapters, [](const Adapter& adapter) {
    return adapter.state == State::ready && !adapter.is_software();
  });
  findings.push_back(check_locked_memory(uses_device || (!named && !dat::rdma_devices().empty())));

  const bool all_unused = std::ranges::all_of(
      adapters, [](const Adapter& adapter) { return adapter.state == State::unused; });
  std::size_t absent = 0;
  for (const Adapter& adapter : adapters) {
    if (named) {
      findings.push_back(
          check_adapter(adapter, all_unused || adapter.state != State::unused, true));
    } else if (adapter.state == State::absent) {
      ++absent;
    } else {
      const bool listed = std::ranges::count(offer.listed, adapter.entry.name) != 0;
      findings.push_back(check_adapter(adapter, is_expected_to_work(adapter), listed));
    }
  }
  for (const std::string& variable : variables_without_effect(adapters)) {
    findings.push_back({Verdict::note, variable,
                        named ? "has no effect on this adapter" : "has no effect on any adapter"});
  }
  if (absent != 0) {
    findings.push_back(
        {Verdict::note, "dat.conf",
         count_of(absent, "entry is", "entries are") + " for RDMA hardware that this host lacks"});
  }
  return findings;
}

}  // namespace datinfo
