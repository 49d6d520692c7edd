// The frames of an established stream: MPA (RFC 5044) around DDP (RFC 5041) and RDMAP (RFC 5040,
// RFC 7306). Nothing here knows of sockets or connections.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace dapl::tcp {

using Bytes = std::span<const std::byte>;

/// Converts to or from network byte order.
template <std::unsigned_integral T>
constexpr T network_order(T value) noexcept {
  if constexpr (std::endian::native == std::endian::big || sizeof(T) == 1) return value;
  if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
  if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
  if constexpr (sizeof(T) == 8) return __builtin_bswap64(value);
}

template <std::unsigned_integral T>
T load(const std::byte* from) noexcept {
  T value;
  std::memcpy(&value, from, sizeof value);
  return network_order(value);
}

template <std::unsigned_integral T>
void store(std::byte* to, T value) noexcept {
  value = network_order(value);
  std::memcpy(to, &value, sizeof value);
}

enum class Opcode : std::uint8_t {
  write = 0,
  read_request = 1,
  read_response = 2,
  send = 3,
  send_invalidate = 4,
  send_solicited = 5,
  send_solicited_invalidate = 6,
  terminate = 7,
  immediate = 8,
  immediate_solicited = 9,
  atomic_request = 10,
  atomic_response = 11,
};

/// DDP's untagged queues. Each numbers its messages from 1.
enum class Queue : std::uint8_t { send = 0, request = 1, terminate = 2, atomic_response = 3 };

constexpr bool is_tagged(Opcode opcode) noexcept {
  return opcode == Opcode::write || opcode == Opcode::read_response;
}
constexpr bool is_send(Opcode opcode) noexcept {
  return opcode >= Opcode::send && opcode <= Opcode::send_solicited_invalidate;
}
constexpr bool invalidates(Opcode opcode) noexcept {
  return opcode == Opcode::send_invalidate || opcode == Opcode::send_solicited_invalidate;
}
constexpr bool solicits(Opcode opcode) noexcept {
  return opcode == Opcode::send_solicited || opcode == Opcode::send_solicited_invalidate ||
         opcode == Opcode::immediate_solicited;
}

/// Of an untagged opcode.
constexpr Queue queue_of(Opcode opcode) noexcept {
  switch (opcode) {
    case Opcode::read_request:
    case Opcode::atomic_request: return Queue::request;
    case Opcode::terminate: return Queue::terminate;
    case Opcode::atomic_response: return Queue::atomic_response;
    default: return Queue::send;
  }
}

/// What a Terminate message reports: layer, error type and error code, as on the wire.
enum class Cause : std::uint16_t {
  local_catastrophe = 0x0000,
  invalid_key = 0x0100,
  bounds = 0x0101,
  rights = 0x0102,
  foreign_key = 0x0103,
  cannot_invalidate = 0x0109,
  rdmap_version = 0x0205,
  unexpected_opcode = 0x0206,
  stream_catastrophe = 0x0207,
  unspecified = 0x02ff,
  tagged_invalid_key = 0x1100,
  tagged_bounds = 0x1101,
  tagged_foreign_key = 0x1102,
  tagged_version = 0x1104,
  invalid_queue = 0x1201,
  no_buffer = 0x1202,
  invalid_number = 0x1203,
  invalid_offset = 0x1204,
  too_long = 0x1205,
  untagged_version = 0x1206,
  crc = 0x2002,
  no_matching_ready = 0x2007,
};

/// Whether the cause is a key's fault, in RDMAP's terms or DDP's.
constexpr bool is_protection_fault(Cause cause) noexcept {
  const auto kind = static_cast<unsigned>(cause) >> 8;
  return (kind == 0x01 || kind == 0x11) && cause != Cause::tagged_version;
}

/// A noun phrase, such as "an invalid key".
const char* describe(Cause cause) noexcept;

/// The headers of one frame (FPDU).
struct Header {
  Opcode opcode = Opcode::write;
  bool last = true;
  /// What follows the DDP header, so a read or atomic request counts as payload.
  std::uint16_t payload = 0;
  /// The target if tagged, or the key that a send invalidates.
  std::uint32_t key = 0;
  /// The message sequence number, if untagged.
  std::uint32_t number = 0;
  /// An address if tagged, or else the offset in the message.
  std::uint64_t offset = 0;

  bool operator==(const Header&) const = default;
};

inline constexpr std::size_t length_size = 2;
inline constexpr std::size_t crc_size = 4;
// Both count MPA's length field.
inline constexpr std::size_t tagged_header_size = 16;
inline constexpr std::size_t untagged_header_size = 20;
/// No frame is shorter, and no header longer.
inline constexpr std::size_t min_frame_size = 20;
inline constexpr std::size_t max_trailer_size = 3 + crc_size;
/// What a peer may send.
inline constexpr std::size_t max_frame_size = length_size + 0xffff + max_trailer_size;
/// What is sent: the most whole cache lines within MPA's limit of 64768 bytes for a ULPDU.
inline constexpr std::uint32_t max_payload = 64704;
/// MPA's floor, however small the segments are.
inline constexpr std::uint32_t min_payload_limit = 128;

constexpr std::size_t header_size(Opcode opcode) noexcept {
  return is_tagged(opcode) ? tagged_header_size : untagged_header_size;
}
/// Padding and CRC. The CRC field is there even when it is not used.
constexpr std::size_t trailer_size(std::size_t payload) noexcept {
  return (-payload & 3) + crc_size;
}
/// From a frame's first two bytes.
inline std::size_t frame_size(const std::byte* frame) noexcept {
  const std::size_t content = length_size + load<std::uint16_t>(frame);
  return content + trailer_size(content);
}
constexpr std::size_t frame_size(const Header& header) noexcept {
  return header_size(header.opcode) + header.payload + trailer_size(header.payload);
}

