// Counts of what an endpoint, and an IA, has done.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dapl/ia/inventory.hpp"
#include "dapl/provider/connection.hpp"

namespace dapl {

struct Volume {
  std::uint64_t operations = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t length) noexcept {
    ++operations;
    bytes += length;
  }
  Volume& operator+=(const Volume& other) noexcept {
    operations += other.operations;
    bytes += other.bytes;
    return *this;
  }
};

template <class Index, Index last>
class Volumes {
 public:
  Volume& operator[](Index at) noexcept { return volumes_[static_cast<std::size_t>(at)]; }
  const Volume& operator[](Index at) const noexcept {
    return volumes_[static_cast<std::size_t>(at)];
  }
  Volumes& operator+=(const Volumes& other) noexcept {
    for (std::size_t at = 0; at < volumes_.size(); ++at) volumes_[at] += other.volumes_[at];
    return *this;
  }
  Volume total() const noexcept {
    Volume sum;
    for (const Volume& volume : volumes_) sum += volume;
    return sum;
  }

 private:
  std::array<Volume, static_cast<std::size_t>(last) + 1> volumes_{};
};

using OperationVolumes = Volumes<Operation, Operation::receive>;

/// Counted on completion, which keeps the cost off the posting path.
struct Completed {
  OperationVolumes succeeded;
  OperationVolumes failed;
  Volumes<Arrival::Kind, Arrival::Kind::write_immediate> arrived;

  Completed& operator+=(const Completed& other) noexcept {
    succeeded += other.succeeded;
    failed += other.failed;
    arrived += other.arrived;
    return *this;
  }
};

struct Tally {
  Completed by_freed_endpoints;
  Gauge connections;
  Gauge service_points;
  Gauge registered_bytes;
  Count connects = 0, accepts = 0, rejects = 0;
  Count established_actively = 0, established_passively = 0;
  Count refusals = 0, peer_rejections = 0, time_outs = 0, failures = 0;
  Count requests_dropped = 0, any_qualifier_listens = 0;
  Count async_events = 0, device_errors = 0;
};

}  // namespace dapl
