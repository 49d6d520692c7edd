#include "providers/shm/handshake.hpp"

#include <algorithm>
#include <cstring>

namespace dapl::shm {
namespace {

constexpr std::array<char, 4> magic{'D', 'S', 'H', 'M'};

/// In host order, and followed by the private data and then any address. The first two fields stay
/// where they are in every version.
struct Header {
  std::array<char, 4> magic;
  std::uint16_t version;
  Handshake::Step step;
  std::uint8_t pointer_size;  // the shared memory holds an iovec
  std::uint32_t reads_in, reads_out;
  std::uint32_t private_data_size;
};
static_assert(sizeof(Header) == Packet::header_size);

/// Takes only what encode() writes, which is an address in the form that Address::from() gives.
std::optional<Address> decode_address(Bytes bytes) noexcept {
  if (bytes.size() != sizeof(Address)) return std::nullopt;
  const auto address = Address::from(reinterpret_cast<const sockaddr*>(bytes.data()));
  const bool same = address && std::ranges::equal(bytes, std::as_bytes(std::span(&*address, 1)));
  return same ? address : std::nullopt;
}

}  // namespace

const char* describe(HandshakeFault fault) noexcept {
  return fault == HandshakeFault::other_version
             ? "the peer has another version or word size of the shm provider; use the same at "
               "both ends"
             : "the peer does not speak the shm provider's handshake";
}

Packet encode(const Handshake& handshake) noexcept {
  const Header header{magic,
                      protocol_version,
                      handshake.step,
                      sizeof(void*),
                      handshake.reads_in,
                      handshake.reads_out,
                      static_cast<std::uint32_t>(handshake.private_data.size())};
  Packet packet;
  std::memcpy(packet.buffer.data(), &header, sizeof header);
  std::ranges::copy(handshake.private_data, packet.buffer.begin() + sizeof header);
  packet.size = sizeof header + handshake.private_data.size();
  if (handshake.address) {
    std::memcpy(&packet.buffer[packet.size], &*handshake.address, sizeof(Address));
    packet.size += sizeof(Address);
  }
  return packet;
}

std::variant<Handshake, HandshakeFault> decode_handshake(Bytes packet) noexcept {
  Header header{};
  if (packet.size() < offsetof(Header, step)) return HandshakeFault::malformed;
  std::memcpy(&header, packet.data(), std::min(packet.size(), sizeof header));
  if (header.magic != magic) return HandshakeFault::malformed;
  if (header.version != protocol_version) return HandshakeFault::other_version;
  if (packet.size() < sizeof header) return HandshakeFault::malformed;
  if (header.pointer_size != sizeof(void*)) return HandshakeFault::other_version;

  const Bytes body = packet.subspan(sizeof header);
  if (header.step < Handshake::Step::request || header.step > Handshake::Step::offer ||
      header.private_data_size > std::min(body.size(), max_private_data)) {
    return HandshakeFault::malformed;
  }
  Handshake handshake{header.step, header.reads_in, header.reads_out,
                      body.first(header.private_data_size)};
  const Bytes rest = body.subspan(header.private_data_size);
  if (rest.empty()) return handshake;
  if (header.step == Handshake::Step::request) handshake.address = decode_address(rest);
  if (!handshake.address) return HandshakeFault::malformed;
  return handshake;
}

}  // namespace dapl::shm
