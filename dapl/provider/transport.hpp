// The interface that a provider implements. doc/porting.md is its guide.
//
// Every call in either direction is made under the lock of the transport's worker, so a provider
// needs no lock and no thread, and must not block. Calls that are not noexcept may throw Error or
// std::bad_alloc, and must then have changed nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dapl/provider/connection.hpp"
#include "dapl/provider/error.hpp"

namespace dapl {

/// Each limit must be reachable together with the others; the core refuses anything beyond it.
struct Capabilities {
  std::string provider;  // such as "tcp"
  std::string device;
  std::string vendor = "Dapple";
  std::uint32_t hardware_version = 0;
  std::uint32_t firmware_major = 0, firmware_minor = 0;
  Address address;  // with port 0

  // Ceilings on the number of objects.
  int max_zones = 1 << 20, max_connections = 1 << 20, max_regions = 1 << 20;
  int max_windows = 1 << 20, max_shared_queues = 1 << 20;

  int max_queue_depth = 1 << 16;
  int max_segments = max_rdma_segments;  // of a send or receive
  int max_shared_queue_depth = 1 << 20;
  int max_shared_queue_segments = max_rdma_segments;
  int max_reads_in = 128, max_reads_out = 128;
  std::uint32_t max_message_size = 1U << 31, max_rdma_size = 1U << 31;
  std::uint64_t max_region_size = std::uint64_t{1} << 47;
  /// The first is the one advertised; the other two are at least as large.
  int max_connect_data = 64, max_accept_data = 64, max_reject_data = 64;
  /// The largest datagram. Consumers also take it as a good size for messages.
  std::uint32_t mtu = 4096;

  bool atomics = false;
  bool immediate_data = false;
  bool endpoint_windows = false;  // and so sends with invalidate
  bool zero_based = false;
  bool all_memory = false;
  bool shared_queues = false;
  /// Whether an endpoint may be in another zone than its shared queue.
  bool shared_queues_across_zones = true;
  bool unreliable = false;
  bool datagrams = false;
  bool sends_wait_for_receives = true;
  /// A provider that cannot tell which messages are solicited reports every Arrival as such.
  bool solicited_waits = true;

  /// While a caller spins, the core turns the reactor once in so many calls of poll().
  std::uint32_t polls_per_turn = 1;

  /// Further named attributes for dat_ia_query.
  std::vector<std::pair<std::string, std::string>> attributes;

  /// An iWARP card places the response to a read as it does a peer's write, so the LMR that a read
  /// fills needs the remote write right. The core refuses a read into any other.
  bool read_sinks_need_remote_write = false;
  /// A device tells the peer the length of the one work request that carries immediate data, so
  /// such a write cannot be split. If this is not 0, the core refuses one that is longer than
  /// max_message_size, or has more segments than both this and the endpoint's max_request_iov.
  int immediate_write_segments = 0;
};

/// What all processes together use, as far as the kernel tells.
struct DeviceUsage {
  std::optional<std::uint64_t> zones, connections, regions, shared_queues;
  /// Of this process.
  std::optional<std::uint64_t> locked_bytes, locked_bytes_limit;
};

/// The IA, or one worker of it, as its transport sees it.
class TransportHost {
 public:
  virtual const std::string& name() const noexcept = 0;
  virtual Reactor& reactor() noexcept = 0;

  /// Whether output may be held back to join more. If so, poll() will be called within about 2 ms
  /// whatever the consumer does.
  virtual bool may_defer() noexcept = 0;

  /// While the transport is armed: has whoever sleeps on the reactor call poll().
  virtual void request_poll() noexcept {}

  /// The device is gone for good. The core breaks every connection, of the other workers too.
  virtual void device_failed(std::string_view cause) noexcept = 0;
  /// May be called under the lock of any worker of the IA.
  virtual void shared_queue_failed(const SharedQueue& queue) noexcept = 0;

 protected:
  ~TransportHost() = default;
};

/// One open IA. It outlives everything that it creates.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Asked once, straight after the transport is made.
  virtual Capabilities capabilities() const = 0;
  virtual DeviceUsage usage() const { return {}; }

  virtual std::unique_ptr<Zone> create_zone() { return std::make_unique<Zone>(); }
  virtual std::unique_ptr<Region> create_region(const RegionSpec& spec) = 0;

  /// A new remote key for part of `parent`, which outlives it; its local key is not used. With
  /// `only_for`, it serves that connection alone, may outlive it, and the peer can invalidate it.
  virtual std::unique_ptr<Region> create_window(Region& /*parent*/, const RegionSpec& spec,
                                                Connection* /*only_for*/) {
    return create_region(spec);
  }

  /// Null if connections take their receives with claim_receive().
  virtual std::unique_ptr<SharedQueue> create_shared_queue(Zone& /*zone*/, std::uint32_t /*depth*/,
                                                           std::uint32_t /*segments*/) {
    return nullptr;
  }

  /// Listens on the IA's address, on a free unprivileged qualifier if none is given. One that
  /// cannot be had is an Error with the bare code DAT_CONN_QUAL_IN_USE.
  virtual std::unique_ptr<Listener> listen(ListenerHost& host,
                                           std::optional<Qualifier> qualifier) = 0;
  virtual std::unique_ptr<Connection> create_connection(ConnectionHost& host,
                                                        const ConnectionSpec& spec) = 0;
  /// For connections that are scarce or slow to make: one made with its endpoint, in place of the
  /// first create_connection(). Until its connect or accept, it is told nothing, reports nothing
  /// and leaves the host's receives alone. It may be destroyed unused.
  virtual std::unique_ptr<Connection> reserve_connection(ConnectionHost& /*host*/,
                                                         const ConnectionSpec& /*spec*/) {
    return nullptr;
  }

  /// Another transport for the same IA, with a lock and a reactor of its own, so that threads can
  /// work side by side; null if the provider has none to offer. It shares this one's zones and
  /// keys, accepts this one's requests, and is asked only for connections and for the calls below.
  /// Zones and regions are made and destroyed while the locks of all workers are held.
  virtual std::unique_ptr<Transport> create_worker(TransportHost& /*host*/) { return nullptr; }

  /// Does a bounded amount of whatever the reactor's handlers do not, deferred output included.
  /// True if it got anywhere; false promises that nothing is left to do. Callers spin on this, so
  /// its cost must not grow with the number of idle connections.
  virtual bool poll() noexcept { return false; }

  /// While armed, a thread sleeps on the reactor, so anything new for poll() to do must make a
  /// watched descriptor ready. Other calls still come, poll() too: re-arm whatever one uses up.
  /// After arming, and after each turn of the reactor, the core polls until it gets false.
  virtual void set_armed(bool /*armed*/) noexcept {}

  /// The one call that may block: the IA is closing or the process exiting, so wait until
  /// completed sends no longer depend on this process. Connections may still exist. The deadline
  /// is for peers that take nothing: one that is still taking data is waited for beyond it.
  virtual void linger(Deadline /*deadline*/) noexcept {}
};

}  // namespace dapl
