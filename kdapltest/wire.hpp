// Version 6 of dapltest's protocol, as bytes. Pure: nothing here sends or receives.
//
// A client sends a hello and a command, and the server answers once its listeners are up. Each
// message is in its sender's byte order.
//
// A test that dapltest lacks is an extension. It goes in the padding of a command for a tiny
// performance test, and a server that takes it says so in the padding of its reply. Any other
// server sees only the tiny test, which the client then runs so as to leave that server sound.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "kdapltest/plan.hpp"

namespace kdapltest::wire {

inline constexpr size_t message_size = 8192;
inline constexpr size_t key_size = 12;
inline constexpr size_t key_table_size = max_operations * key_size;
inline constexpr size_t barrier_size = 64;
inline constexpr size_t batch_end_size = 12;
/// The private data of a transaction test's connections.
inline constexpr std::string_view transaction_private_data = "DAPL and RDMA rule! Test 4321.";

/// What a server that knows no extensions takes one for.
inline constexpr Performance placeholder{1, 1, false, {Side::client, Transfer::rdma_read, 8}};

using Message = std::array<std::byte, message_size>;

struct Request {
  Plan plan;
  std::string server;
  std::string adapter;
  Qos qos = Qos::best_effort;
  uint32_t debug = 0;
  uint32_t qualifier = 0;
  std::endian byte_order = std::endian::native;

  bool operator==(const Request&) const = default;
};

struct Reply {
  /// The first of a run of qualifiers, one for each endpoint of the test.
  uint32_t first_qualifier = 0;
  /// Why the test will not run; empty if it will. This is our addition: dapltest, which knows no
  /// refusal, sees another protocol version and stops.
  std::string refusal;
  std::endian byte_order = std::endian::native;
  /// Whether the server has understood an extension.
  bool extended = false;
  /// The result of a PairTest.
  uint64_t bytes_per_second = 0;

  bool operator==(const Reply&) const = default;
};

/// The remote key and address of an RDMA operation's target buffer.
struct Key {
  uint32_t context = 0;
  uint64_t address = 0;

  bool operator==(const Key&) const = default;
};

/// Follows each batch of a stream.
struct BatchEnd {
  /// Since the start of the stream.
  uint64_t operations = 0;
  bool last = false;
};

Message encode_hello(const Request& request);
Message encode_command(const Request& request);
Message encode_reply(const Reply& reply);
void encode_key(const Key& key, std::endian order, std::span<std::byte> record);
void encode_batch_end(const BatchEnd& end, std::span<std::byte> record);

// These throw BadInput. A decoded request's plan has passed `check`.
void check_hello(std::span<const std::byte> hello);
Request decode_request(std::span<const std::byte> hello, std::span<const std::byte> command);
Reply decode_reply(std::span<const std::byte> message);
Key decode_key(std::span<const std::byte> record, std::endian order);
BatchEnd decode_batch_end(std::span<const std::byte> record);

}  // namespace kdapltest::wire
