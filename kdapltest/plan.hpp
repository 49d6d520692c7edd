// What a client asks a server to run, whether it came from a command line or from the wire.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace kdapltest {

/// A command line, script or message that makes no sense, or asks for too much.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The limits of one test. The first is the protocol's, and each endpoint needs a port; the rest
// keep sizes from overflowing.
inline constexpr uint32_t max_operations = 100;
inline constexpr uint32_t max_threads = 256;
inline constexpr uint32_t max_endpoints = 2048;
inline constexpr uint32_t max_segments = 256;
inline constexpr uint32_t max_operation_bytes = 1U << 30;

// The values of these three are those on the wire.
enum class Side : uint32_t { client = 0, server = 1 };
enum class Transfer : uint32_t { rdma_read = 0, rdma_write = 1, send = 2 };
enum class Qos : uint32_t {
  best_effort = 0,
  high_throughput = 1,
  low_latency = 2,
  economy = 4,
  premium = 8
};

const char* name_of(Side side);
const char* name_of(Transfer transfer);

/// "512 B", "64 KiB": the largest unit that keeps the number exact.
std::string size_text(uint64_t bytes);

struct Operation {
  Side initiator = Side::client;
  Transfer transfer = Transfer::send;
  uint32_t segment_size = 4096;
  uint32_t segments = 1;
  /// The sender goes on without waiting for this send to complete.
  bool reap_late = false;

  [[nodiscard]] uint64_t bytes() const { return uint64_t{segment_size} * segments; }
  /// The side whose memory the data leaves.
  [[nodiscard]] Side source() const;
  bool operator==(const Operation&) const = default;
};

/// "client RW 4096 2", as on a command line.
std::string describe(const Operation& operation);

struct Transaction {
  uint32_t iterations = 1000;
  uint32_t threads = 1;
  uint32_t endpoints_per_thread = 1;
  bool reserved_service_points = false;
  bool validate = false;
  bool poll = false;
  /// The user's own: `steps` gives what really runs.
  std::vector<Operation> operations;

  /// The operations, then the three sends that make each side wait while the other validates.
  [[nodiscard]] std::vector<Operation> steps() const;
  bool operator==(const Transaction&) const = default;
};

struct Performance {
  uint32_t iterations = 1000;
  /// Operations in flight; 0 leaves the choice to the client.
  uint32_t pipeline = 0;
  bool poll = false;
  Operation operation;

  bool operator==(const Performance&) const = default;
};

struct Quit {
  bool operator==(const Quit&) const = default;
};

using Plan = std::variant<Transaction, Performance, Quit>;

/// Throws BadInput unless the plan can run, and is within the limits above.
void check(const Plan& plan);

/// What either side needs to run a checked plan.
struct Demand {
  uint64_t threads = 0;
  uint64_t endpoints = 0;
  uint64_t bytes = 0;
};
Demand demand_of(const Plan& plan);

}  // namespace kdapltest
