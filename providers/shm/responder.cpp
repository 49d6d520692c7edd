#include "providers/shm/responder.hpp"

#include "providers/shm/direct_access.hpp"
#include "providers/shm/tuning.hpp"
#include "providers/soft/matching.hpp"

namespace dapl::shm {
namespace {

Segment segment_of(const void* data, std::uint32_t length, Key key) noexcept {
  return {reinterpret_cast<std::uintptr_t>(data), length, key};
}

}  // namespace

[[gnu::always_inline]] inline const Work* Responder::match(std::uint32_t length) noexcept {
  const soft::Matched matched = soft::match_receive(host_, keys_, length);
  if (matched.match == soft::Match::wait) [[unlikely]] {
    wait_ = Wait::receive;
  } else if (matched.match != soft::Match::ready) [[unlikely]] {
    context_.close(CloseReason::could_not_respond);
  }
  return matched.receive;
}

[[gnu::always_inline]] inline bool Responder::locate(const Target& target, soft::Access access,
                                                     std::byte*& memory) noexcept {
  const soft::Keys::Grant found =
      keys_.check(identity_, target.key, target.address, target.length, access);
  if (!found) [[unlikely]] {
    deny(found.denial);
    return false;
  }
  memory = found.data;
  return true;
}

inline void Responder::offer_grant(Key key) noexcept {
  if (context_.peer.channel().poll_state().armed) grant(context_.peer, keys_, key, serves_reads_);
}

// The peer has completed its short sends, and responses vouch for its reads. It needs their acks
// only to make room.
[[gnu::noinline]] bool Responder::take_short_sends(std::uint32_t most) noexcept {
  const std::uint32_t taken = requests_.take_short<Kind::send>(
      most, [this](const Cell& /*cell*/, Bytes payload) __attribute__((always_inline)) {
        const auto length = static_cast<std::uint32_t>(payload.size());
        const Work* receive = match(length);
        if (receive == nullptr) [[unlikely]] {
          return false;
        }
        soft::place(*receive, payload);
        host_.complete_plain_receive(*receive, length);
        return true;
      });
  short_sends_served_ = taken;
  const bool owes_room = requests_.owes_room();
  caught_up_ = taken != most && !owes_room;
  if (owes_room || context_.closed()) acknowledge();
  return taken != 0 || context_.closed();
}

[[gnu::noinline]] bool Responder::take_short_writes(std::uint32_t most) noexcept {
  requests_.expect_acks();
  Key last_key = 0;
  const std::uint32_t taken = requests_.take_short<Kind::write>(
      most, [ this, &last_key ](const Cell& cell, Bytes payload) __attribute__((always_inline)) {
        auto target = FifoReader::prefix_of<Target>(cell);
        target.length = static_cast<std::uint32_t>(payload.size());
        std::byte* memory = nullptr;
        if (payload.empty() || !locate(target, soft::Access::write, memory)) return false;
        soft::place(memory, payload);
        last_key = target.key;
        return true;
      });
  offer_grant(last_key);
  acknowledge();
  return taken != 0 || context_.closed();
}

[[gnu::noinline]] bool Responder::take_short_reads(std::uint32_t most) noexcept {
  Key last_key = 0;
  const std::uint32_t taken = requests_.take_short<Kind::read>(
      most, [ this, &last_key ](const Cell& cell, Bytes /*none*/) __attribute__((always_inline)) {
        const auto target = FifoReader::prefix_of<Target>(cell);
        std::byte* memory = nullptr;
        if (!serves_reads_ || target.length - 1 >= max_short ||
            !locate(target, soft::Access::read, memory)) {
          return false;
        }
        last_key = target.key;
        // Once the peer has gone, nobody will make room for the response, or wants it.
        if (responses_.write_short(Kind::response, nullptr, {memory, target.length}) ||
            context_.phase == Context::Phase::peer_gone) [[likely]] {
          return true;
        }
        if (!responses_.corrupt()) wait_ = Wait::peer;
        return false;
      });
  offer_grant(last_key);
  if (taken != 0) context_.peer.notify(on_progress);
  if (requests_.owes_room() || context_.closed()) acknowledge();
  return taken != 0 || context_.closed();
}

[[gnu::noinline]] bool Responder::take_fragments() noexcept {
  bool moved = false;
  for (std::uint32_t left = tuning::batch; left != 0; --left) {
    const CellHeader cell = requests_.peek();
    if (!requests_.is_new(cell) || (moved && cell.flags() == CellHeader::short_form)) break;
    const Advance advance = take_fragment(cell);
    moved |= advance != Advance::none;
    if (advance != Advance::finished && wait_ == Wait::nothing) wait_ = Wait::peer;
    if (advance != Advance::finished ||
        context_.peer.channel().poll_state().copied >= tuning::max_step)
      break;
    if (requests_.owes_room()) requests_.send_acks();
  }
  acknowledge();
  return moved;
}

void Responder::deliver_arrived() noexcept {
  for (std::uint32_t cells = 0; cells < cell_count && !context_.closed(); ++cells) {
    const CellHeader cell = requests_.peek();
    if (!requests_.is_new(cell) || !is_send(cell.kind()) ||
        (cell.flags() & CellHeader::zero_copy) != 0) {
      break;
    }
    const bool is_short = cell.flags() == CellHeader::short_form;
    if (is_short ? !take_short_sends(1) : take_fragment(cell) != Advance::finished) break;
  }
  acknowledge();
}

Advance Responder::take_fragment(CellHeader cell) noexcept {
  const Kind kind = cell.kind();
  if (kind >= Kind::read && kind < Kind::response && !serves_reads_) {
    context_.fail("the peer asked for an RDMA read or an atomic, but max_rdma_read_in is 0",
                  CloseReason::could_not_respond);
    return Advance::failed;
  }
  const std::optional<Fragment> fragment = requests_.read(cell);
  if (!fragment || kind == Kind::response) {
    context_.fail(corrupt_fifo);
    return Advance::failed;
  }
  Advance advance = Advance::finished;
  if (is_send(kind)) {
    advance = take_send(*fragment);
  } else if (kind == Kind::write || kind == Kind::write_immediate) {
    advance = take_write(*fragment);
  } else if (context_.phase != Context::Phase::peer_gone) {  // or nobody would take the response
    advance = kind == Kind::read ? take_read(fragment->message) : take_atomic(*fragment);
  }
  if (advance != Advance::finished) return advance;
  if ((kind == Kind::write || kind == Kind::read) && fragment->message.length != 0)
    offer_grant(fragment->message.key);
  requests_.consume(*fragment);
  return advance;
}

Advance Responder::take_send(const Fragment& fragment) noexcept {
  const MessageHeader& message = fragment.message;
  const Work* receive = match(message.length);
  if (receive == nullptr) return Advance::none;

  Arrival arrival{.length = message.length, .solicited = fragment.solicited()};
  if (fragment.cell.kind() == Kind::send_invalidate && fragment.last()) {
    const soft::Denial denial = context_.keys.invalidate(identity_, message.key);
    if (denial != soft::Denial::none) {
      deny(denial);
      return Advance::failed;
    }
    revoke_grant(context_.peer, message.key);
    arrival.kind = Arrival::Kind::send_invalidate;
    arrival.value = message.key;
  }
  const Advance advance = deliver(fragment, receive->segments());
  if (advance == Advance::finished && fragment.last()) {
    context_.host.complete_receive(DAT_DTO_SUCCESS, arrival);
  }
  return advance;
}

Advance Responder::take_write(const Fragment& fragment) noexcept {
  const MessageHeader& message = fragment.message;
  std::byte* memory = nullptr;
  if (!locate({message.address, message.key, message.length}, soft::Access::write, memory)) {
    return Advance::failed;
  }
  const bool immediate = fragment.cell.kind() == Kind::write_immediate;
  if (immediate && match(0) == nullptr) return Advance::none;

  const Segment target = segment_of(memory, message.length, message.key);
  const Advance advance = deliver(fragment, {&target, 1});
  if (advance == Advance::finished && immediate && fragment.last()) {
    context_.host.complete_receive(
        DAT_DTO_SUCCESS,
        {message.length, message.immediate, Arrival::Kind::write_immediate, fragment.solicited()});
  }
  return advance;
}

// A read stays at the head of the FIFO until its memory has been copied, so nothing overtakes it.
Advance Responder::take_read(const MessageHeader& message) noexcept {
  bool moved = false;
  if (responded_) {
    moved = responses_.serve_copy_request();
    responses_.read_acks();
  }
  if (!responded_ || responses_.zero_copy_pending()) {
    std::byte* memory = nullptr;
    if (!locate({message.address, message.key, message.length}, soft::Access::read, memory)) {
      return Advance::failed;
    }
    if (!responded_) {
      const Advance advance = respond(segment_of(memory, message.length, message.key));
      if (advance != Advance::finished)
        return responses_.serve_copy_request() ? Advance::some : advance;
      moved = true;
    }
  }
  if (responses_.corrupt()) {
    context_.fail(corrupt_fifo);
    return Advance::failed;
  }
  responded_ = responses_.zero_copy_pending();
  if (!responded_) return Advance::finished;
  return moved ? Advance::some : Advance::none;
}

Advance Responder::take_atomic(const Fragment& fragment) noexcept {
  if (!old_value_) {
    std::byte* word = nullptr;
    if (!locate({fragment.message.address, fragment.message.key, sizeof(std::uint64_t)},
                soft::Access::atomic, word)) {
      return Advance::failed;
    }
    Operands operands{};
    std::memcpy(&operands, requests_.payload(fragment).data(), sizeof operands);
    old_value_ = fragment.cell.kind() == Kind::fetch_add
                     ? soft::fetch_add(word, operands.add_or_compare)
                     : soft::compare_swap(word, operands.add_or_compare, operands.swap);
  }
  const Advance advance = respond(segment_of(&*old_value_, sizeof(std::uint64_t), 0));
  if (advance == Advance::finished) old_value_.reset();
  return advance;
}

Advance Responder::deliver(const Fragment& fragment, std::span<const Segment> target) noexcept {
  const Advance advance = requests_.deliver(fragment, target);
  if (advance == Advance::failed) context_.fail(failed_copy, CloseReason::could_not_respond);
  return advance;
}

Advance Responder::respond(const Segment& memory) noexcept {
  const Advance advance =
      responses_.write({Kind::response, 0, {.length = memory.length}, {&memory, 1}});
  if (advance != Advance::none) context_.peer.notify(on_progress);
  if (!responses_.corrupt()) return advance;
  context_.fail(corrupt_fifo);
  return Advance::failed;
}

void Responder::deny(soft::Denial denial) noexcept {
  context_.fail(soft::describe(denial), denial == soft::Denial::alignment
                                            ? CloseReason::could_not_respond
                                            : CloseReason::denied_access);
}

}  // namespace dapl::shm
