// One port of an RDMA device: what it can do, and why it refused something.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "dapl/provider/transport.hpp"
#include "providers/verbs/handles.hpp"
#include "providers/verbs/location.hpp"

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

/// The most that is asked of the device's own queues. Deeper ones go on in a backlog.
struct QueueLimits {
  std::uint32_t send_depth = 0, receive_depth = 0, shared_depth = 0;
  std::uint32_t segments = 0, read_segments = 0, shared_segments = 0;
  std::uint32_t inline_size = 0;
};

/// An object of the device, counted while this holds it.
template <class T>
class Counted {
 public:
  Counted() noexcept = default;
  Counted(T* object, std::uint64_t& count) : object_(object, Destroy{}), count_(&count) { ++count; }

  T* get() const noexcept { return object_.get(); }
  T* operator->() const noexcept { return get(); }
  /// Keeps the object from being destroyed, on any thread.
  std::shared_ptr<T> share() const noexcept { return object_; }
  void reset() noexcept { *this = {}; }

 private:
  struct Decrement {
    void operator()(std::uint64_t* count) const noexcept { --*count; }
  };

  std::shared_ptr<T> object_;
  std::unique_ptr<std::uint64_t, Decrement> count_;
};

/// Has a context of its own instead of librdmacm's process-wide one, so that each IA has its own
/// asynchronous events and the child of a fork shares no queues with its parent.
class Device {
 public:
  explicit Device(const Location& location);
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

  bool is_iwarp() const noexcept { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  bool is_soft_iwarp() const noexcept;
  bool is_soft_roce() const noexcept;
  /// Whether it raises IBV_EVENT_QP_LAST_WQE_REACHED, as InfiniBand demands.
  bool raises_last_wqe_event() const noexcept { return !is_iwarp() && !is_soft_roce(); }
  /// Whether a completion queue can be armed for solicited messages alone.
  bool has_solicited_events() const noexcept { return !is_soft_iwarp(); }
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
  void probe();
  Error refusal(int number, Resource kind, std::uint64_t bytes) const noexcept;
  std::optional<std::uint64_t> on_device(Resource kind) const noexcept;

  std::shared_ptr<ibv_context> context_;
  std::string name_;
  Address address_;
  ibv_gid gid_;
  std::uint8_t port_number_;
  std::uint16_t partition_ = 0;
  ibv_device_attr attributes_{};
  ibv_port_attr port_{};
  QueueLimits limits_;
  std::array<std::uint64_t, resource_kinds> in_use_{};
};

/// Throws unless `result`, which a verb or a call of librdmacm returned, is 0.
void check(int result, const char* attempt);

}  // namespace dapl::verbs
