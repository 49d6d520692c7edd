// What goes into the connection manager's messages; doc/verbs.md has the layouts. The decoders take
// any bytes, and their results point into those bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dapl/provider/connection.hpp"
#include "dapl/provider/reject_mark.hpp"
#include "providers/verbs/payload.hpp"

namespace dapl::verbs {

// The room for private data in the messages of the InfiniBand connection manager.
inline constexpr std::size_t request_room = 56, reply_room = 196, reject_room = 148;

inline constexpr std::size_t datagram_request_header_size = 4;
inline constexpr std::size_t reply_header_size = 8;  // of the unreliable services
inline constexpr std::size_t reject_header_size = reject_mark.size();
/// The private data that fits an MPA frame of Linux.
inline constexpr std::size_t iwarp_room = 251;

/// What one side tells the other in a request or a reply.
struct SetupData {
  Service service = Service::reliable;
  std::uint32_t datagram_queue = 0;  // 24 bits, for Service::datagram
  Bytes private_data;
};

/// The two 3-bit retry counts of a request. Only a reliable connection needs them, so the other
/// services are encoded in them, which leaves all of the private data to the consumer.
struct Retries {
  std::uint8_t transport = 0;
  std::uint8_t receiver_not_ready = 0;
};

Retries retries_for(Service service) noexcept;

Payload encode_request(const SetupData& setup) noexcept;
/// Empty if it is malformed, or asks for an unknown service.
std::optional<SetupData> decode_request(Retries retries, Bytes payload) noexcept;

Payload encode_reply(const SetupData& setup) noexcept;
/// Empty unless the peer agreed to the service that was asked for.
std::optional<SetupData> decode_reply(Service asked, Bytes payload) noexcept;

/// Soft-iWARP grants every read depth that a requester asks for. To refuse reads, a reply fills
/// all of `iwarp_room`, as no consumer's data does, and ends in a mark.
Payload encode_reply_refusing_reads(Bytes private_data) noexcept;
/// The consumer's data; empty if the reply is any other.
std::optional<Bytes> decode_reply_refusing_reads(Bytes payload) noexcept;

Payload encode_reject(Bytes private_data) noexcept;

}  // namespace dapl::verbs
