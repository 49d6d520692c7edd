#include "providers/tcp/mpa.hpp"

#include <algorithm>
#include <string_view>

#include "dapl/provider/reject_mark.hpp"

namespace dapl::tcp {
namespace {

constexpr unsigned markers_bit = 0x80, crc_bit = 0x40, rejected_bit = 0x20, enhanced_bit = 0x10;
constexpr std::size_t flags_at = 16, revision_at = 17, length_at = 18;

// Each of the two depths shares its field with two flags.
constexpr std::size_t prefix_size = 4;
constexpr unsigned first_flag = 0x8000, second_flag = 0x4000, depth_mask = 0x3fff;

Bytes key_of(StartupFrame::Kind kind) noexcept {
  const std::string_view key =
      kind == StartupFrame::Kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
  return std::as_bytes(std::span(key));
}

constexpr unsigned bit_if(bool condition, unsigned bit) noexcept { return condition ? bit : 0; }

StartupFrame::Enhanced decode_prefix(const std::byte* from) noexcept {
  const unsigned in = load<std::uint16_t>(from);
  const unsigned out = load<std::uint16_t>(from + 2);
  return {.depths = {static_cast<std::uint16_t>(in & depth_mask),
                     static_cast<std::uint16_t>(out & depth_mask)},
          .peer_to_peer = (in & first_flag) != 0,
          .ready_by_send = (in & second_flag) != 0,
          .ready_by_write = (out & first_flag) != 0,
          .ready_by_read = (out & second_flag) != 0};
}

void encode_prefix(const StartupFrame::Enhanced& prefix, std::byte* to) noexcept {
  store<std::uint16_t>(to, prefix.depths.in | bit_if(prefix.peer_to_peer, first_flag) |
                               bit_if(prefix.ready_by_send, second_flag));
  store<std::uint16_t>(to + 2, prefix.depths.out | bit_if(prefix.ready_by_write, first_flag) |
                                   bit_if(prefix.ready_by_read, second_flag));
}

/// Of the ready-to-receive messages on offer, a read is the last choice: only it needs read depth.
Ready preferred_ready(const StartupFrame& startup) noexcept {
  if (!startup.enhanced || !startup.enhanced->peer_to_peer) return Ready::none;
  if (startup.enhanced->ready_by_send) return Ready::send;
  if (startup.enhanced->ready_by_write) return Ready::write;
  return startup.enhanced->ready_by_read ? Ready::read : Ready::write;
}

/// Even an endpoint with no read depth sends and answers the empty reads that confirm writes.
Depths on_the_wire(Depths own) noexcept {
  return {std::max<std::uint16_t>(own.in, 1), std::max<std::uint16_t>(own.out, 1)};
}

/// `peer_in` is the most reads that the peer takes at once.
Terms terms_of(const StartupFrame& acceptance, Depths own, std::uint16_t peer_in) noexcept {
  const Ready ready = preferred_ready(acceptance);
  return {.crc = acceptance.crc,
          .depths = {own.in, std::min(own.out, peer_in)},
          .ready = ready,
          .wire_reads_out = std::min(on_the_wire(own).out, peer_in),
          .may_be_dapple = ready == Ready::send && peer_in != 0};
}

}  // namespace

std::vector<std::byte> StartupFrame::encode() const {
  const std::size_t data_at = header_size + (enhanced ? prefix_size : 0);
  std::vector<std::byte> bytes(data_at + private_data.size());
  std::ranges::copy(key_of(kind), bytes.begin());
  store<std::uint8_t>(&bytes[flags_at], bit_if(markers, markers_bit) | bit_if(crc, crc_bit) |
                                            bit_if(rejected, rejected_bit) |
                                            bit_if(enhanced.has_value(), enhanced_bit));
  store<std::uint8_t>(&bytes[revision_at], revision);
  store<std::uint16_t>(&bytes[length_at], bytes.size() - header_size);
  if (enhanced) encode_prefix(*enhanced, &bytes[header_size]);
  std::ranges::copy(private_data, bytes.data() + data_at);
  return bytes;
}

ParsedStartupFrame parse_startup_frame(StartupFrame::Kind kind, Bytes input) noexcept {
  using State = ParsedStartupFrame::State;
  const std::size_t known = std::min(input.size(), flags_at);
  if (!std::ranges::equal(input.first(known), key_of(kind).first(known))) return {State::malformed};
  if (input.size() < StartupFrame::header_size) return {State::partial};

  const unsigned flags = load<std::uint8_t>(&input[flags_at]);
  const auto revision = load<std::uint8_t>(&input[revision_at]);
  const std::size_t length = load<std::uint16_t>(&input[length_at]);
  const std::size_t size = StartupFrame::header_size + length;
  const bool enhanced = revision == 2 && (flags & enhanced_bit) != 0;
  if (revision < 1 || revision > 2 || size > StartupFrame::max_size ||
      (enhanced && length < prefix_size)) {
    return {State::malformed};
  }
  if (input.size() < size) return {State::partial};

  StartupFrame startup{.kind = kind,
                       .revision = revision,
                       .markers = (flags & markers_bit) != 0,
                       .crc = (flags & crc_bit) != 0,
                       .rejected = (flags & rejected_bit) != 0,
                       .private_data = input.subspan(StartupFrame::header_size, length)};
  if (enhanced) {
    startup.enhanced = decode_prefix(startup.private_data.data());
    startup.private_data = startup.private_data.subspan(prefix_size);
  }
  return {State::whole, size, startup};
}

StartupFrame make_request(Depths own, bool crc, Bytes private_data) noexcept {
  return {.crc = crc,
          .enhanced = {{.depths = on_the_wire(own),
                        .peer_to_peer = true,
                        .ready_by_send = true,
                        .ready_by_write = true}},
          .private_data = private_data};
}

StartupFrame make_acceptance(const StartupFrame& request, Depths own, bool crc,
                             Bytes private_data) noexcept {
  StartupFrame reply{.kind = StartupFrame::Kind::reply,
                     .revision = request.revision,
                     .crc = crc || request.crc,
                     .private_data = private_data};
  if (request.enhanced) {
    const Ready ready = preferred_ready(request);
    const Depths asked = request.enhanced->depths;
    Depths depths = on_the_wire(own);
    depths.out = asked.in == Depths::unstated ? asked.in : std::min(depths.out, asked.in);
    if (asked.out == Depths::unstated) depths.in = asked.out;
    reply.enhanced = {.depths = depths,
                      .peer_to_peer = ready != Ready::none,
                      .ready_by_send = ready == Ready::send,
                      .ready_by_write = ready == Ready::write,
                      .ready_by_read = ready == Ready::read};
  }
  return reply;
}

// A peer that does not state its depths is taken to match ours.
Terms responder_terms(const StartupFrame& acceptance, Depths own) noexcept {
  Terms terms =
      terms_of(acceptance, own, acceptance.enhanced ? acceptance.enhanced->depths.out : own.out);
  terms.may_be_soft_iwarp = acceptance.enhanced && terms.ready == Ready::none &&
                            acceptance.enhanced->depths.in != Depths::unstated &&
                            acceptance.enhanced->depths.out != Depths::unstated;
  return terms;
}

std::optional<Terms> initiator_terms(const StartupFrame& acceptance, Depths own,
                                     bool crc) noexcept {
  Terms terms =
      terms_of(acceptance, own, acceptance.enhanced ? acceptance.enhanced->depths.in : own.out);
  if (acceptance.markers || terms.ready == Ready::read) return std::nullopt;
  terms.crc |= crc;
  terms.may_be_soft_iwarp = terms.ready == Ready::write;
  return terms;
}

std::vector<std::byte> encode_rejection(const StartupFrame& request, std::optional<Bytes> data) {
  std::vector<std::byte> marked;
  if (data) {
    marked.resize(reject_mark.size() + data->size());
    std::ranges::copy(*data, std::ranges::copy(reject_mark, marked.begin()).out);
  }
  StartupFrame reply{.kind = StartupFrame::Kind::reply,
                     .revision = request.revision,
                     .rejected = true,
                     .private_data = marked};
  if (request.enhanced) reply.enhanced = StartupFrame::Enhanced{};
  return reply.encode();
}

std::optional<Bytes> rejection_data(const StartupFrame& rejection) noexcept {
  return after_reject_mark(rejection.private_data);
}

}  // namespace dapl::tcp