namespace control {
inline constexpr unsigned tagged = 0x8000, last = 0x4000, opcode = 0x000f;
inline constexpr unsigned ddp_version = 0x0300, ddp_version_1 = 0x0100;
inline constexpr unsigned rdmap_version = 0x00c0, rdmap_version_1 = 0x0040;
}  // namespace control

/// Writes header_size(header.opcode) bytes.
inline void encode(const Header& header, std::byte* to) noexcept {
  const bool tagged = is_tagged(header.opcode);
  store<std::uint16_t>(to, header_size(header.opcode) - length_size + header.payload);
  store<std::uint16_t>(to + 2, (tagged ? control::tagged : 0) | (header.last ? control::last : 0) |
                                   control::ddp_version_1 | control::rdmap_version_1 |
                                   static_cast<unsigned>(header.opcode));
  store<std::uint32_t>(to + 4, header.key);
  if (tagged) {
    store<std::uint64_t>(to + 8, header.offset);
  } else {
    store<std::uint32_t>(to + 8, static_cast<std::uint32_t>(queue_of(header.opcode)));
    store<std::uint32_t>(to + 12, header.number);
    store<std::uint32_t>(to + 16, header.offset);
  }
}

/// Reads a header, which min_frame_size bytes always hold. Returns what is wrong with it, if
/// anything.
inline std::optional<Cause> decode(const std::byte* from, Header& header) noexcept {
  const unsigned bits = load<std::uint16_t>(from + 2);
  const bool tagged = (bits & control::tagged) != 0;
  if ((bits & control::ddp_version) != control::ddp_version_1) {
    return tagged ? Cause::tagged_version : Cause::untagged_version;
  }
  if ((bits & control::rdmap_version) != control::rdmap_version_1) return Cause::rdmap_version;
  const auto opcode = static_cast<Opcode>(bits & control::opcode);
  if (opcode > Opcode::atomic_response || is_tagged(opcode) != tagged) {
    return Cause::unexpected_opcode;
  }
  const std::size_t content = length_size + load<std::uint16_t>(from);
  if (content < header_size(opcode)) return Cause::unspecified;

  header.opcode = opcode;
  header.last = (bits & control::last) != 0;
  header.payload = static_cast<std::uint16_t>(content - header_size(opcode));
  header.key = load<std::uint32_t>(from + 4);
  header.number = tagged ? 0 : load<std::uint32_t>(from + 12);
  header.offset = tagged ? load<std::uint64_t>(from + 8) : load<std::uint32_t>(from + 16);
  if (!tagged && load<std::uint32_t>(from + 8) != static_cast<std::uint32_t>(queue_of(opcode))) {
    return Cause::invalid_queue;
  }
  return std::nullopt;
}

/// The CRC32c of a frame that is in several pieces.
class Crc {
 public:
  void add(Bytes bytes) noexcept;
  /// Writes the `crc_size` bytes of the field.
  void store(std::byte* to) const noexcept;

 private:
  std::uint32_t state_ = ~0U;
};

/// Fills in the CRC field of a frame that is otherwise whole.
void set_crc(std::span<std::byte> frame) noexcept;
bool has_valid_crc(Bytes frame) noexcept;

// The payloads that RDMAP defines. Each `encode` and `decode` takes `size` bytes.

struct ReadRequest {
  static constexpr std::size_t size = 28;
  std::uint32_t sink_key;
  std::uint64_t sink_offset;
  std::uint32_t length;
  std::uint32_t source_key;
  std::uint64_t source_offset;

  void encode(std::byte* to) const noexcept;
  static ReadRequest decode(const std::byte* from) noexcept;
  bool operator==(const ReadRequest&) const = default;
};

struct AtomicRequest {
  static constexpr std::size_t size = 52;
  enum class Kind : std::uint8_t { fetch_add = 0, compare_swap = 2 };
  Kind kind;
  std::uint32_t id;
  std::uint32_t key;
  std::uint64_t offset;
  /// What is added or swapped in. An addition's mask marks the top bit of each field, where the
  /// carry stops; a swap's marks the bits to change.
  std::uint64_t operand, operand_mask;
  std::uint64_t compare, compare_mask;

  /// What becomes of a word that held `old`.
  std::uint64_t result(std::uint64_t old) const noexcept;

  void encode(std::byte* to) const noexcept;
  /// Empty if the operation is unknown.
  static std::optional<AtomicRequest> decode(const std::byte* from) noexcept;
  bool operator==(const AtomicRequest&) const = default;
};

struct AtomicResponse {
  static constexpr std::size_t size = 12;
  std::uint32_t id;
  std::uint64_t original;

  void encode(std::byte* to) const noexcept;
  static AtomicResponse decode(const std::byte* from) noexcept;
};

/// DAT's 32 bits come first; the rest is zero.
inline constexpr std::size_t immediate_size = 8;

struct Terminate {
  static constexpr std::size_t max_size = 4 + untagged_header_size + ReadRequest::size;
  Cause cause;
  /// The frame at fault, where that is known.
  std::optional<Header> culprit;
  std::optional<ReadRequest> read;

  /// Returns the size.
  std::size_t encode(std::byte* to) const noexcept;
  /// Makes what it can of any bytes; `read` is left empty.
  static Terminate decode(Bytes from) noexcept;
};

}  // namespace dapl::tcp
