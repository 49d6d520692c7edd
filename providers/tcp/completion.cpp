// The part of Outbound that completes requests: as they are written, answered or refused.
#include <array>
#include <cstdio>
#include <utility>

#include "providers/tcp/outbound.hpp"

namespace dapl::tcp {
namespace {

Status status_for(Cause cause, const Work& work) noexcept {
  if (is_protection_fault(cause)) return DAT_DTO_ERR_REMOTE_ACCESS;
  if (cause == Cause::no_buffer && uses_receive(work)) return DAT_DTO_ERR_RECEIVER_NOT_READY;
  return DAT_DTO_ERR_REMOTE_RESPONDER;
}

/// Whether the frame could be part of this write. With `exactly`, its length must fit as well.
bool is_part_of(const Header& frame, const Work& work, bool exactly) noexcept {
  const std::uint64_t offset = frame.offset - work.remote_address;
  if (!is_write(work.operation) || frame.key != work.remote_key || offset >= work.length) {
    return false;
  }
  const std::uint64_t end = offset + frame.payload;
  return !exactly || (frame.last ? end == work.length : end < work.length);
}

}  // namespace

void Outbound::complete_written() noexcept {
  const WorkQueue& requests = host_.requests();
  while (!terminated_ && requests.head() != written_) {
    const Operation operation = requests.front().operation;
    if (fetches(operation) || (is_write(operation) && confirms_writes_)) return;
    host_.complete_request(DAT_DTO_SUCCESS);
  }
}

bool Outbound::confirmation_precedes(std::uint32_t index, Sequence request) const noexcept {
  return index != framed_.confirmations &&
         static_cast<std::int32_t>(request - confirmation_ends_[index % max_confirmations]) >= 0;
}

Outbound::Answered Outbound::match_response() noexcept {
  const WorkQueue& requests = host_.requests();
  Answered answered = Answered::confirmation;
  Sequence end = requests.head();
  for (; !confirmation_precedes(confirmations_answered_, end); ++end) {
    if (end == written_) return Answered::nothing;
    if (fetches(requests[end].operation)) {
      answered = Answered::oldest_request;
      break;
    }
  }
  while (requests.head() != end) host_.complete_request(DAT_DTO_SUCCESS);
  return answered;
}

void Outbound::complete_response(Answered answered) noexcept {
  ++answered_;
  if (answered == Answered::confirmation) {
    ++confirmations_answered_;
  } else {
    host_.complete_request(DAT_DTO_SUCCESS);
  }
  complete_written();
}

void Outbound::fail_oldest(Readiness readiness) noexcept {
  const bool unregistered = readiness == Readiness::unregistered;
  terminate({Cause::local_catastrophe},
            unregistered ? "the LMR of a posted request was freed before its data had gone"
                         : "a read or atomic was posted, but max_rdma_read_out here or "
                           "max_rdma_read_in at the peer is 0");
  host_.complete_request(unregistered ? DAT_DTO_ERR_LOCAL_PROTECTION
                                      : DAT_DTO_ERR_REMOTE_RESPONDER);
}

void Outbound::terminate(const Terminate& message, std::string_view cause) noexcept {
  if (std::exchange(terminated_, true)) return;
  own_terminate_ = message;
  host_.ended(Outcome::broken, cause);
}

void Outbound::peer_terminated(const Terminate& message) noexcept {
  terminated_ = true;
  std::array<char, 160> cause{};
  std::snprintf(cause.data(), cause.size(), "the peer ended the connection over %s (code %#06x)",
                describe(message.cause), static_cast<unsigned>(message.cause));
  host_.ended(Outcome::broken, cause.data());

  const auto culprit = find_culprit(message);
  if (!culprit) return;
  const WorkQueue& requests = host_.requests();
  // The peer carried out everything before the culprit, but its responses may not have come.
  Status earlier = DAT_DTO_SUCCESS;
  while (requests.head() != *culprit) {
    if (fetches(requests.front().operation)) earlier = DAT_DTO_ERR_FLUSHED;
    host_.complete_request(earlier);
  }
  host_.complete_request(status_for(message.cause, requests.front()));
}

/// Empty if the request at fault is unknown, or is a send that has already completed.
std::optional<Sequence> Outbound::find_culprit(const Terminate& message) const noexcept {
  const WorkQueue& requests = host_.requests();
  if (!message.culprit) {
    // With nothing quoted, the oldest request is the only one that the peer has surely seen.
    if (requests.head() == written_ || message.cause == Cause::local_catastrophe) return {};
    const bool plausible =
        fetches(requests.front().operation) || is_protection_fault(message.cause);
    return plausible ? std::optional(requests.head()) : std::nullopt;
  }
  const Header& frame = *message.culprit;
  const bool one_begun = framed_.request_offset != 0 || framed_.immediate_next;
  const Sequence end = framed_.request + (one_begun ? 1 : 0);

  if (frame.opcode == Opcode::write) {
    // Not every device quotes the frame's true length.
    for (const bool exactly : {true, false}) {
      for (Sequence at = requests.head(); at != end; ++at) {
        if (is_part_of(frame, requests[at], exactly)) return at;
      }
    }
  }
  if (is_tagged(frame.opcode)) return std::nullopt;

  const auto is_numbered = [&frame](Queue queue, std::uint32_t number) {
    return queue_of(frame.opcode) == queue && frame.number == number;
  };
  std::uint32_t request_number = awaited_number();
  std::uint32_t confirmation = confirmations_answered_;
  std::uint32_t send_number = framed_.send_number;
  for (Sequence at = requests.head(); at != framed_.request; ++at) {
    if (uses_receive(requests[at])) --send_number;
  }
  for (Sequence at = requests.head(); at != end; ++at) {
    for (; confirmation_precedes(confirmation, at); ++confirmation) ++request_number;
    const Work& work = requests[at];
    if (fetches(work.operation) && is_numbered(Queue::request, request_number++)) return at;
    if (uses_receive(work) && is_numbered(Queue::send, send_number++)) return at;
  }
  return std::nullopt;
}

}  // namespace dapl::tcp
