// The calls of DAT 1.2 that take segments or events. None allocates.
#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "dat/front/translation.hpp"
#include "dat/front/types_1_2.hpp"

namespace dat::v1 {

namespace {

constexpr DAT_VLEN max_segment_length = std::numeric_limits<DAT_SEG_LENGTH>::max();

::DAT_LMR_TRIPLET relaid(const DAT_LMR_TRIPLET& segment) {
  return {segment.virtual_address, static_cast<DAT_SEG_LENGTH>(segment.segment_length),
          segment.lmr_context};
}

/// The consumer's segments in the 2.0 layout, on the stack.
class Segments {
 public:
  /// No provider of ours takes more in one operation.
  static constexpr DAT_COUNT capacity = 1024;

  /// A negative count or a null array is left for the provider to refuse.
  DAT_RETURN assign(const DAT_LMR_TRIPLET* segments, DAT_COUNT count) {
    if (segments == nullptr) return DAT_SUCCESS;
    if (count > capacity) [[unlikely]] {
      return fail(invalid_parameter(DAT_INVALID_ARG2), "%d segments are more than the limit of %d",
                  count, capacity);
    }
    for (DAT_COUNT i = 0; i < count; ++i) {
      const DAT_LMR_TRIPLET& segment = segments[i];
      if (segment.segment_length > max_segment_length) [[unlikely]] {
        return fail(error(DAT_LENGTH_ERROR), "segment %d is 4 GiB or longer", i);
      }
      storage_[i] = relaid(segment);
    }
    data_ = storage_.data();
    return DAT_SUCCESS;
  }

  [[nodiscard]] ::DAT_LMR_TRIPLET* data() const { return data_; }

