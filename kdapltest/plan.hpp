// What a client asks a server to run, whether it came from a command line or from the wire.
#pragma once

#include <chrono>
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
inline constexpr uint32_t max_streams = max_threads / 2;
inline constexpr uint32_t max_stream_pipeline = 4096;
inline constexpr std::chrono::seconds max_duration{86400};

inline constexpr uint32_t atomic_size = sizeof(uint64_t);
inline constexpr uint32_t default_stream_size = 65536;

// The values of these three are those on the wire. The atomics are not in dapltest.
enum class Side : uint32_t { client = 0, server = 1 };
enum class Transfer : uint32_t {
  rdma_read = 0,
  rdma_write = 1,
  send = 2,
  fetch_add = 3,
  compare_swap = 4
};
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
  [[nodiscard]] bool is_atomic() const { return transfer > Transfer::send; }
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

/// One operation, repeated as fast as it goes, on one or more connections at once.
struct Stream {
  /// On each connection, unless there is a duration.
  uint32_t iterations = 1000;
  std::chrono::milliseconds duration{0};
  uint32_t streams = 1;
  /// Adds as many connections again, on which the server initiates the operation.
  bool bidirectional = false;
  /// Operations that have not yet arrived, on each connection; 0 chooses by their size.
  uint32_t pipeline = 0;
  bool poll = false;
  Operation operation{Side::client, Transfer::rdma_write, default_stream_size};

  [[nodiscard]] uint32_t connections() const { return bidirectional ? 2 * streams : streams; }
  [[nodiscard]] Operation operation_on(size_t connection) const;
  /// The pipeline length in effect.
  [[nodiscard]] uint32_t depth() const;
  bool operator==(const Stream&) const = default;
};

/// Asks a server to stream RDMA writes to the server on another host, and to reply with the rate.
struct PairTest {
  /// Empty to measure nothing, which tells whether the server is there.
  std::string target;
  std::chrono::milliseconds duration{1000};

  [[nodiscard]] Stream stream() const { return {.duration = duration}; }
  bool operator==(const PairTest&) const = default;
};

using Plan = std::variant<Transaction, Performance, Quit, Stream, PairTest>;

/// Whether the plan goes beyond dapltest's protocol.
bool is_extension(const Plan& plan);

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
