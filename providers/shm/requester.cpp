#include "providers/shm/requester.hpp"

#include "providers/shm/tuning.hpp"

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

}  // namespace

Requester::Requester(Link& link, const Lane& requests, const Lane& responses) noexcept
    : link_(link),
      queue_(link.host.requests()),
      next_(queue_.head()),
      requests_(requests, link.peer, on_request),
      responses_(responses, link.peer),
      first_(next_) {}

bool Requester::progress() noexcept {
  bool moved = requests_.lending() && requests_.run_errand();
  if (queue_.head() != next_) {
    requests_.read_receipts();
    if (responses_due_ != 0) moved |= take_responses();
    moved |= retire();
  }
  moved |= transmit();
  if (requests_.corrupt()) link_.fail(corrupt_lane);
  return moved;
}

bool Requester::transmit() noexcept {
  bool moved = false;
  while (next_ != queue_.tail() && !link_.over()) {
    const Work& work = queue_[next_];
    if (work.fenced() && responses_due_ != 0) break;
    if (!link_.keys.still_registered(work)) [[unlikely]] {
      if (next_ == queue_.head()) check_oldest();
      break;
    }
    const std::uint32_t loans = requests_.loans_made();
    const Advance advance = write(work);
    if (requests_.loans_made() != loans) lenders_ = next_ + 1 - queue_.head();
    moved |= advance != Advance::none;
    if (advance != Advance::finished) break;
    ++next_;
    if (fetches(work.operation)) ++responses_due_;
    retire();
  }
  if (moved) requests_.notify();
  return moved;
}

Advance Requester::write(const Work& work) noexcept {
  if (write_bare(work)) return Advance::finished;
  Message message{
      kind_of(work.operation), flags_of(work), {.length = work.length}, work.segments()};
  if (work.operation == Operation::send) return requests_.write(message);
  message.subject.key = work.remote_key;
  if (work.operation != Operation::send_invalidate) message.subject.address = work.remote_address;
  if (work.operation == Operation::write_immediate) message.subject.immediate = work.immediate;
  if (!is_atomic(work.operation)) return requests_.write(message);

  const Operands operands{work.atomic.add_or_compare, work.atomic.swap};
  const Segment carrier{reinterpret_cast<std::uintptr_t>(&operands), sizeof operands, 0};
  message.subject.length = sizeof operands;
  message.payload = {&carrier, 1};
  return requests_.write(message);
}

bool Requester::delivered(Sequence request) const noexcept {
  return static_cast<std::int32_t>(requests_.delivered() - (request - first_)) > 0;
}

bool Requester::retire() noexcept {
  const Sequence oldest = queue_.head();
  while (queue_.head() != next_ && !link_.over()) {
    const Work& work = queue_.front();
    const bool copied = is_send(work) && lenders_ == 0;
    if (!copied && (fetches(work.operation) || !delivered(queue_.head()))) break;
    if (lenders_ != 0) --lenders_;
    link_.host.complete_request(DAT_DTO_SUCCESS);
  }
  return queue_.head() != oldest;
}

bool Requester::take_responses() noexcept {
  bool moved = false;
  bool consumed = false;
  for (int count = 0; count < tuning::batch && responses_due_ != 0 && !link_.over(); ++count) {
    const Label label = responses_.peek();
    if (!responses_.is_new(label)) break;
    const std::optional<Fragment> fragment = responses_.read(label);
    if (!fragment || label.kind != Kind::response) {
      link_.fail(corrupt_lane);
      break;
    }
    const Advance advance = take_response(*fragment);
    moved |= advance != Advance::none;
    if (advance != Advance::finished) break;
    consumed = true;
  }
  if (consumed) responses_.send_receipts();
  return moved;
}

Advance Requester::take_response(const Fragment& fragment) noexcept {
  // The peer works in order, so a response vouches for every request before its own.
  const auto complete = [this] {
    if (lenders_ != 0) --lenders_;
    link_.host.complete_request(DAT_DTO_SUCCESS);
  };
  if (requests_.lending()) requests_.read_receipts();
  while (!fetches(queue_.front().operation)) complete();

  const Work& work = queue_.front();
  if (fragment.subject.length != work.length) {
    link_.fail(corrupt_lane);
    link_.host.complete_request(DAT_DTO_ERR_BAD_RESPONSE);
    return Advance::failed;
  }
  check_oldest();
  if (link_.over()) return Advance::failed;

  const Advance advance = responses_.deliver(fragment, work.segments());
  if (advance == Advance::failed) link_.fail(failed_copy);
  if (advance != Advance::finished) return advance;
  responses_.consume(fragment);
  if (fragment.last()) {
    --responses_due_;
    complete();
  }
  return advance;
}

void Requester::check_oldest() noexcept {
  if (link_.over() || queue_.empty() || link_.keys.still_registered(queue_.front())) return;
  link_.fail("the LMR of a posted request was freed before the request had finished");
  link_.host.complete_request(DAT_DTO_ERR_LOCAL_PROTECTION);
}

void Requester::settle() noexcept {
  requests_.read_receipts();
  while (take_responses()) {
  }
  retire();
}

void Requester::blame(Status status) noexcept {
  if (!queue_.empty() && queue_.head() - first_ == requests_.delivered()) {
    link_.host.complete_request(status);
  }
}

}  // namespace dapl::shm
