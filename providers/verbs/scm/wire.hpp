// The messages of the scm set-up, which go over a TCP socket; doc/verbs.md has the layouts. They
// are those of the scm provider of OpenFabrics uDAPL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "providers/verbs/payload.hpp"

namespace dapl::verbs::scm {

inline constexpr std::uint16_t current_version = 9;
inline constexpr std::size_t max_private_data = 68;
inline constexpr std::size_t max_message_size = 150 + max_private_data;
inline constexpr std::uint32_t q_key = 0x78654321;
inline constexpr std::uint32_t first_psn = 1;

/// The requester's last word in a handshake: its queue pair is ready to use.
inline constexpr std::array ready_message{std::byte{0}, std::byte{current_version}, std::byte{0},
                                          std::byte{5}};
/// A peer takes any byte after the handshake, or the end of the stream, to mean the same.
inline constexpr std::array disconnect_message{std::byte{0}, std::byte{0}, std::byte{0xde},
                                               std::byte{0xad}};

inline constexpr std::uint16_t port_offset = 1000;
constexpr std::uint16_t tcp_port_for(Qualifier qualifier) noexcept {
  return static_cast<std::uint16_t>(qualifier + port_offset);
}

struct Message {
  enum class Kind : std::uint8_t { request = 1, reply, consumer_reject, provider_reject };

  Kind kind = Kind::request;
  /// Whether the header has the two extra bytes that versions before 8 expect.
  bool long_header = false;

  // Of the sender's queue pair; in a reject, of the requester's.
  Service service = Service::reliable;
  std::uint32_t queue_number = 0;
  std::uint16_t lid = 0;
  std::array<std::uint8_t, 16> gid{};
  /// Version 6 does not tell this.
  std::optional<std::uint8_t> reads_in;
  /// An ibv_mtu. Versions before 9 do not tell it.
  std::optional<std::uint8_t> mtu;

  /// The sender's socket address. It is sent for OpenFabrics' sake, and never believed.
  std::array<std::byte, 28> sender{};
  Bytes private_data;
};

struct Decoded {
  enum class State : std::uint8_t { partial, malformed, complete };

  State state = State::partial;
  /// Its private data points into the bytes that were decoded.
  Message message;
};

Payload encode(const Message& message) noexcept;
/// Takes all that the peer has sent so far, which may be any bytes. A peer sends nothing after a
/// message until it has had an answer, so more than one message is malformed.
Decoded decode(Bytes received) noexcept;
/// Takes as many bytes as `ready_message` has, from a peer of any version.
bool is_ready_message(Bytes received) noexcept;

}  // namespace dapl::verbs::scm