 private:
  ::DAT_LMR_TRIPLET* data_ = nullptr;
  std::array<::DAT_LMR_TRIPLET, capacity> storage_;
};

/// A send or a receive. `rest` is the cookie and, on an endpoint, the flags.
template <auto slot, DAT_RETURN_SUBTYPE which, class... Rest>
[[gnu::noinline]] DAT_RETURN post_any_message(DAT_HANDLE queue, DAT_COUNT count,
                                              DAT_LMR_TRIPLET* segments, Rest... rest) {
  const DAT_PROVIDER* table = native_table(queue);
  if (table == nullptr) return call_foreign<slot, which>(queue, count, segments, rest...);
  Segments local;
  if (const DAT_RETURN code = local.assign(segments, count)) return answer(code);
  return answer((table->*slot)(queue, count, local.data(), rest...));
}

[[gnu::cold, gnu::noinline]] DAT_RETURN refusal(DAT_RETURN code) { return answer(code); }

/// Whether a post has one segment that needs only to be laid out anew, as nearly all have.
[[gnu::always_inline]] inline bool is_usual(DAT_COUNT count, const DAT_LMR_TRIPLET* segments) {
  return __builtin_expect(count == 1 && segments != nullptr && segments->segment_length >> 32 == 0,
                          true);
}

template <auto slot, DAT_RETURN_SUBTYPE which, class... Rest>
[[gnu::always_inline]] inline DAT_RETURN post_message(DAT_HANDLE queue, DAT_COUNT count,
                                                      DAT_LMR_TRIPLET* segments, Rest... rest) {
  const DAT_PROVIDER* table = usual_table(queue);
  if (table == nullptr || !is_usual(count, segments)) [[unlikely]] {
    return post_any_message<slot, which>(queue, count, segments, rest...);
  }
  ::DAT_LMR_TRIPLET local = relaid(*segments);
  const DAT_RETURN code = (table->*slot)(queue, count, &local, rest...);
  return code == DAT_SUCCESS ? code : refusal(code);
}

template <auto slot>
[[gnu::noinline]] DAT_RETURN post_any_rdma(DAT_EP_HANDLE ep, DAT_COUNT count,
                                           DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                           const DAT_RMR_TRIPLET* remote,
                                           DAT_COMPLETION_FLAGS flags) {
  const DAT_PROVIDER* table = native_table(ep);
  if (table == nullptr) {
    return call_foreign<slot, kind::ep>(ep, count, segments, cookie, remote, flags);
  }
  Segments local;
  if (const DAT_RETURN code = local.assign(segments, count)) return answer(code);
  ::DAT_RMR_TRIPLET target{};
  if (remote != nullptr) {
    // A write may go to the start of a longer region. A read of this much is refused.
    const DAT_VLEN length = std::min(remote->segment_length, max_segment_length);
    target = {remote->target_address, static_cast<DAT_SEG_LENGTH>(length), remote->rmr_context};
  }
  return answer(
      (table->*slot)(ep, count, local.data(), cookie, unless_null(remote, target), flags));
}

template <auto slot>
[[gnu::always_inline]] inline DAT_RETURN post_rdma(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                   DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                                   const DAT_RMR_TRIPLET* remote,
                                                   DAT_COMPLETION_FLAGS flags) {
  const DAT_PROVIDER* table = usual_table(ep);
  if (table == nullptr || !is_usual(count, segments) || remote == nullptr ||
      remote->segment_length >> 32 != 0) [[unlikely]] {
    return post_any_rdma<slot>(ep, count, segments, cookie, remote, flags);
  }
  ::DAT_LMR_TRIPLET local = relaid(*segments);
  const ::DAT_RMR_TRIPLET target{remote->target_address,
                                 static_cast<DAT_SEG_LENGTH>(remote->segment_length),
                                 remote->rmr_context};
  const DAT_RETURN code = (table->*slot)(ep, count, &local, cookie, &target, flags);
  return code == DAT_SUCCESS ? code : refusal(code);
}

template <auto slot>
DAT_RETURN synchronize(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  const DAT_PROVIDER* table = native_table(ia);
  if (table == nullptr) return call_foreign<slot, kind::ia>(ia, segments, count);
  if (segments == nullptr || count == 0) return answer((table->*slot)(ia, nullptr, count));
  for (std::span rest(segments, count); !rest.empty();) {
    const std::size_t taken = std::min<std::size_t>(rest.size(), Segments::capacity);
    Segments local;
    DAT_RETURN code = local.assign(rest.data(), static_cast<DAT_COUNT>(taken));
    if (code == DAT_SUCCESS) code = (table->*slot)(ia, local.data(), taken);
    if (code != DAT_SUCCESS) return answer(code);
    rest = rest.subspan(taken);
  }
  return DAT_SUCCESS;
}

/// Turns the head of a 2.0 event into a 1.2 event, where it lies. 2.0 added fields at the end of
/// each kind, and made the length of a completion shorter.
[[gnu::always_inline]] inline void translate(DAT_EVENT& event) {
  using Completion = ::DAT_DTO_COMPLETION_EVENT_DATA;
  static_assert(sizeof event == event_head_size);
  static_assert(offsetof(Completion, status) == offsetof(DAT_DTO_COMPLETION_EVENT_DATA, status));
  if (event.event_number != DAT_DTO_COMPLETION_EVENT) [[unlikely]] {
    // A 2.0 peer's write with immediate data uses up a receive, which must still complete.
    if (event.event_number != DAT_IB_EXTENSION_RANGE_BASE) return;
    event.event_number = DAT_DTO_COMPLETION_EVENT;
  }
  auto& completion = event.event_data.dto_completion_event_data;
  DAT_SEG_LENGTH length = 0;
  std::memcpy(
      &length,
      reinterpret_cast<const std::byte*>(&completion) + offsetof(Completion, transfered_length),
      sizeof length);
  completion.transfered_length = length;
}

[[gnu::always_inline]] inline DAT_RETURN dequeue(const DAT_PROVIDER& table, DAT_EVD_HANDLE evd,
                                                 DAT_EVENT& event) {
  const DAT_RETURN code = native_calls(table).evd_dequeue_head(evd, &event);
  if (code != DAT_SUCCESS) [[unlikely]] {
    return answer(code);
  }
  translate(event);
  return code;
}

[[gnu::noinline]] DAT_RETURN dequeue_any(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  const DAT_PROVIDER* table = native_table(evd);
  if (table == nullptr) return call_foreign<&DAT_PROVIDER::evd_dequeue_func, kind::evd>(evd, event);
  return event != nullptr ? dequeue(*table, evd, *event)
                          : answer(table->evd_dequeue_func(evd, nullptr));
}

}  // namespace

DAT_CALL(ep_post_send, DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post_message<&DAT_PROVIDER::ep_post_send_func, kind::ep>(ep, count, segments, cookie,
                                                                  flags);
}

DAT_CALL(ep_post_recv, DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post_message<&DAT_PROVIDER::ep_post_recv_func, kind::ep>(ep, count, segments, cookie,
                                                                  flags);
}

DAT_CALL(srq_post_recv, DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
         DAT_DTO_COOKIE cookie) {
  return post_message<&DAT_PROVIDER::srq_post_recv_func, kind::srq>(srq, count, segments, cookie);
}

DAT_CALL(ep_post_rdma_write, DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
         DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<&DAT_PROVIDER::ep_post_rdma_write_func>(ep, count, segments, cookie, remote,
                                                           flags);
}

DAT_CALL(ep_post_rdma_read, DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
         DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<&DAT_PROVIDER::ep_post_rdma_read_func>(ep, count, segments, cookie, remote,
                                                          flags);
}

DAT_CALL(lmr_sync_rdma_read, DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronize<&DAT_PROVIDER::lmr_sync_rdma_read_func>(ia, segments, count);
}

DAT_CALL(lmr_sync_rdma_write, DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronize<&DAT_PROVIDER::lmr_sync_rdma_write_func>(ia, segments, count);
}

DAT_CALL(rmr_bind, DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
         DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
         DAT_RMR_CONTEXT* rmr_context) {
  const DAT_PROVIDER* table = native_table(rmr);
  if (table == nullptr) {
    return call_foreign<&DAT_PROVIDER::rmr_bind_func, kind::rmr>(rmr, range, privileges, ep, cookie,
                                                                 flags, rmr_context);
  }
  Segments local;
  if (const DAT_RETURN code = local.assign(range, 1)) return answer(code);
  DAT_LMR_HANDLE lmr = nullptr;
  if (range != nullptr && range->segment_length != 0) {
    const DAT_RETURN code = native_calls(*table).lmr_of_context(rmr, range->lmr_context, &lmr);
    if (code != DAT_SUCCESS) return answer(code);
  }
  const DAT_RETURN code = table->rmr_bind_func(rmr, lmr, local.data(), privileges, DAT_VA_TYPE_VA,
                                               ep, cookie, flags, rmr_context);
  // The 2.0 call has an LMR as its second argument and an address type as its fifth.
  return answer(renumbered(renumbered(code, DAT_INVALID_ARG6, -1), DAT_INVALID_ARG3, -1));
}

DAT_CALL(evd_dequeue, DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  const DAT_PROVIDER* table = usual_table(evd);
  if (table == nullptr || event == nullptr) [[unlikely]] {
    return dequeue_any(evd, event);
  }
  return dequeue(*table, evd, *event);
}

DAT_CALL(evd_wait, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
         DAT_COUNT* more) {
  const DAT_PROVIDER* table = native_table(evd);
  if (table == nullptr) {
    return call_foreign<&DAT_PROVIDER::evd_wait_func, kind::evd>(evd, timeout, threshold, event,
                                                                 more);
  }
  ::DAT_EVENT taken;
  const DAT_RETURN code =
      table->evd_wait_func(evd, timeout, threshold, unless_null(event, taken), more);
  if (code == DAT_SUCCESS && event != nullptr) {
    std::memcpy(event, &taken, sizeof *event);
    translate(*event);
  }
  return answer(code);
}

DAT_CALL(evd_post_se, DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
  const DAT_PROVIDER* table = native_table(evd);
  if (table == nullptr) return call_foreign<&DAT_PROVIDER::evd_post_se_func, kind::evd>(evd, event);
  ::DAT_EVENT posted{};
  if (event != nullptr) {
    posted.event_number = event->event_number;
    posted.event_data.software_event_data.pointer = event->event_data.software_event_data.pointer;
  }
  return answer(table->evd_post_se_func(evd, unless_null(event, posted)));
}

}  // namespace dat::v1
