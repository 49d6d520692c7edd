#include "providers/tcp/inbound.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "providers/soft/matching.hpp"

namespace dapl::tcp {
namespace {

constexpr std::uint32_t bulk_size = 32 * 1024;
constexpr std::string_view too_deep =
    "the peer has more reads and atomics in flight than max_rdma_read_in allows";

bool carries_data(Opcode opcode) noexcept { return is_tagged(opcode) || is_send(opcode); }

bool ends_message_for_receive(const Header& frame) noexcept {
  return frame.last && !is_tagged(frame.opcode) && queue_of(frame.opcode) == Queue::send;
}

/// For a message whose payload RDMAP itself defines.
bool has_proper_size(const Header& frame) noexcept {
  switch (frame.opcode) {
    case Opcode::read_request: return frame.payload == ReadRequest::size;
    case Opcode::atomic_request: return frame.payload == AtomicRequest::size;
    case Opcode::atomic_response: return frame.payload == AtomicResponse::size;
    case Opcode::terminate: return true;
    default: return frame.payload == immediate_size;
  }
}

std::uint64_t apply(const AtomicRequest& request, std::byte* word) noexcept {
  std::uint64_t old = __atomic_load_n(reinterpret_cast<std::uint64_t*>(word), __ATOMIC_RELAXED);
  for (;;) {
    const std::uint64_t seen = soft::compare_swap(word, old, request.result(old));
    if (seen == old) return old;
    old = seen;
  }
}

}  // namespace

Inbound::Stop Inbound::consume(Bytes& input) noexcept {
  if (outbound_.terminated()) return Stop::terminated;
  if (needs_receive_) [[unlikely]] {
    if (const Step stop = take_backlog()) return *stop;
    needs_receive_ = !backlog_.empty();
  }
  Step stop = in_frame_ ? locate_target() : std::nullopt;
  while (!stop) stop = in_frame_ ? continue_frame(input) : begin_frame(input);
  reading_ahead_ &= needs_receive_;
  return *stop;
}

Inbound::Step Inbound::begin_frame(Bytes& input) noexcept {
  if (input.size() < length_size) return Stop::need_input;
  const std::size_t size = frame_size(input.data());
  if (size < min_frame_size) return malformed(Cause::unspecified);
  const bool whole = input.size() >= size;
  if (crc_) {
    // Not even the header can be believed before the CRC has been checked.
    if (!whole) return Stop::need_input;
    if (!has_valid_crc(input.first(size))) return malformed(Cause::crc);
  }
  if (input.size() < min_frame_size) return Stop::need_input;
  if (const auto cause = decode(input.data(), frame_)) return malformed(*cause);

  if (outbound_.peer_kind() == PeerKind::unknown && awaited_ == Ready::none) [[unlikely]] {
    if (notice_in(frame_) != Notice::window) outbound_.peer_is_not_dapple();
  }
  if (needs_receive_ || discarding_) [[unlikely]] {
    if (is_request()) return hold_request(input, size);
    if (!whole) return Stop::need_input;
  }
  const Step stop = take_frame(input, size);
  return stop == Stop::stalled ? hold_request(input, size) : stop;
}

/// Starts on `frame_`, which is at the front of `input` and `size` bytes long.
Inbound::Step Inbound::take_frame(Bytes& input, std::size_t size) noexcept {
  const std::size_t lead = header_size(frame_.opcode);
  if (carries_data(frame_.opcode) && awaited_ == Ready::none && !notice()) [[likely]] {
    done_ = 0;
    if (const Step stop = check_order()) return stop;
    if (const Step stop = locate_target()) return stop;
    // An empty write or response often comes between two large messages, and says nothing of them.
    if (message_offset() == 0 && (frame_.payload != 0 || is_send(frame_.opcode))) {
      bulk_ = !crc_ && frame_.payload >= bulk_size;
    }
    if (frame_.opcode != Opcode::read_response) free_window(size);
    input = input.subspan(lead);
    in_frame_ = true;
    return std::nullopt;
  }

  if (!carries_data(frame_.opcode) && !(frame_.last && has_proper_size(frame_))) {
    return malformed(Cause::unspecified);
  }
  if (input.size() < size) return Stop::need_input;
  const Step stop = take_message(input.subspan(lead, frame_.payload));
  if (stop == Stop::stalled) return stop;
  if (!stop && is_request()) free_window(size);
  input = input.subspan(size);
  return stop;
}

std::optional<Notice> Inbound::notice() const noexcept {
  const std::optional<Notice> found = notice_in(frame_);
  return found && outbound_.peer_kind() != PeerKind::other ? found : std::nullopt;
}

/// Whether `frame_` must keep its place behind a message that has no receive.
bool Inbound::is_request() const noexcept {
  if (const auto found = notice()) return found == Notice::disconnect;
  return frame_.opcode != Opcode::read_response && frame_.opcode != Opcode::atomic_response &&
         frame_.opcode != Opcode::terminate;
}

void Inbound::free_window(std::size_t size) noexcept {
  taken_bytes_ += size;
  if (taken_bytes_ - announced_bytes_ < window_size / 4) [[likely]] {
    return;
  }
  announced_bytes_ = taken_bytes_;
  outbound_.grant(taken_bytes_ + window_size);
}

/// For a request that cannot be carried out now: drops it, sets it aside or leaves it.
Inbound::Step Inbound::hold_request(Bytes& input, std::size_t size) noexcept {
  if (!disconnecting_) {
    needs_receive_ = true;
    // Most receives come in a moment, and the message then goes into place without a copy.
    if (backlog_.full() || !(reading_ahead_ || outbound_.awaits_peer())) return Stop::stalled;
  }
  bulk_ = false;
  if (input.size() < size) return Stop::need_input;
  const Bytes frame = input.first(size);
  input = input.subspan(size);
  if (disconnecting_) return discard_request(size);
  if (!backlog_.push(frame)) {
    outbound_.terminate({Cause::local_catastrophe},
                        "there is no memory left for messages that wait for a receive");
    return Stop::terminated;
  }
  if (ends_message_for_receive(frame_)) ++backlog_messages_;
  return std::nullopt;
}

Inbound::Step Inbound::take_backlog() noexcept {
  while (!backlog_.empty()) {
    Bytes frame = backlog_.front();
    const std::size_t size = frame.size();
    decode(frame.data(), frame_);
    Step stop = discarding_ ? Stop::stalled : take_frame(frame, size);
    if (in_frame_) stop = continue_frame(frame);
    if (stop == Stop::stalled) {
      if (!disconnecting_) break;
      stop = discard_request(size);
    }
    if (stop) return stop;
    if (ends_message_for_receive(frame_)) --backlog_messages_;
    backlog_.pop();
  }
  return std::nullopt;
}

Inbound::Step Inbound::discard_request(std::size_t size) noexcept {
  if (!std::exchange(discarding_, true)) outbound_.notify(Notice::discarding);
  free_window(size);
  if (peer_discarding_ || notice() == Notice::disconnect) return Stop::disconnect;
  return std::nullopt;
}

Inbound::Step Inbound::take_notice(Notice notice) noexcept {
  switch (notice) {
    case Notice::window: outbound_.set_window(frame_.offset); break;
    case Notice::closing: peer_closing_ = true; break;
    case Notice::disconnect: return Stop::disconnect;
    case Notice::discarding:
      // If both ends drop requests, each could wait for ever for a response that will not come.
      peer_discarding_ = true;
      if (discarding_) return Stop::disconnect;
  }
  return std::nullopt;
}

// Consumers spin on the last bytes of a message, so those are held back until the whole frame has
// arrived, and are then stored in order.
Inbound::Step Inbound::continue_frame(Bytes& input) noexcept {
  const std::size_t left = frame_.payload - done_;
  const std::size_t rest = left + trailer_size(frame_.payload);
  if (input.size() < rest) {
    const std::size_t count = std::min(input.size(), left - std::min(left, soft::tail_size));
    target_.write(input.first(count));
    placed(count);
    input = input.subspan(count);
    return Stop::need_input;
  }
  target_.write_last(input.first(left));
  input = input.subspan(rest);
  in_frame_ = false;
  return end_data_frame();
}

soft::Cursor::Described Inbound::destination(std::span<iovec> vectors) noexcept {
  if (!in_frame_ || frame_.payload - done_ <= soft::tail_size || locate_target()) return {};
  return target_.describe(frame_.payload - done_ - soft::tail_size, vectors);
}

Inbound::Step Inbound::check_order() noexcept {
  if (is_tagged(frame_.opcode)) return std::nullopt;
  const Queue queue = queue_of(frame_.opcode);
  if (frame_.number != next_number(queue)) return malformed(Cause::invalid_number);
  const std::uint32_t offset = queue == Queue::send ? send_offset_ : 0;
  if (frame_.offset != offset || (offset != 0 && !is_send(frame_.opcode))) {
    return malformed(Cause::invalid_offset);
  }
  return std::nullopt;
}

Inbound::Step Inbound::locate_target() noexcept {
  if (is_send(frame_.opcode)) return locate_receive();
  if (frame_.opcode == Opcode::read_response) return locate_read_sink();
  const auto grant =
      keys_.check(peer_, frame_.key, frame_.offset, frame_.payload, soft::Access::write);
  if (!grant) return refuse(cause_of(grant.denial, true), soft::describe(grant.denial));
  write_target_ = {reinterpret_cast<std::uintptr_t>(grant.data), frame_.payload, frame_.key};
  target_ = soft::Cursor({&write_target_, 1});
  target_.skip(done_);
  return std::nullopt;
}

Inbound::Step Inbound::locate_receive() noexcept {
  const auto [match, receive] = soft::match_receive(host_, keys_, frame_.offset + frame_.payload);
  if (match == soft::Match::wait) return Stop::stalled;
  if (match != soft::Match::ready) {
    return refuse(match == soft::Match::too_long ? Cause::too_long : Cause::local_catastrophe,
                  "a receive failed");
  }
  target_ = soft::Cursor(receive->segments());
  target_.skip(send_offset_ + done_);
  return std::nullopt;
}

Inbound::Step Inbound::locate_read_sink() noexcept {
  answered_ = outbound_.match_response();
  if (answered_ == Outbound::Answered::nothing) return malformed(Cause::unexpected_opcode);
  if (answered_ == Outbound::Answered::confirmation) {
    if (frame_.payload != 0 || !frame_.last) return malformed(Cause::unspecified);
    return std::nullopt;
  }
  const Work* read = &host_.requests().front();
  const std::uint64_t end = std::uint64_t{response_offset_} + frame_.payload;
  if (read->operation != Operation::read || frame_.key != read_sink_key ||
      frame_.offset != response_offset_ || end > read->length ||
      (frame_.last && end != read->length)) {
    return bad_response();
  }
  if (!keys_.still_registered(*read)) return lost_read_sink();
  target_ = soft::Cursor(read->segments());
  target_.skip(response_offset_ + done_);
  return std::nullopt;
}

std::uint32_t& Inbound::message_offset() noexcept {
  if (is_send(frame_.opcode)) return send_offset_;
  return frame_.opcode == Opcode::write ? write_offset_ : response_offset_;
}

Inbound::Step Inbound::end_data_frame() noexcept {
  std::uint32_t& offset = message_offset();
  offset += frame_.payload;
  if (!frame_.last) return std::nullopt;
  const std::uint32_t length = std::exchange(offset, 0);

  if (frame_.opcode == Opcode::write) {
    last_write_length_ = length;
  } else if (frame_.opcode == Opcode::read_response) {
    outbound_.complete_response(answered_);
  } else {
    Arrival arrival{.length = length, .solicited = solicits(frame_.opcode)};
    if (invalidates(frame_.opcode)) [[unlikely]] {
      const soft::Denial denial = keys_.invalidate(peer_, frame_.key);
      if (denial != soft::Denial::none) {
        return refuse(Cause::cannot_invalidate, "the peer named a key that it may not invalidate");
      }
      arrival.kind = Arrival::Kind::send_invalidate;
      arrival.value = frame_.key;
    }
    ++next_number(Queue::send);
    host_.complete_receive(DAT_DTO_SUCCESS, arrival);
  }
  return std::nullopt;
}

Inbound::Step Inbound::take_message(Bytes payload) noexcept {
  if (frame_.opcode == Opcode::terminate) {
    outbound_.peer_terminated(Terminate::decode(payload));
    return Stop::terminated;
  }
  if (const auto found = notice(); found && awaited_ == Ready::none) return take_notice(*found);
  if (frame_.opcode != Opcode::read_request) bulk_ = false;
  if (const Step stop = check_order()) return stop;

  Step stop;
  if (awaited_ != Ready::none) {
    stop = take_ready(payload.data());
  } else if (frame_.opcode == Opcode::read_request) {
    stop = take_read_request(ReadRequest::decode(payload.data()));
  } else if (frame_.opcode == Opcode::atomic_request) {
    stop = take_atomic_request(payload.data());
  } else if (frame_.opcode == Opcode::atomic_response) {
    stop = take_atomic_response(AtomicResponse::decode(payload.data()));
  } else {
    stop = take_immediate(load<std::uint32_t>(payload.data()));
  }
  if (outbound_.terminated()) return Stop::terminated;
  if (stop != Stop::stalled && !is_tagged(frame_.opcode)) ++next_number(queue_of(frame_.opcode));
  return stop;
}

Inbound::Step Inbound::take_ready(const std::byte* payload) noexcept {
  const Ready awaited = std::exchange(awaited_, Ready::none);
  if (awaited == Ready::read && frame_.opcode == Opcode::read_request) {
    const ReadRequest request = ReadRequest::decode(payload);
    if (request.length != 0) return malformed(Cause::no_matching_ready);
    outbound_.respond({.number = frame_.number, .atomic = false, .read = request});
    return Stop::ready;
  }
  const bool matches = (awaited == Ready::send && frame_.opcode == Opcode::send) ||
                       (awaited == Ready::write && frame_.opcode == Opcode::write);
  if (!matches || !frame_.last || frame_.payload != 0) return malformed(Cause::no_matching_ready);
  return Stop::ready;
}

Inbound::Step Inbound::take_read_request(const ReadRequest& request) noexcept {
  if (!outbound_.can_respond(request.length == 0))
    return refuse(Cause::no_buffer, too_deep, request);
  if (request.length != 0) bulk_ = false;
  const auto grant = keys_.check(peer_, request.source_key, request.source_offset, request.length,
                                 soft::Access::read);
  if (!grant) return refuse(cause_of(grant.denial, false), soft::describe(grant.denial), request);
  outbound_.respond({.number = frame_.number, .atomic = false, .read = request});
  return std::nullopt;
}

Inbound::Step Inbound::take_atomic_request(const std::byte* payload) noexcept {
  const auto request = AtomicRequest::decode(payload);
  if (!request) return malformed(Cause::unexpected_opcode);
  if (!outbound_.can_respond(false)) return refuse(Cause::no_buffer, too_deep);
  const auto grant = keys_.check(peer_, request->key, request->offset, sizeof(std::uint64_t),
                                 soft::Access::atomic);
  if (!grant) return refuse(cause_of(grant.denial, false), soft::describe(grant.denial));
  outbound_.respond({.number = frame_.number,
                     .atomic = true,
                     .result = {request->id, apply(*request, grant.data)}});
  return std::nullopt;
}

Inbound::Step Inbound::take_atomic_response(const AtomicResponse& response) noexcept {
  const Outbound::Answered answered = outbound_.match_response();
  if (answered != Outbound::Answered::oldest_request) return malformed(Cause::unexpected_opcode);
  const Work* atomic = &host_.requests().front();
  if (atomic->operation == Operation::read || response.id != outbound_.awaited_number()) {
    return bad_response();
  }
  if (!keys_.still_registered(*atomic)) return lost_read_sink();
  soft::place(*atomic, std::as_bytes(std::span(&response.original, 1)));
  outbound_.complete_response(answered);
  return std::nullopt;
}

Inbound::Step Inbound::take_immediate(std::uint32_t value) noexcept {
  if (host_.claim_receive() == nullptr) return Stop::stalled;
  host_.complete_receive(DAT_DTO_SUCCESS, {.length = std::exchange(last_write_length_, 0),
                                           .value = value,
                                           .kind = Arrival::Kind::write_immediate,
                                           .solicited = solicits(frame_.opcode)});
  return std::nullopt;
}

Inbound::Stop Inbound::malformed(Cause cause) noexcept {
  std::array<char, 96> why{};
  std::snprintf(why.data(), why.size(), "the peer sent %s", describe(cause));
  outbound_.terminate({cause}, why.data());
  return Stop::terminated;
}

Inbound::Stop Inbound::refuse(Cause cause, std::string_view why,
                              std::optional<ReadRequest> read) noexcept {
  outbound_.terminate({cause, frame_, read}, why);
  return Stop::terminated;
}

Inbound::Stop Inbound::bad_response() noexcept {
  outbound_.terminate({Cause::stream_catastrophe},
                      "the peer sent a response that does not fit its request");
  host_.complete_request(DAT_DTO_ERR_BAD_RESPONSE);
  return Stop::terminated;
}

Inbound::Stop Inbound::lost_read_sink() noexcept {
  outbound_.terminate({Cause::local_catastrophe},
                      "the LMR of a posted read or atomic was freed before its response came");
  host_.complete_request(DAT_DTO_ERR_LOCAL_PROTECTION);
  return Stop::terminated;
}

}  // namespace dapl::tcp
