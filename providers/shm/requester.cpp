#include "providers/shm/requester.hpp"

#include "providers/shm/direct_access.hpp"
#include "providers/shm/tuning.hpp"
#include "providers/soft/matching.hpp"

namespace dapl::shm {
namespace {

Kind kind_of(Operation operation) noexcept {
  switch (operation) {
    case Operation::send_invalidate: return Kind::send_invalidate;
    case Operation::write: return Kind::write;
    case Operation::write_immediate: return Kind::write_immediate;
    case Operation::read: return Kind::read;
    case Operation::fetch_add: return Kind::fetch_add;
    case Operation::compare_swap: return Kind::compare_swap;
    default: return Kind::send;  // the core posts no datagram, bind or receive here
  }
}

bool is_send(const Work& work) noexcept {
  return work.operation == Operation::send || work.operation == Operation::send_invalidate;
}

bool is_short(const Work& work) noexcept {
  if (work.length > max_short || work.segment_count != 1) return false;
  return work.operation == Operation::send
             ? !work.solicited()
             : work.operation == Operation::write || work.operation == Operation::read;
}

}  // namespace

Requester::Requester(Context& context, const Fifo& requests, const Fifo& responses) noexcept
    : requests_(requests, context.peer),
      next_(context.host.requests().head()),
      context_(context),
      queue_(context.host.requests()),
      responses_(responses, context.peer) {}

bool Requester::send_through_arena(Bytes message) noexcept {
  if (!requests_.write_short(Kind::send, nullptr, message)) return false;
  ++sent_;
  context_.peer.notify(on_request);
  return true;
}

// One that fits a cell is the usual request, and takes no call.
template <Kind kind>
[[gnu::always_inline]] inline bool Requester::post_in_cell(const Work& work) noexcept {
  const Bytes payload{work.only_segment.data(), kind == Kind::write ? work.length : 0};
  if (next_ + 1 != queue_.tail() || work.segment_count != 1 || work.fenced() ||
      work.length > max_short || !requests_.fits_cell(sizeof(Target), payload) ||
      context_.peer.asleep()) [[unlikely]] {
    return false;
  }
  const Target target{work.remote_address, work.remote_key, work.length};
  ++next_;
  ++sent_;
  if (kind == Kind::read) ++responses_due_;
  requests_.write_cell(kind, &target, payload);
  context_.peer.notify(on_request);
  return true;
}

void Requester::post(const Work& work) noexcept {
  if (work.operation == Operation::write && post_in_cell<Kind::write>(work)) return;
  if (work.operation == Operation::read && post_in_cell<Kind::read>(work)) return;
  transmit();
}

bool Requester::progress() noexcept {
  bool moved = requests_.zero_copy_pending() && requests_.serve_copy_request();
  if (queue_.head() != next_) {
    moved |= take_responses();
    moved |= retire();
  }
  if (next_ != queue_.tail()) moved |= transmit();
  if (requests_.corrupt()) context_.fail(corrupt_fifo);
  return moved;
}

[[gnu::noinline]] bool Requester::transmit() noexcept {
  const Sequence oldest = queue_.head();
  bool written = false;
  while (next_ != queue_.tail() && !context_.closed()) {
    const Work& work = queue_[next_];
    if (work.fenced() && responses_due_ != 0) break;
    if (!context_.keys.still_registered(work)) [[unlikely]] {
      if (next_ == queue_.head()) check_oldest();
      break;
    }
    if (try_directly(work)) continue;
    const Advance advance = is_short(work) ? write_short(work) : write_fragments(work);
    written |= advance != Advance::none;
    if (advance != Advance::finished) break;
    ++next_;
    ++sent_;
    if (fetches(work.operation)) ++responses_due_;
    if (is_send(work) && queue_.head() + 1 == next_ && zero_copy_span_ == 0) complete_oldest();
  }
  if (written) context_.peer.notify(on_request);
  return written || queue_.head() != oldest;
}

bool Requester::try_directly(const Work& work) noexcept {
  const bool plain = work.operation == Operation::write || work.operation == Operation::read;
  if (next_ != queue_.head() || !plain || work.segment_count != 1 ||
      work.length > tuning::max_direct_access || requests_.within_message() ||
      !context_.peer.asleep() || !all_taken() || !access_directly(context_.peer, work)) {
    return false;
  }
  ++next_;
  complete_oldest();
  return true;
}

Advance Requester::write_short(const Work& work) noexcept {
  const Kind kind = kind_of(work.operation);
  const Bytes payload{work.only_segment.data(), kind == Kind::read ? 0 : work.length};
  const Target target{work.remote_address, work.remote_key, work.length};
  return requests_.write_short(kind, kind == Kind::send ? nullptr : &target, payload)
             ? Advance::finished
             : Advance::none;
}

Advance Requester::write_fragments(const Work& work) noexcept {
  Message message{kind_of(work.operation),
                  static_cast<std::uint8_t>(work.solicited() ? CellHeader::solicited : 0),
                  {.length = work.length},
                  work.segments()};
  if (work.operation != Operation::send) message.header.key = work.remote_key;
  if (!is_send(work)) message.header.address = work.remote_address;
  if (work.operation == Operation::write_immediate) message.header.immediate = work.immediate;
  Operands operands{};
  const Segment carrier{reinterpret_cast<std::uintptr_t>(&operands), sizeof operands, 0};
  if (is_atomic(work.operation)) {
    operands = {work.atomic.add_or_compare, work.atomic.swap};
    message.header.length = sizeof operands;
    message.payload = {&carrier, 1};
  }
  const std::uint32_t zero_copies = requests_.zero_copies_made();
  const Advance advance = requests_.write(message);
  if (requests_.zero_copies_made() != zero_copies) zero_copy_span_ = next_ + 1 - queue_.head();
  return advance;
}

inline void Requester::complete_oldest() noexcept {
  if (zero_copy_span_ != 0) --zero_copy_span_;
  context_.host.complete_request(DAT_DTO_SUCCESS);
}

bool Requester::retire() noexcept {
  const Sequence oldest = queue_.head();
  if (oldest == next_ || fetches(queue_.front().operation) || context_.closed()) return false;
  requests_.read_acks();
  auto finished = static_cast<std::int32_t>(requests_.delivered() - sent_before_oldest());
  for (; queue_.head() != next_; --finished) {
    const Work& work = queue_.front();
    if (finished > 0 ? fetches(work.operation) : !is_send(work) || zero_copy_span_ != 0) break;
    complete_oldest();
  }
  return queue_.head() != oldest;
}

bool Requester::take_responses() noexcept {
  if (responses_due_ == 0 || !responses_.is_new(responses_.peek())) return false;
  const std::uint32_t taken = responses_.take_short<Kind::response>(
      std::min(responses_due_, tuning::batch), [this](
                                                   const Cell& /*cell*/,
                                                   Bytes payload) __attribute__((always_inline)) {
        const Work* work = answered_request(static_cast<std::uint32_t>(payload.size()));
        if (work == nullptr) [[unlikely]] {
          return false;
        }
        soft::place(*work, payload);
        complete_oldest();
        return true;
      });
  responses_due_ -= taken;
  if (taken == 0) return context_.closed() || take_fragments();
  if (responses_.owes_room()) responses_.send_acks();
  return true;
}

[[gnu::noinline]] bool Requester::take_fragments() noexcept {
  bool moved = false;
  for (std::uint32_t left = tuning::batch; left != 0 && responses_due_ != 0; --left) {
    const CellHeader cell = responses_.peek();
    if (!responses_.is_new(cell) || (moved && cell.flags() == CellHeader::short_form)) break;
    const Advance advance = take_fragment(cell);
    moved |= advance != Advance::none;
    if (advance != Advance::finished) break;
    if (responses_.owes_room()) responses_.send_acks();
  }
  if (responses_.owes_acks()) responses_.send_acks();
  return moved;
}

[[gnu::always_inline]] inline const Work* Requester::answered_request(
    std::uint32_t length) noexcept {
  // The peer works in order, so a response vouches for every request before its own.
  if (!fetches(queue_.front().operation)) [[unlikely]] {
    requests_.read_acks();
    while (!fetches(queue_.front().operation)) complete_oldest();
  }
  const Work& work = queue_.front();
  if (length != work.length) [[unlikely]] {
    context_.fail(corrupt_fifo);
    context_.host.complete_request(DAT_DTO_ERR_BAD_RESPONSE);
    return nullptr;
  }
  if (!context_.keys.still_registered(work)) [[unlikely]] {
    check_oldest();
    return nullptr;
  }
  return &work;
}

Advance Requester::take_fragment(CellHeader cell) noexcept {
  const std::optional<Fragment> fragment = responses_.read(cell);
  if (!fragment || cell.kind() != Kind::response) {
    context_.fail(corrupt_fifo);
    return Advance::failed;
  }
  const Work* work = answered_request(fragment->message.length);
  if (work == nullptr) return Advance::failed;
  const Advance advance = responses_.deliver(*fragment, work->segments());
  if (advance == Advance::failed) context_.fail(failed_copy);
  if (advance != Advance::finished) return advance;
  responses_.consume(*fragment);
  if (fragment->last()) {
    --responses_due_;
    complete_oldest();
  }
  return advance;
}

void Requester::check_oldest() noexcept {
  if (context_.closed() || queue_.empty() || context_.keys.still_registered(queue_.front())) return;
  context_.fail("the LMR of a posted request was freed before the request had finished");
  context_.host.complete_request(DAT_DTO_ERR_LOCAL_PROTECTION);
}

void Requester::collect() noexcept {
  while (!context_.closed() && (take_responses() || retire())) {
  }
}

void Requester::blame(Status status) noexcept {
  requests_.read_acks();
  if (!queue_.empty() && sent_before_oldest() == requests_.delivered()) {
    context_.host.complete_request(status);
  }
}

}  // namespace dapl::shm
