#include "providers/shm/responder.hpp"

#include "providers/shm/tuning.hpp"
#include "providers/soft/matching.hpp"

namespace dapl::shm {
namespace {

Segment segment_of(const void* data, std::uint32_t length, Key key) noexcept {
  return {reinterpret_cast<std::uintptr_t>(data), length, key};
}

}  // namespace

bool Responder::serve() noexcept {
  const bool streaming = std::exchange(streaming_, true);
  bool moved = false;
  // The peer waits for the receipts of everything but bare sends, which it has completed already.
  bool awaited = false;
  wait_ = Wait::nothing;
  for (int count = 0; count < tuning::batch && !link_.over(); ++count) {
    const Label label = requests_.peek();
    if (!requests_.is_new(label)) break;
    const bool bare = requests_.is_bare(label);
    const Advance advance = bare ? take_bare(label) : take(label);
    moved |= advance != Advance::none;
    if (advance != Advance::finished) {
      if (wait_ == Wait::nothing) wait_ = Wait::peer;
      awaited = true;
      break;
    }
    if (label.size > cell_body && requests_.owes_room()) requests_.send_receipts();
    awaited |= !bare;
    // Looking for a second message can cost a cache miss, which a lone one should not wait for.
    if (bare && !streaming) break;
  }
  if (awaited ? requests_.owes_receipts() : requests_.owes_room()) requests_.send_receipts();
  return moved;
}

[[gnu::always_inline]] inline const Work* Responder::match(std::uint32_t length) noexcept {
  const soft::Matched matched = soft::match_receive(link_.host, link_.keys, length);
  if (matched.match == soft::Match::wait) {
    wait_ = Wait::receive;
  } else if (matched.match != soft::Match::ready) [[unlikely]] {
    link_.close(Farewell::could_not_respond);
  }
  return matched.receive;
}

inline Advance Responder::take_bare(Label label) noexcept {
  const Work* receive = match(label.size);
  if (receive == nullptr) return Advance::none;
  soft::place(*receive, requests_.consume_bare(label));
  link_.host.complete_receive(
      DAT_DTO_SUCCESS, {.length = label.size, .solicited = (label.flags & Label::solicited) != 0});
  return Advance::finished;
}

void Responder::deliver_arrived() noexcept {
  for (std::uint32_t cells = 0; cells < request_geometry.cells && !link_.over(); ++cells) {
    const Label label = requests_.peek();
    if (!requests_.is_new(label) || !is_send(label.kind) || (label.flags & Label::lent) != 0) break;
    if ((requests_.is_bare(label) ? take_bare(label) : take(label)) != Advance::finished) break;
  }
  acknowledge();
}

Advance Responder::take(Label label) noexcept {
  const std::optional<Fragment> fragment = requests_.read(label);
  if (!fragment || label.kind == Kind::response) {
    link_.fail(corrupt_lane);
    return Advance::failed;
  }
  Advance advance = Advance::finished;
  if (is_send(label.kind)) {
    advance = take_send(*fragment);
  } else if (label.kind == Kind::write || label.kind == Kind::write_immediate) {
    advance = take_write(*fragment);
  } else if (!serves_reads_) {
    link_.fail("the peer asked for an RDMA read or an atomic, but max_rdma_read_in is 0",
               Farewell::could_not_respond);
    advance = Advance::failed;
  } else if (!peer_gone_) {
    advance = label.kind == Kind::read ? take_read(fragment->subject) : take_atomic(*fragment);
  }
  if (advance == Advance::finished) requests_.consume(*fragment);
  return advance;
}

Advance Responder::take_send(const Fragment& fragment) noexcept {
  const Subject& subject = fragment.subject;
  const Work* receive = match(subject.length);
  if (receive == nullptr) return Advance::none;

  Arrival arrival{.length = subject.length, .solicited = fragment.solicited()};
  if (fragment.label.kind == Kind::send_invalidate && fragment.last()) {
    const soft::Denial denial = link_.keys.invalidate(identity_, subject.key);
    if (denial != soft::Denial::none) return deny(denial);
    arrival.kind = Arrival::Kind::send_invalidate;
    arrival.value = subject.key;
  }
  const Advance advance = deliver(fragment, receive->segments());
  if (advance == Advance::finished && fragment.last()) {
    link_.host.complete_receive(DAT_DTO_SUCCESS, arrival);
  }
  return advance;
}

Advance Responder::take_write(const Fragment& fragment) noexcept {
  const Subject& subject = fragment.subject;
  const soft::Keys::Grant grant = link_.keys.check(identity_, subject.key, subject.address,
                                                   subject.length, soft::Access::write);
  if (!grant) return deny(grant.denial);
  const bool immediate = fragment.label.kind == Kind::write_immediate;
  if (immediate && match(0) == nullptr) return Advance::none;

  const Segment target = segment_of(grant.data, subject.length, subject.key);
  const Advance advance = deliver(fragment, {&target, 1});
  if (advance == Advance::finished && immediate && fragment.last()) {
    link_.host.complete_receive(
        DAT_DTO_SUCCESS,
        {subject.length, subject.immediate, Arrival::Kind::write_immediate, fragment.solicited()});
  }
  return advance;
}

// A read stays at the head of the lane until its memory has been copied, so nothing overtakes it.
Advance Responder::take_read(const Subject& subject) noexcept {
  bool moved = false;
  if (responded_) {
    moved = responses_.run_errand();
    responses_.read_receipts();
  }
  if (!responded_ || responses_.lending()) {
    const soft::Keys::Grant grant = link_.keys.check(identity_, subject.key, subject.address,
                                                     subject.length, soft::Access::read);
    if (!grant) return deny(grant.denial);
    if (!responded_) {
      const Advance advance = respond(segment_of(grant.data, subject.length, subject.key));
      if (advance != Advance::finished) return responses_.run_errand() ? Advance::some : advance;
      moved = true;
    }
  }
  if (responses_.corrupt()) {
    link_.fail(corrupt_lane);
    return Advance::failed;
  }
  responded_ = responses_.lending();
  if (!responded_) return Advance::finished;
  return moved ? Advance::some : Advance::none;
}

Advance Responder::take_atomic(const Fragment& fragment) noexcept {
  if (!old_value_) {
    const soft::Keys::Grant grant =
        link_.keys.check(identity_, fragment.subject.key, fragment.subject.address,
                         sizeof(std::uint64_t), soft::Access::atomic);
    if (!grant) return deny(grant.denial);
    Operands operands{};
    std::memcpy(&operands, requests_.payload(fragment).data(), sizeof operands);
    old_value_ = fragment.label.kind == Kind::fetch_add
                     ? soft::fetch_add(grant.data, operands.add_or_compare)
                     : soft::compare_swap(grant.data, operands.add_or_compare, operands.swap);
  }
  const Advance advance = respond(segment_of(&*old_value_, sizeof(std::uint64_t), 0));
  if (advance == Advance::finished) old_value_.reset();
  return advance;
}

Advance Responder::deliver(const Fragment& fragment, std::span<const Segment> target) noexcept {
  const Advance advance = requests_.deliver(fragment, target);
  if (advance == Advance::failed) link_.fail(failed_copy, Farewell::could_not_respond);
  return advance;
}

Advance Responder::respond(const Segment& memory) noexcept {
  const Advance advance =
      responses_.write({Kind::response, 0, {.length = memory.length}, {&memory, 1}});
  if (advance != Advance::none) responses_.notify();
  if (!responses_.corrupt()) return advance;
  link_.fail(corrupt_lane);
  return Advance::failed;
}

Advance Responder::deny(soft::Denial denial) noexcept {
  link_.fail(soft::describe(denial), denial == soft::Denial::alignment ? Farewell::could_not_respond
                                                                       : Farewell::denied_access);
  return Advance::failed;
}

}  // namespace dapl::shm
