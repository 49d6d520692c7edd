#include "providers/tcp/outbound.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

namespace dapl::tcp {
namespace {

constexpr std::string_view out_of_memory = "there is no memory left for the connection's output";
constexpr std::uint64_t all_bits = ~std::uint64_t{0};

/// A long run of writes is confirmed this often, so that the first complete while the rest go.
constexpr std::uint32_t confirmation_interval = 256 * 1024;

// The bits of Position::due.
constexpr std::uint8_t empty_send_due = 1, empty_write_due = 2;
constexpr std::uint8_t due_bit(Notice notice) noexcept {
  return 4U << (static_cast<std::uint32_t>(notice) - static_cast<std::uint32_t>(Notice::window));
}

bool take_due(Position& at, std::uint8_t bit) noexcept {
  return (std::exchange(at.due, at.due & ~bit) & bit) != 0;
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

/// Adds a request whose payload RDMAP itself defines; `encode(std::byte*)` writes that.
template <class Encode>
void add_rdmap_request(Batch& batch, Position& at, const Header& header, Encode&& encode) noexcept {
  batch.add_staged(header, std::forward<Encode>(encode));
  at.request_bytes += frame_size(header);
}

void add_read_request(Batch& batch, Position& at, const ReadRequest& request) noexcept {
  add_rdmap_request(
      batch, at,
      {.opcode = Opcode::read_request, .payload = ReadRequest::size, .number = at.request_number++},
      [&](std::byte* to) { request.encode(to); });
}

void add_immediate(Batch& batch, Position& at, const Work& work) noexcept {
  add_rdmap_request(batch, at,
                    {.opcode = work.solicited() ? Opcode::immediate_solicited : Opcode::immediate,
                     .payload = immediate_size,
                     .number = at.send_number++},
                    [&](std::byte* to) { store(to, std::uint64_t{work.immediate} << 32); });
  at.immediate_next = false;
  ++at.request;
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
  wire_reads_out_ = terms.wire_reads_out;
  confirms_writes_ = terms.wire_reads_out != 0 && !terms.may_be_soft_iwarp;
  payload_limit_ = payload_limit_for_dapple_ = payload_limit;
  framed_.request = written_ = host_.requests().head();
  if (!terms.may_be_dapple) return;
  peer_kind_ = PeerKind::unknown;
  window_ = window_size;
  notify(Notice::window);
}

void Outbound::send_empty(Ready kind) noexcept {
  framed_.due |= kind == Ready::send ? empty_send_due : empty_write_due;
  if (kind == Ready::send) ++first_send_number_;
}

void Outbound::notify(Notice notice) noexcept {
  if (peer_kind_ != PeerKind::other) framed_.due |= due_bit(notice);
}

void Outbound::grant(std::uint64_t limit) noexcept {
  granted_ = limit;
  notify(Notice::window);
}

void Outbound::peer_is_not_dapple() noexcept {
  peer_kind_ = PeerKind::other;
  window_ = UINT64_MAX;
  framed_.due &= empty_send_due | empty_write_due;
}

void Outbound::fit_frames_to(std::uint32_t segment_size) noexcept {
  constexpr std::uint32_t overhead = untagged_header_size + crc_size;
  const std::uint32_t room = std::max(segment_size & ~3U, min_payload_limit + overhead) - overhead;
  payload_limit_ = std::min(payload_limit_, room);
}

void Outbound::set_window(std::uint64_t limit) noexcept {
  payload_limit_ = payload_limit_for_dapple_;
  peer_kind_ = PeerKind::dapple;
  window_ = std::max(window_, limit);
}

bool Outbound::owes_only_confirmation() const noexcept {
  if (responses_queued_ - framed_.response != 1 || has_own_output()) return false;
  const Response& response = responses_[framed_.response & response_mask_];
  return !response.atomic && response.read.length == 0;
}

bool Outbound::fill(Batch& batch) noexcept {
  batch.start(crc_);
  Position at = framed_;
  if (remainder_) [[unlikely]] {
    batch.add_reference(remainder_->bytes());
    batch.mark(at);
  }
  while (batch.has_room() && add_frame(batch, at)) batch.mark(at);
  return batch.size() != 0;
}

// Only a Dapple peer gets frames in the middle of another message: Soft-iWARP cannot take them.
bool Outbound::add_frame(Batch& batch, Position& at) noexcept {
  const bool in_request = at.request_offset != 0 || at.immediate_next;
  const bool interleaves = peer_kind_ == PeerKind::dapple;
  if (at.due != 0) [[unlikely]] {
    const bool between_messages = !in_request && at.response_offset == 0;
    if ((between_messages || interleaves) && add_empty_message(batch, at)) return true;
  }
  const bool owes_response = at.response != responses_queued_;
  if (in_request) {
    return add_request(batch, at) || (interleaves && owes_response && add_response(batch, at));
  }
  if (at.response_offset != 0) return add_response(batch, at);
  if (!owes_response) return add_request(batch, at);
  at.response_next = !at.response_next;
  return (!at.response_next && add_request(batch, at)) || add_response(batch, at);
}

bool Outbound::add_empty_message(Batch& batch, Position& at) noexcept {
  const auto add = [&batch](const Header& header) {
    batch.add(header, {});
    return true;
  };
  if (take_due(at, empty_send_due))
    return add({.opcode = Opcode::send, .number = at.send_number++});
  if (take_due(at, empty_write_due)) return add({.opcode = Opcode::write, .key = unchecked_key});
  if (take_due(at, due_bit(Notice::window))) return add(header_of(Notice::window, granted_));
  if (take_due(at, due_bit(Notice::closing))) return add(header_of(Notice::closing));

  // The peer may close on reading either of the other two, so what it is owed goes first.
  if (at.response != responses_queued_) return false;
  if (peer_kind_ == PeerKind::unknown) return add_peer_kind_probe(batch, at);
  for (const Notice notice : {Notice::discarding, Notice::disconnect}) {
    if (take_due(at, due_bit(notice))) return add(header_of(notice));
  }
  return false;
}

bool Outbound::add_request(Batch& batch, Position& at) noexcept {
  const WorkQueue& requests = host_.requests();
  if (terminated_) return false;
  if (at.request == requests.tail())
    return at.unconfirmed_bytes != 0 && add_confirmation(batch, at);
  const Work& work = requests[at.request];
  if (at.immediate_next) [[unlikely]] {
    add_immediate(batch, at, work);
    return true;
  }

  const bool may_confirm = at.unconfirmed_bytes != 0 && at.request_offset == 0;
  if (may_confirm && (uses_receive(work) || at.unconfirmed_bytes >= confirmation_interval)) {
    if (add_confirmation(batch, at)) return true;
    // Behind a message that has no receive, a confirmation would wait too, and with it the writes.
    // That cannot happen at a device, which refuses such a message.
    if (uses_receive(work) && peer_kind_ != PeerKind::other) return false;
  }

  if (const Readiness readiness = readiness_of(at, work); readiness != Readiness::go) [[unlikely]] {
    if (may_confirm) return add_confirmation(batch, at);
    if (readiness == Readiness::wait_for_peer_kind) return add_peer_kind_probe(batch, at);
    if (readiness != Readiness::wait && at.request == requests.head()) fail_oldest(readiness);
    return false;
  }
  if (fetches(work.operation)) {
    add_read_or_atomic(batch, at, work);
  } else {
    add_data(batch, at, work);
  }
  return true;
}

Outbound::Readiness Outbound::readiness_of(const Position& at, const Work& work) const noexcept {
  if (!keys_.still_registered(work)) return Readiness::unregistered;
  if (peer_kind_ == PeerKind::unknown && at.request_offset == 0) [[unlikely]] {
    // Only to a Dapple peer can a message pause at the end of the window, so it must fit whole.
    const std::uint64_t most_bytes = 2 * std::uint64_t{work.length} + max_frame_size;
    if (at.request_bytes + most_bytes > window_) return Readiness::wait_for_peer_kind;
  }
  if (at.request_bytes >= window_) return Readiness::wait;
  const std::uint32_t in_flight = consumer_reads_in_flight(at);
  if (fetches(work.operation) && (in_flight >= depths_.out || peer_depth_used_up(at))) {
    return depths_.out == 0 ? Readiness::no_depth : Readiness::wait;
  }
  // A message that has begun may hold up our responses, so it must not wait for the peer's.
  if (in_flight == 0 || at.request_offset != 0) return Readiness::go;
  if (work.fenced() || work.operation == Operation::send_invalidate) return Readiness::wait;
  // A read must not see a later write. The responder could ensure that only by copying the whole
  // response, or by ceasing to read, which deadlocks when both ends do it. So the write waits here.
  if (!is_write(work.operation) && !is_atomic(work.operation)) return Readiness::go;
  const bool overlaps =
      work.remote_address < reading_to_ && reading_from_ < work.remote_address + work.length;
  return overlaps ? Readiness::wait : Readiness::go;
}

bool Outbound::add_confirmation(Batch& batch, Position& at) noexcept {
  if (at.confirmations - confirmations_answered_ == max_confirmations || peer_depth_used_up(at)) {
    return false;
  }
  confirmation_ends_[at.confirmations++ % max_confirmations] = at.request;
  at.unconfirmed_bytes = 0;
  add_read_request(batch, at, {.sink_key = read_sink_key, .source_key = unchecked_key});
  return true;
}

// Makes a silent peer send a frame. A Dapple peer's window notice comes ahead of any response.
bool Outbound::add_peer_kind_probe(Batch& batch, Position& at) noexcept {
  return reads_in_flight(at) == 0 && add_confirmation(batch, at);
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
    // The key of an empty write is never checked, and must not be mistaken for a notice.
    header.key =
        work.length == 0 && is_notice_key(work.remote_key) ? unchecked_key : work.remote_key;
    header.offset += work.remote_address;
  } else {
    header.opcode = send_opcode(work);
    header.key = invalidates(header.opcode) ? work.remote_key : 0;
    header.number = at.send_number;
  }
  soft::Cursor source(work.segments());
  source.skip(at.request_offset);
  batch.add(header, source);
  at.request_bytes += frame_size(header);

  at.request_offset = header.last ? 0 : at.request_offset + header.payload;
  if (!header.last) return;
  if (!is_write(work.operation)) {
    ++at.send_number;
  } else if (confirms_writes_) {
    at.unconfirmed_bytes = static_cast<std::uint32_t>(std::min<std::uint64_t>(
        std::uint64_t{at.unconfirmed_bytes} + work.length + 1, confirmation_interval));
  }
  at.immediate_next = work.operation == Operation::write_immediate;
  if (!at.immediate_next) ++at.request;
}

void Outbound::add_read_or_atomic(Batch& batch, Position& at, const Work& work) noexcept {
  if (consumer_reads_in_flight(at) == 0) {
    reading_from_ = all_bits;
    reading_to_ = 0;
  }
  ++at.request;
  at.unconfirmed_bytes = 0;
  if (is_atomic(work.operation)) {
    const std::uint32_t number = at.request_number++;
    return add_rdmap_request(
        batch, at,
        {.opcode = Opcode::atomic_request, .payload = AtomicRequest::size, .number = number},
        [&](std::byte* to) { atomic_request(work, number).encode(to); });
  }
  reading_from_ = std::min(reading_from_, work.remote_address);
  reading_to_ = std::max(reading_to_, work.remote_address + work.length);
  add_read_request(batch, at,
                   {read_sink_key, 0, work.length, work.remote_key, work.remote_address});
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
    remainder_ = buffers_.acquire();
    if (!remainder_) {
      // The stream stops in mid-frame, so nothing at all can follow.
      host_.ended(Outcome::broken, out_of_memory);
      terminated_ = true;
      own_terminate_.reset();
      responses_queued_ = framed_.response;
      framed_ = {.request = framed_.request, .response = framed_.response};
      return;
    }
    batch.copy(count, cut->end, *remainder_);
    framed_ = cut->position;
  }
  complete_written();
}

bool Outbound::can_respond(bool empty_read) const noexcept {
  if (depths_.in == 0 && !empty_read) return false;
  const std::uint32_t extra = peer_kind_ == PeerKind::dapple ? max_confirmations : 0;
  return responses_queued_ - framed_.response < std::max(depths_.in + extra, 1U);
}

void Outbound::respond(const Response& response) noexcept {
  if (!responses_) [[unlikely]] {
    const std::uint32_t slots = std::bit_ceil(depths_.in + max_confirmations);
    responses_.reset(new (std::nothrow) Response[slots]);
    if (!responses_) return terminate({Cause::local_catastrophe}, out_of_memory);
    response_mask_ = slots - 1;
  }
  responses_[responses_queued_++ & response_mask_] = response;
}

BufferPool::Pointer Outbound::final_output() noexcept {
  BufferPool::Pointer output = std::move(remainder_);
  if (!own_terminate_ && (terminated_ || peer_kind_ == PeerKind::other)) return output;
  if (!output) output = buffers_.acquire();
  if (!output) return output;

  // Every form of either message is a whole number of words, so there is no padding.
  std::array<std::byte, untagged_header_size + Terminate::max_size + crc_size> storage{};
  Header header = header_of(Notice::closing);
  if (own_terminate_) {
    const std::size_t payload = own_terminate_->encode(&storage[untagged_header_size]);
    header = {
        .opcode = Opcode::terminate, .payload = static_cast<std::uint16_t>(payload), .number = 1};
  }
  encode(header, storage.data());
  const auto frame = std::span(storage).first(frame_size(header));
  if (crc_) set_crc(frame);
  output->append(frame);
  return output;
}

}  // namespace dapl::tcp
