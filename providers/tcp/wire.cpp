#include "providers/tcp/wire.hpp"

#include <endian.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <array>

namespace dapl::tcp {
namespace {

// Which parts of the culprit a Terminate quotes.
constexpr std::uint16_t quotes_length = 0x8000, quotes_ddp = 0x4000, quotes_rdmap = 0x2000;

void store_crc(Bytes frame, std::byte* to) noexcept {
  Crc crc;
  crc.add(frame.first(frame.size() - crc_size));
  crc.store(to);
}

}  // namespace

const char* describe(Cause cause) noexcept {
  switch (cause) {
    case Cause::local_catastrophe: return "a failure of its own";
    case Cause::invalid_key:
    case Cause::tagged_invalid_key: return "a key that is unknown or no longer valid";
    case Cause::bounds:
    case Cause::tagged_bounds: return "an access outside the bounds of its key";
    case Cause::rights: return "a key without the right that was needed";
    case Cause::foreign_key:
    case Cause::tagged_foreign_key: return "a key of another PZ or endpoint";
    case Cause::cannot_invalidate: return "a key that cannot be invalidated";
    case Cause::rdmap_version: return "an unknown RDMAP version";
    case Cause::unexpected_opcode: return "an unexpected opcode";
    case Cause::stream_catastrophe: return "an operation that cannot be carried out";
    case Cause::unspecified: return "a malformed frame";
    case Cause::tagged_version:
    case Cause::untagged_version: return "an unknown DDP version";
    case Cause::invalid_queue: return "a wrong queue number";
    case Cause::no_buffer: return "a message with no receive or read depth left for it";
    case Cause::invalid_number: return "a message out of sequence";
    case Cause::invalid_offset: return "a wrong message offset";
    case Cause::too_long: return "a message longer than its receive";
    case Cause::crc: return "a frame with a bad CRC";
    case Cause::no_matching_ready: return "a wrong ready-to-receive message";
  }
  return "an error of an unknown kind";
}

void Crc::add(Bytes bytes) noexcept {
  // ISA-L only reads the bytes, though its parameter is not const.
  auto* const data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  state_ = crc32_iscsi(data, static_cast<int>(bytes.size()), state_);
}

// Unlike every other field, the CRC goes least significant byte first.
void Crc::store(std::byte* to) const noexcept {
  const std::uint32_t field = htole32(~state_);
  std::memcpy(to, &field, crc_size);
}

void set_crc(std::span<std::byte> frame) noexcept { store_crc(frame, frame.last(crc_size).data()); }

bool has_valid_crc(Bytes frame) noexcept {
  std::array<std::byte, crc_size> expected;
  store_crc(frame, expected.data());
  return std::ranges::equal(expected, frame.last(crc_size));
}

void ReadRequest::encode(std::byte* to) const noexcept {
  store(to, sink_key);
  store(to + 4, sink_offset);
  store(to + 12, length);
  store(to + 16, source_key);
  store(to + 20, source_offset);
}

ReadRequest ReadRequest::decode(const std::byte* from) noexcept {
  return {.sink_key = load<std::uint32_t>(from),
          .sink_offset = load<std::uint64_t>(from + 4),
          .length = load<std::uint32_t>(from + 12),
          .source_key = load<std::uint32_t>(from + 16),
          .source_offset = load<std::uint64_t>(from + 20)};
}

std::uint64_t AtomicRequest::result(std::uint64_t old) const noexcept {
  if (kind == Kind::fetch_add) {
    // With the top bits left out of the sum, no carry can leave its field.
    return ((old & ~operand_mask) + (operand & ~operand_mask)) ^ ((old ^ operand) & operand_mask);
  }
  if (((old ^ compare) & compare_mask) != 0) return old;
  return (old & ~operand_mask) | (operand & operand_mask);
}

void AtomicRequest::encode(std::byte* to) const noexcept {
  store(to, static_cast<std::uint32_t>(kind));
  store(to + 4, id);
  store(to + 8, key);
  store(to + 12, offset);
  store(to + 20, operand);
  store(to + 28, operand_mask);
  store(to + 36, compare);
  store(to + 44, compare_mask);
}

std::optional<AtomicRequest> AtomicRequest::decode(const std::byte* from) noexcept {
  const auto kind = static_cast<Kind>(load<std::uint32_t>(from) & 0xf);
  if (kind != Kind::fetch_add && kind != Kind::compare_swap) return std::nullopt;
  return AtomicRequest{.kind = kind,
                       .id = load<std::uint32_t>(from + 4),
                       .key = load<std::uint32_t>(from + 8),
                       .offset = load<std::uint64_t>(from + 12),
                       .operand = load<std::uint64_t>(from + 20),
                       .operand_mask = load<std::uint64_t>(from + 28),
                       .compare = load<std::uint64_t>(from + 36),
                       .compare_mask = load<std::uint64_t>(from + 44)};
}

void AtomicResponse::encode(std::byte* to) const noexcept {
  store(to, id);
  store(to + 4, original);
}

AtomicResponse AtomicResponse::decode(const std::byte* from) noexcept {
  return {.id = load<std::uint32_t>(from), .original = load<std::uint64_t>(from + 4)};
}

std::size_t Terminate::encode(std::byte* to) const noexcept {
  std::size_t size = 4;
  std::uint16_t quoted = 0;
  if (culprit) {
    quoted = quotes_length | quotes_ddp;
    tcp::encode(*culprit, to + size);
    size += header_size(culprit->opcode);
    if (read) {
      quoted |= quotes_rdmap;
      read->encode(to + size);
      size += ReadRequest::size;
    }
  }
  store(to, static_cast<std::uint16_t>(cause));
  store(to + 2, quoted);
  return size;
}

Terminate Terminate::decode(Bytes from) noexcept {
  std::array<std::byte, max_size> padded{};
  std::ranges::copy(from.first(std::min(from.size(), max_size)), padded.begin());
  Terminate message{.cause = static_cast<Cause>(load<std::uint16_t>(padded.data()))};
  const auto quoted = load<std::uint16_t>(&padded[2]);
  if ((quoted & quotes_ddp) == 0) return message;
  if ((quoted & quotes_length) == 0) store<std::uint16_t>(&padded[4], untagged_header_size);
  if (Header header; !tcp::decode(&padded[4], header)) message.culprit = header;
  return message;
}

}  // namespace dapl::tcp
