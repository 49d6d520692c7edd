#include "providers/verbs/scm/wire.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace dapl::verbs::scm {
namespace {

constexpr std::size_t header_size = 148, long_header_size = 150;
constexpr unsigned oldest_version = 6;
constexpr unsigned first_with_read_depth = 7, first_with_short_header = 8, first_with_mtu = 9;
constexpr unsigned smallest_mtu = 1, largest_mtu = 5;

/// A big-endian number in the header.
struct Field {
  std::size_t offset, size;
  constexpr std::size_t end() const noexcept { return offset + size; }
};

constexpr Field version_field{0, 2}, kind_field{2, 2}, length_field{16, 2};
constexpr Field reads_in_field{28, 1}, mtu_field{32, 1};
constexpr Field lid_field{38, 2}, queue_number_field{40, 4}, queue_type_field{63, 1};
constexpr std::size_t gid_offset = 44, sender_offset = 64;

/// The values of ibv_qp_type run from this one, in the order of Service.
constexpr unsigned reliable_type = 2;
constexpr unsigned datagram_type = reliable_type + static_cast<unsigned>(Service::datagram);

std::uint32_t get(Bytes header, Field field) {
  std::uint32_t value = 0;
  for (const std::byte each : header.subspan(field.offset, field.size)) {
    value = value << 8 | std::to_integer<std::uint32_t>(each);
  }
  return value;
}

void put(std::span<std::byte> header, Field field, std::size_t value) {
  for (std::size_t at = field.end(); at-- != field.offset; value >>= 8) {
    header[at] = static_cast<std::byte>(value);
  }
}

/// False if the header describes a queue pair that cannot be connected to.
bool read_queue_pair(Bytes header, Message& message) {
  const std::uint32_t version = get(header, version_field);
  const std::uint32_t type = get(header, queue_type_field);
  if (type < reliable_type || type > datagram_type) return false;
  message.service = static_cast<Service>(type - reliable_type);
  message.queue_number = get(header, queue_number_field);
  message.lid = static_cast<std::uint16_t>(get(header, lid_field));
  std::memcpy(message.gid.data(), &header[gid_offset], message.gid.size());
  std::memcpy(message.sender.data(), &header[sender_offset], message.sender.size());
  if (version >= first_with_read_depth) message.reads_in = get(header, reads_in_field);
  if (version >= first_with_mtu) message.mtu = get(header, mtu_field);
  return is_data_queue_number(message.queue_number) &&
         (!message.mtu || (*message.mtu >= smallest_mtu && *message.mtu <= largest_mtu));
}

}  // namespace

Payload encode(const Message& message) noexcept {
  std::array<std::byte, long_header_size> header{};
  put(header, version_field, current_version);
  put(header, kind_field, static_cast<unsigned>(message.kind));
  put(header, length_field, message.private_data.size());
  put(header, reads_in_field, message.reads_in.value_or(0));
  put(header, mtu_field, message.mtu.value_or(0));
  put(header, lid_field, message.lid);
  put(header, queue_number_field, message.queue_number);
  put(header, queue_type_field, reliable_type + static_cast<unsigned>(message.service));
  std::memcpy(&header[gid_offset], message.gid.data(), message.gid.size());
  std::ranges::copy(message.sender, &header[sender_offset]);

  Payload payload(Bytes(header).first(message.long_header ? long_header_size : header_size));
  payload.append(message.private_data);
  return payload;
}

Decoded decode(Bytes received) noexcept {
  using Kind = Message::Kind;
  constexpr Decoded partial{Decoded::State::partial};
  constexpr Decoded malformed{Decoded::State::malformed};

  // Checked this early so that a client of some other protocol is not left waiting.
  if (received.size() < kind_field.end()) return partial;
  const std::uint32_t version = get(received, version_field);
  const std::uint32_t kind = get(received, kind_field);
  if (version < oldest_version || kind < static_cast<unsigned>(Kind::request) ||
      kind > static_cast<unsigned>(Kind::provider_reject)) {
    return malformed;
  }
  if (received.size() < length_field.end()) return partial;
  const std::size_t length = get(received, length_field);
  if (length > max_private_data) return malformed;

  Message message{static_cast<Kind>(kind), version < first_with_short_header};
  // On its second try, OpenFabrics sends the long header whatever its version, yet expects a short
  // one back. It writes each message in one piece, so the size gives that away.
  if (received.size() != long_header_size + length) {
    const std::size_t size = (message.long_header ? long_header_size : header_size) + length;
    if (received.size() != size) return received.size() < size ? partial : malformed;
  }
  message.private_data = received.last(length);
  const bool is_reject = message.kind != Kind::request && message.kind != Kind::reply;
  if (!is_reject && !read_queue_pair(received, message)) return malformed;
  return {Decoded::State::complete, message};
}

bool is_ready_message(Bytes received) noexcept {
  return get(received, kind_field) == get(ready_message, kind_field);
}

}  // namespace dapl::verbs::scm
