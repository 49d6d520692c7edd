// One port of an RDMA device: what it can do, and why it refused something.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/handles.hpp"
#include "providers/verbs/location.hpp"
#include "providers/verbs/quirks.hpp"
#include "providers/verbs/settings.hpp"

namespace dapl::verbs {

enum class Resource : std::uint8_t {
  zone,
  region,
  window,
  completion_queue,
  queue_pair,
  shared_queue,
  address_handle,
};
inline constexpr std::size_t resource_kinds = 7;

/// The most segments that go into one work request, whatever the device takes.
inline constexpr std::uint32_t most_segments = 64;

/// Every send queue takes this many segments if the device does, whatever the endpoint asked for.
inline constexpr std::uint32_t least_send_segments = 4;

/// The most that is asked of the device's own queues. Deeper ones go on in a backlog.
struct QueueLimits {
  std::uint32_t send_depth = 0, receive_depth = 0, shared_depth = 0;
  std::uint32_t segments = 0, read_segments = 0, shared_segments = 0;
  std::uint32_t inline_size = 0;
};

/// How a peer addresses a port when no connection manager does that for it.
struct PortAddress {
  std::uint16_t lid;
  ibv_gid gid;
};

using Count = std::atomic<std::uint64_t>;

/// An object of the device, counted while this holds it.
template <class T>
class Counted {
 public:
  Counted() noexcept = default;
  Counted(T* object, Count& count) : object_(object, Destroy{}), count_(&count) { ++count; }

  T* get() const noexcept { return object_.get(); }
  T* operator->() const noexcept { return get(); }
  /// Keeps the object from being destroyed, on any thread.
  std::shared_ptr<T> share() const noexcept { return object_; }
  void reset() noexcept { *this = {}; }

 private:
  struct Decrement {
    void operator()(Count* count) const noexcept { --*count; }
  };

  std::shared_ptr<T> object_;
  std::unique_ptr<Count, Decrement> count_;
};

/// Any worker may call its members.
class Device {
 public:
  /// Takes the context out of `location`. Throws Error.
  explicit Device(Location& location);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  ibv_context& context() const noexcept { return *context_; }
  std::shared_ptr<ibv_context> share_context() const noexcept { return context_; }
  const char* name() const noexcept { return name_.c_str(); }
  const Address& address() const noexcept { return address_; }
  std::uint8_t port() const noexcept { return port_number_; }
  std::uint16_t partition() const noexcept { return partition_; }
  const QueueLimits& limits() const noexcept { return limits_; }
  std::uint32_t max_completions() const noexcept { return attributes_.max_cqe; }
  /// Of one work request.
  std::uint32_t max_length() const noexcept;

  /// To librdmacm, 255 means "as many as the device can".
  std::uint8_t max_reads_in() const noexcept {
    return std::min(attributes_.max_qp_rd_atom, RDMA_MAX_RESP_RES - 1);
  }
  const Settings& settings() const noexcept { return settings_; }
  const Quirks& quirks() const noexcept { return driver_.quirks; }

  /// The largest that a path may have.
  ibv_mtu mtu() const noexcept { return mtu_; }
  /// What an scm peer uses that is too old to tell its MTU.
  ibv_mtu mtu_of_old_peers() const noexcept { return mtu_of_old_peers_; }
  /// Throws Error.
  PortAddress query_port_address() const;
  /// Nothing listens on the loopback interface, so "this host" means the IA's own address.
  const Address& destination_for(const Address& peer) const noexcept {
    return peer.is_loopback() || peer.is_wildcard() ? address_ : peer;
  }

  bool is_device_of(const rdma_cm_id& id) const noexcept {
    return id.verbs != nullptr && name_ == ibv_get_device_name(id.verbs->device);
  }
  /// Queue pairs start on this port from now on.
  void move_to_port(std::uint8_t port, std::uint16_t partition) noexcept {
    port_number_ = port;
    partition_ = partition;
  }

  bool is_iwarp() const noexcept { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  bool read_sinks_need_remote_write() const noexcept {
    return is_iwarp() && !quirks().reads_into_local_memory;
  }
  bool has_atomics() const noexcept { return attributes_.atomic_cap != IBV_ATOMIC_NONE; }

  Capabilities capabilities() const;
  DeviceUsage usage() const noexcept;

  /// Takes what a verb that creates something returned. If that is null, throws an Error which
  /// explains errno. `bytes` is the memory that it would have pinned, if that is known.
  template <class T>
  Counted<T> own(T* created, Resource kind, std::uint64_t bytes = 0) {
    if (created == nullptr) throw refusal(errno, kind, bytes);
    return {created, in_use_[static_cast<std::size_t>(kind)]};
  }

 private:
  void apply_settings(const Location& location);
  std::uint16_t find_partition();
  void require_reachable_gid();
  void probe();
  Error refusal(int number, Resource kind, std::uint64_t bytes) const noexcept;
  std::optional<std::uint64_t> on_device(Resource kind) const noexcept;

  std::shared_ptr<ibv_context> context_;
  std::string name_;
  Address address_;
  ibv_gid gid_{};
  std::atomic<std::uint8_t> port_number_;
  std::atomic<std::uint16_t> partition_ = 0;
  ibv_device_attr attributes_{};
  ibv_port_attr port_{};
  QuirksRow driver_{};
  Settings settings_;
  ibv_mtu mtu_{}, mtu_of_old_peers_{};
  QueueLimits limits_;
  bool has_unreliable_ = false, has_datagrams_ = false, has_windows_ = false;
  std::array<Count, resource_kinds> in_use_{};
};

}  // namespace dapl::verbs
