// What two Dapple ends tell each other beyond iWARP. A notice is an empty RDMA Write whose STag
// says what it means. No peer checks the STag of an empty Write, so any other implementation
// ignores it.
#pragma once

#include <cstdint>
#include <optional>

#include "providers/tcp/wire.hpp"

namespace dapl::tcp {

enum class Notice : std::uint32_t {
  /// The tagged offset is how many bytes of request frames the peer may send, counted from the
  /// start of the stream. As the first frame after set-up, it also identifies a Dapple end.
  window = 0xda990000,
  /// The sender is disconnecting, has met a message with no receive, and drops all requests from
  /// that one on.
  discarding,
  /// The sender has no more requests. The receiver closes once it has carried out the earlier ones.
  disconnect,
  /// The sender's consumer has ended the connection or is exiting, as opposed to being killed.
  closing,
};

/// The bytes of request frames that a receiver can set aside, and a sender's first allowance.
inline constexpr std::uint32_t window_size = 4 << 20;

/// The empty reads that a Dapple end answers in addition to its read depth.
inline constexpr std::uint32_t max_confirmations = 32;

/// The STag of an empty Write or Read that means nothing more. Some cards refuse 0 even there.
inline constexpr std::uint32_t unchecked_key = 1;

constexpr bool is_notice_key(std::uint32_t key) noexcept {
  return key >= static_cast<std::uint32_t>(Notice::window) &&
         key <= static_cast<std::uint32_t>(Notice::closing);
}

constexpr std::optional<Notice> notice_in(const Header& frame) noexcept {
  if (frame.opcode != Opcode::write || frame.payload != 0 || !is_notice_key(frame.key)) return {};
  return static_cast<Notice>(frame.key);
}

constexpr Header header_of(Notice notice, std::uint64_t value = 0) noexcept {
  return {.opcode = Opcode::write, .key = static_cast<std::uint32_t>(notice), .offset = value};
}

/// Whether the peer understands notices. The first frame that it sends after set-up decides.
enum class PeerKind : std::uint8_t { unknown, dapple, other };

}  // namespace dapl::tcp
