#include "providers/verbs/rdma_cm/wire.hpp"

#include <algorithm>

namespace dapl::verbs {
namespace {

constexpr std::uint8_t most_retries = 7;  // when the receiver is not ready, it means for ever
constexpr std::uint8_t unreliable_code = 1;
constexpr std::uint8_t datagram_code = 2;

constexpr std::array reply_mark{std::byte{'D'}, std::byte{'A'}, std::byte{'T'}, std::byte{1}};
constexpr std::array no_reads_mark{std::byte{'I'}, std::byte{'R'}, std::byte{0}};
constexpr std::size_t room_before_no_reads_mark = iwarp_room - 1 - no_reads_mark.size();

std::uint8_t code_of(Service service) {
  return service == Service::datagram ? datagram_code : unreliable_code;
}

/// The service's code, then the queue number in network order.
void append_service(Payload& payload, const SetupData& setup) {
  const std::uint32_t queue = setup.datagram_queue;
  payload.append(std::array{std::byte{code_of(setup.service)}, static_cast<std::byte>(queue >> 16),
                            static_cast<std::byte>(queue >> 8), static_cast<std::byte>(queue)});
}

std::optional<SetupData> decode_service(Service service, Bytes payload) {
  if (payload.size() < datagram_request_header_size) return std::nullopt;
  const auto at = [payload](std::size_t index) {
    return std::to_integer<unsigned>(payload[index]);
  };
  if (at(0) != code_of(service)) return std::nullopt;
  const Bytes rest = payload.subspan(datagram_request_header_size);
  if (service != Service::datagram) return SetupData{service, 0, rest};
  const std::uint32_t queue = at(1) << 16 | at(2) << 8 | at(3);
  if (!is_data_queue_number(queue)) return std::nullopt;
  return SetupData{service, queue, rest};
}

}  // namespace

Retries retries_for(Service service) noexcept {
  if (service == Service::reliable) return {most_retries, most_retries};
  return {0, code_of(service)};
}

Payload encode_request(const SetupData& setup) noexcept {
  Payload payload;
  if (setup.service == Service::datagram) append_service(payload, setup);
  payload.append(setup.private_data);
  return payload;
}

std::optional<SetupData> decode_request(Retries retries, Bytes payload) noexcept {
  // iWARP has no such fields, and reports both as 0.
  if (retries.transport != 0 || retries.receiver_not_ready == 0 ||
      retries.receiver_not_ready == most_retries) {
    return SetupData{Service::reliable, 0, payload};
  }
  switch (retries.receiver_not_ready) {
    case unreliable_code: return SetupData{Service::unreliable, 0, payload};
    case datagram_code: return decode_service(Service::datagram, payload);
    default: return std::nullopt;
  }
}

Payload encode_reply(const SetupData& setup) noexcept {
  Payload payload;
  if (setup.service != Service::reliable) {
    payload.append(reply_mark);
    append_service(payload, setup);
  }
  payload.append(setup.private_data);
  return payload;
}

std::optional<SetupData> decode_reply(Service asked, Bytes payload) noexcept {
  if (asked == Service::reliable) return SetupData{asked, 0, payload};
  if (payload.size() < reply_header_size ||
      !std::ranges::equal(payload.first(reply_mark.size()), reply_mark)) {
    return std::nullopt;
  }
  return decode_service(asked, payload.subspan(reply_mark.size()));
}

Payload encode_reply_refusing_reads(Bytes private_data) noexcept {
  std::array<std::byte, room_before_no_reads_mark> padded{};
  const std::size_t size = std::min(private_data.size(), padded.size());
  std::ranges::copy(private_data.first(size), padded.begin());
  Payload payload;
  payload.append(padded);
  payload.append(std::array{static_cast<std::byte>(size)});
  payload.append(no_reads_mark);
  return payload;
}

std::optional<Bytes> decode_reply_refusing_reads(Bytes payload) noexcept {
  if (payload.size() != iwarp_room ||
      !std::ranges::equal(payload.last(no_reads_mark.size()), no_reads_mark)) {
    return std::nullopt;
  }
  const auto size = std::to_integer<std::size_t>(payload[room_before_no_reads_mark]);
  return payload.first(std::min(size, room_before_no_reads_mark));
}

Payload encode_reject(Bytes private_data) noexcept {
  Payload payload;
  payload.append(reject_mark);
  payload.append(private_data);
  return payload;
}

}  // namespace dapl::verbs
