#include "providers/tcp/outbound.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <new>

namespace dapl::tcp {
namespace {

constexpr std::string_view out_of_memory = "there is no memory left for the connection's output";
constexpr std::uint64_t all_bits = ~std::uint64_t{0};

bool uses_receive(const Work& work) noexcept {
  return work.operation == Operation::send || work.operation == Operation::send_invalidate ||
         work.operation == Operation::write_immediate;
}

Opcode send_opcode(const Work& work) noexcept {
  if (work.operation == Operation::send_invalidate) {
    return work.solicited() ? Opcode::send_solicited_invalidate : Opcode::send_invalidate;
  }
  return work.solicited() ? Opcode::send_solicited : Opcode::send;
}

AtomicRequest atomic_request(const Work& work, std::uint32_t id) noexcept {
  const bool adds = work.operation == Operation::fetch_add;
  return {.kind = adds ? AtomicRequest::Kind::fetch_add : AtomicRequest::Kind::compare_swap,
          .id = id,
          .key = work.remote_key,
          .offset = work.remote_address,
          .operand = adds ? work.atomic.add_or_compare : work.atomic.swap,
          .operand_mask = adds ? 0 : all_bits,
          .compare = adds ? 0 : work.atomic.add_or_compare,
          .compare_mask = all_bits};
}

void add_immediate(Batch& batch, Position& at, const Work& work) noexcept {
  batch.add_staged({.opcode = work.solicited() ? Opcode::immediate_solicited : Opcode::immediate,
                    .payload = immediate_size,
                    .number = at.send_number++},
                   [&](std::byte* to) { store(to, std::uint64_t{work.immediate} << 32); });
  at.immediate_next = false;
  ++at.request;
}

Status status_for(Cause cause, const Work& work) noexcept {
  if (is_protection_fault(cause)) return DAT_DTO_ERR_REMOTE_ACCESS;
  if (cause == Cause::no_buffer && uses_receive(work)) return DAT_DTO_ERR_RECEIVER_NOT_READY;
  return DAT_DTO_ERR_REMOTE_RESPONDER;
}

}  // namespace

Cause cause_of(soft::Denial denial, bool tagged) noexcept {
  switch (denial) {
    case soft::Denial::unknown_key: return tagged ? Cause::tagged_invalid_key : Cause::invalid_key;
    case soft::Denial::wrong_zone: return tagged ? Cause::tagged_foreign_key : Cause::foreign_key;
    case soft::Denial::bounds: return tagged ? Cause::tagged_bounds : Cause::bounds;
    case soft::Denial::rights: return Cause::rights;
    default: return Cause::stream_catastrophe;
  }
}

void Outbound::start(const Terms& terms, std::uint32_t payload_limit) noexcept {
  crc_ = terms.crc;
  depths_ = terms.depths;
  payload_limit_ = payload_limit;
  framed_.request = written_ = host_.requests().head();
}

void Outbound::send_empty(Ready kind) noexcept {
  (kind == Ready::send ? framed_.empty_send_due : framed_.empty_write_due) = true;
}

bool Outbound::fill(Batch& batch) noexcept {
  batch.start(crc_);
  Position at = framed_;
  if (remainder_) [[unlikely]] {
    batch.refer(remainder_->bytes());
    batch.mark(at);
  }
  while (batch.has_room() && add_frame(batch, at)) batch.mark(at);
  return batch.size() != 0;
}

// Messages are never interleaved: Soft-iWARP cannot take that.
bool Outbound::add_frame(Batch& batch, Position& at) noexcept {
  if (at.request_offset != 0 || at.immediate_next) return add_request(batch, at);
  if (at.response_offset != 0) return add_response(batch, at);
  if (std::exchange(at.empty_send_due, false)) [[unlikely]] {
    batch.add({.opcode = Opcode::send, .number = at.send_number++}, {});
    return true;
  }
  if (std::exchange(at.empty_write_due, false)) [[unlikely]] {
    // Some cards refuse key 0 even here, where no key is checked.
    batch.add({.opcode = Opcode::write, .key = 1}, {});
    return true;
  }
  if (at.response == responses_queued_) return add_request(batch, at);
  at.response_next = !at.response_next;
  return (!at.response_next && add_request(batch, at)) || add_response(batch, at);
}

bool Outbound::add_request(Batch& batch, Position& at) noexcept {
  const WorkQueue& requests = host_.requests();
  if (at.request == requests.tail() || terminated_) return false;
  const Work& work = requests[at.request];
  if (at.immediate_next) [[unlikely]] {
    add_immediate(batch, at, work);
    return true;
  }
  if (const Verdict verdict = judge(at, work); verdict != Verdict::go) [[unlikely]] {
    if (verdict != Verdict::wait && at.request == requests.head()) fail_oldest(verdict);
    return false;
  }
  if (fetches(work.operation)) {
    add_question(batch, at, work);
  } else {
    add_data(batch, at, work);
  }
  return true;
}

Outbound::Verdict Outbound::judge(const Position& at, const Work& work) const noexcept {
  if (!keys_.still_registered(work)) return Verdict::unregistered;
  const std::uint32_t in_flight = at.request_number - awaited_number();
  if (fetches(work.operation) && in_flight >= depths_.out) {
    return depths_.out == 0 ? Verdict::no_depth : Verdict::wait;
  }
  // A message that has begun holds up the responses too, so it must never wait for the peer.
  if (in_flight == 0 || at.request_offset != 0) return Verdict::go;
  if (work.fenced() || work.operation == Operation::send_invalidate) return Verdict::wait;
  // A read must not see a later write. The responder could ensure that only by copying the whole
  // response, or by ceasing to read, which deadlocks when both ends do it. So the write waits here.
  const bool overlaps =
      work.remote_address < reading_to_ && reading_from_ < work.remote_address + work.length;
  return (is_write(work.operation) || is_atomic(work.operation)) && overlaps ? Verdict::wait
                                                                             : Verdict::go;
}

void Outbound::fail_oldest(Verdict verdict) noexcept {
  const bool unregistered = verdict == Verdict::unregistered;
  terminate({Cause::local_catastrophe},
            unregistered ? "the LMR of a posted request was freed before its data had gone"
                         : "a read or atomic was posted, but max_rdma_read_out here or "
                           "max_rdma_read_in at the peer is 0");
  host_.complete_request(unregistered ? DAT_DTO_ERR_LOCAL_PROTECTION
                                      : DAT_DTO_ERR_REMOTE_RESPONDER);
}

/// The last frame holds the whole tail of its message, which the peer stores in one go.
std::uint16_t Outbound::next_payload(std::uint32_t left) const noexcept {
  if (left <= payload_limit_) return static_cast<std::uint16_t>(left);
  return static_cast<std::uint16_t>(std::min<std::size_t>(payload_limit_, left - soft::tail_size));
}

void Outbound::add_data(Batch& batch, Position& at, const Work& work) const noexcept {
  const std::uint32_t left = work.length - at.request_offset;
  Header header{.payload = next_payload(left), .offset = at.request_offset};
  header.last = header.payload == left;
  if (is_write(work.operation)) {
    header.key = work.remote_key;
    header.offset += work.remote_address;
  } else {
    header.opcode = send_opcode(work);
    header.key = invalidates(header.opcode) ? work.remote_key : 0;
    header.number = at.send_number;
  }
  soft::Cursor source(work.segments());
  source.skip(at.request_offset);
  batch.add(header, source);

  at.request_offset = header.last ? 0 : at.request_offset + header.payload;
  if (!header.last) return;
  if (!is_write(work.operation)) ++at.send_number;
  at.immediate_next = work.operation == Operation::write_immediate;
  if (!at.immediate_next) ++at.request;
}

void Outbound::add_question(Batch& batch, Position& at, const Work& work) noexcept {
  const std::uint32_t number = at.request_number++;
  ++at.request;
  if (number == awaited_number()) {
    reading_from_ = all_bits;
    reading_to_ = 0;
  }
  if (is_atomic(work.operation)) {
    batch.add_staged(
        {.opcode = Opcode::atomic_request, .payload = AtomicRequest::size, .number = number},
        [&](std::byte* to) { atomic_request(work, number).encode(to); });
    return;
  }
  reading_from_ = std::min(reading_from_, work.remote_address);
  reading_to_ = std::max(reading_to_, work.remote_address + work.length);
  const ReadRequest request{read_sink_key, 0, work.length, work.remote_key, work.remote_address};
  batch.add_staged({.opcode = Opcode::read_request, .payload = ReadRequest::size, .number = number},
                   [&](std::byte* to) { request.encode(to); });
}

bool Outbound::add_response(Batch& batch, Position& at) noexcept {
  const Response& response = responses_[at.response & response_mask_];
  if (response.atomic) {
    batch.add_staged({.opcode = Opcode::atomic_response,
                      .payload = AtomicResponse::size,
                      .number = at.atomic_number++},
                     [&](std::byte* to) { response.result.encode(to); });
    ++at.response;
    return true;
  }

  const ReadRequest& read = response.read;
  const std::uint32_t left = read.length - at.response_offset;
  const std::uint16_t payload = next_payload(left);
  const auto grant = keys_.check(peer_, read.source_key, read.source_offset + at.response_offset,
                                 payload, soft::Access::read);
  if (!grant) [[unlikely]] {
    const Header request{
        .opcode = Opcode::read_request, .payload = ReadRequest::size, .number = response.number};
    terminate({cause_of(grant.denial, false), request, read},
              "a key was revoked while the peer was reading with it");
    return false;
  }
  const Segment source{reinterpret_cast<std::uintptr_t>(grant.data), payload, read.source_key};
  batch.add({.opcode = Opcode::read_response,
             .last = payload == left,
             .payload = payload,
             .key = read.sink_key,
             .offset = read.sink_offset + at.response_offset},
            soft::Cursor({&source, 1}));
  at.response_offset = payload == left ? 0 : at.response_offset + payload;
  if (payload == left) ++at.response;
  return true;
}

void Outbound::commit(const Batch& batch, std::size_t count) noexcept {
  const auto marks = batch.marks();
  const auto cut = count == batch.size()
                       ? marks.end()
                       : std::ranges::upper_bound(marks, count, {}, &Batch::Mark::end);
  std::size_t whole = 0;
  if (cut != marks.begin()) {
    whole = cut[-1].end;
    framed_ = cut[-1].position;
    written_ = framed_.request;
    remainder_.reset();
  }
  if (remainder_) {
    remainder_->drop(count);
  } else if (count != whole) {
    remainder_ = buffers_.borrow();
    if (!remainder_) {
      // The stream stops in mid-frame, so nothing at all can follow.
      host_.ended(Outcome::broken, out_of_memory);
      terminated_ = true;
      farewell_.reset();
      responses_queued_ = framed_.response;
      framed_ = {.request = framed_.request, .response = framed_.response};
      return;
    }
    batch.copy(count, cut->end, *remainder_);
    framed_ = cut->position;
  }
  complete_written();
}

void Outbound::complete_written() noexcept {
  const WorkQueue& requests = host_.requests();
  while (!terminated_ && requests.head() != written_ && !fetches(requests.front().operation)) {
    host_.complete_request(DAT_DTO_SUCCESS);
  }
}

void Outbound::complete_awaited() noexcept {
  ++answered_;
  host_.complete_request(DAT_DTO_SUCCESS);
  complete_written();
}

void Outbound::respond(const Response& response) noexcept {
  if (!responses_) [[unlikely]] {
    const std::uint32_t slots = std::bit_ceil<std::uint32_t>(depths_.in);
    responses_.reset(new (std::nothrow) Response[slots]);
    if (!responses_) return terminate({Cause::local_catastrophe}, out_of_memory);
    response_mask_ = slots - 1;
  }
  responses_[responses_queued_++ & response_mask_] = response;
}

void Outbound::terminate(const Terminate& message, std::string_view cause) noexcept {
  if (std::exchange(terminated_, true)) return;
  farewell_ = message;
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
  while (requests.head() != *culprit) host_.complete_request(DAT_DTO_ERR_FLUSHED);
  host_.complete_request(status_for(message.cause, requests.front()));
}

/// A send or write completes once it is written, so the one at fault may well be gone.
std::optional<Sequence> Outbound::find_culprit(const Terminate& message) const noexcept {
  const WorkQueue& requests = host_.requests();
  if (!message.culprit) {
    // Of the requests that are still here, the peer has surely seen only this one.
    const bool plausible = awaited() != nullptr && message.cause != Cause::local_catastrophe;
    return plausible ? std::optional(requests.head()) : std::nullopt;
  }
  const Header& frame = *message.culprit;
  const auto on_queue = [&frame](Queue queue, std::uint32_t number) {
    return !is_tagged(frame.opcode) && queue_of(frame.opcode) == queue && frame.number == number;
  };

  std::uint32_t request_number = awaited_number();
  std::uint32_t send_number = framed_.send_number;
  for (Sequence at = requests.head(); at != framed_.request; ++at) {
    if (uses_receive(requests[at])) --send_number;
  }
  const bool one_begun = framed_.request_offset != 0 || framed_.immediate_next;
  for (Sequence at = requests.head(); at != framed_.request + (one_begun ? 1 : 0); ++at) {
    const Work& work = requests[at];
    if (fetches(work.operation) && on_queue(Queue::request, request_number++)) return at;
    if (uses_receive(work) && on_queue(Queue::send, send_number++)) return at;
    if (is_write(work.operation) && frame.opcode == Opcode::write && frame.key == work.remote_key &&
        frame.offset - work.remote_address < work.length) {
      return at;
    }
  }
  return std::nullopt;
}

BufferPool::Loan Outbound::last_words() noexcept {
  BufferPool::Loan words = std::move(remainder_);
  if (!farewell_) return words;
  if (!words) words = buffers_.borrow();
  if (!words) return words;

  // Every form of the message is a whole number of words, so there is no padding.
  std::array<std::byte, untagged_header_size + Terminate::max_size + crc_size> storage{};
  const auto payload =
      static_cast<std::uint16_t>(farewell_->encode(&storage[untagged_header_size]));
  encode({.opcode = Opcode::terminate, .payload = payload, .number = 1}, storage.data());
  const auto frame = std::span(storage).first(frame_size(storage.data()));
  if (crc_) seal(frame);
  words->append(frame);
  return words;
}

}  // namespace dapl::tcp
