// The packets that set a connection up:
//
//   connector                      acceptor
//   request                  ->
//                            <-    reject; or
//                            <-    offer, with the file of its ReadySet
//                            <-    accept, with the connection's file
//   ready, with the file     ->
//   of its ReadySet
//
// After these, any packet is a doorbell.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "dapl/provider/connection.hpp"

namespace dapl::shm {

/// How long the listening side waits for each of the connector's packets.
inline constexpr std::chrono::seconds max_silence{10};

/// Covers the handshake and the shared memory. The two ends must have the same.
inline constexpr std::uint16_t protocol_version = 2;
inline constexpr std::size_t max_private_data = 512;

struct Handshake {
  enum class Step : std::uint8_t { request = 1, accept, reject, ready, offer };

  Step step;
  std::uint32_t reads_in = 0, reads_out = 0;
  Bytes private_data;
  /// Only in a request: the address of the requester's IA, unless that is the shm provider's own.
  std::optional<Address> address;
};

enum class HandshakeFault : std::uint8_t { malformed, other_version };

/// A clause for the log.
const char* describe(HandshakeFault fault) noexcept;

struct Packet {
  static constexpr std::size_t header_size = 20;

  Bytes bytes() const noexcept { return {buffer.data(), size}; }

  /// One byte to spare, so that a packet that was cut to fit is too long to be valid.
  std::array<std::byte, header_size + max_private_data + sizeof(Address) + 1> buffer;
  std::size_t size = 0;
};

/// The private data must be at most max_private_data long.
Packet encode(const Handshake& handshake) noexcept;

/// A pure function. The private data points into `packet`.
std::variant<Handshake, HandshakeFault> decode_handshake(Bytes packet) noexcept;

}  // namespace dapl::shm
