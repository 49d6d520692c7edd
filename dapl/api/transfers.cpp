// Posting to an endpoint. The three most common posts first try Endpoint::prepare_simple, and leave
// everything else, errors included, to a second function that is out of line.

#include "dapl/api/transfers.hpp"

#include <mutex>

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"

namespace dapl::api {
namespace {

/// For a post that the simple path declined; it still has the lock.
template <class Post>
[[gnu::noinline]] DAT_RETURN post_checked(const Endpoint& endpoint, Post post) noexcept {
  try {
    return post();
  } catch (...) {
    return report_exception(&endpoint.adapter());
  }
}

/// Posts a send or a receive, if it is a simple one.
template <Operation operation, auto find>
[[gnu::always_inline]] inline bool post_simple(Endpoint& endpoint, Scatter scatter,
                                               DAT_DTO_COOKIE cookie,
                                               DAT_COMPLETION_FLAGS flags) noexcept {
  const Work* work = endpoint.prepare_simple<operation, find>(scatter, cookie, flags);
  if (work == nullptr) [[unlikely]] {
    return false;
  }
  if constexpr (operation == Operation::receive) {
    endpoint.start_receive(*work);
  } else {
    endpoint.start_request(*work);
  }
  return true;
}

template <Operation operation>
[[gnu::noinline]] DAT_RETURN post_locked(Endpoint& endpoint, DAT_COUNT count,
                                         DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                         DAT_COMPLETION_FLAGS flags) noexcept {
  if (post_simple<operation, &KeyTable<Extent>::find>(endpoint, {count, triplets}, cookie, flags)) {
    return DAT_SUCCESS;
  }
  return post_checked(endpoint, [=, &endpoint] {
    if constexpr (operation == Operation::receive) {
      return endpoint.post_receive({count, triplets}, cookie, flags);
    } else {
      return endpoint.post_request({.cookie = cookie.as_64, .operation = operation},
                                   {count, triplets}, flags, DAT_INVALID_ARG5);
    }
  });
}

template <Operation operation>
[[gnu::noinline]] DAT_RETURN lock_and_post(DAT_EP_HANDLE handle, DAT_COUNT count,
                                           DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                           DAT_COMPLETION_FLAGS flags) noexcept {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  return post_locked<operation>(*endpoint, count, triplets, cookie, flags);
}

/// dat_ep_post_send and dat_ep_post_recv. Unlike Locked, it never waits for the lock here, so no
/// argument has to be saved across a call.
template <Operation operation>
DAT_RETURN ep_post(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept {
  const dat::HandleSlot* slot = dat::find_slot(handle);
  if (slot == nullptr || count != 1) [[unlikely]] {
    return lock_and_post<operation>(handle, count, triplets, cookie, flags);
  }
  auto* lock = static_cast<Lock*>(slot->guard.load(std::memory_order_acquire));
  if (lock == nullptr || !lock->try_lock()) [[unlikely]] {
    return lock_and_post<operation>(handle, 1, triplets, cookie, flags);
  }
  const std::lock_guard held(*lock, std::adopt_lock);
  auto* endpoint = object_in<Endpoint>(*slot, *lock);
  if (endpoint == nullptr) [[unlikely]] {
    return stale<Endpoint>();
  }
  if (post_simple<operation, &KeyTable<Extent>::find_at_once>(*endpoint, {1, triplets}, cookie,
                                                              flags)) [[likely]] {
    return DAT_SUCCESS;
  }
  return post_locked<operation>(*endpoint, 1, triplets, cookie, flags);
}

DAT_RETURN ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                              DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                              DAT_COMPLETION_FLAGS flags) noexcept {
  const Locked<Endpoint> locked(handle);
  if (!locked) return stale<Endpoint>();
  Endpoint& endpoint = *locked;
  Work* work = endpoint.prepare_simple<Operation::write>({count, triplets}, cookie, flags);
  if (work != nullptr && remote != nullptr && work->length <= remote->segment_length) [[likely]] {
    work->remote_address = remote->virtual_address;
    work->remote_key = remote->rmr_context;
    endpoint.start_request(*work);
    return DAT_SUCCESS;
  }
  return post_checked(endpoint, [=, &endpoint] {
    return post_rdma(endpoint, {.cookie = cookie.as_64, .operation = Operation::write},
                     {count, triplets}, remote, DAT_INVALID_ARG5, flags, DAT_INVALID_ARG6);
  });
}

DAT_RETURN ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                             DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                             DAT_COMPLETION_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  return post_rdma(*endpoint, {.cookie = cookie.as_64, .operation = Operation::read},
                   {count, triplets}, remote, DAT_INVALID_ARG5, flags, DAT_INVALID_ARG6);
}

DAT_RETURN ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
                                        DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                        DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                        DAT_RMR_CONTEXT key) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  const Operation operation =
      invalidate != DAT_FALSE ? Operation::send_invalidate : Operation::send;
  return endpoint->post_request({.cookie = cookie.as_64, .operation = operation, .remote_key = key},
                                {count, triplets}, flags, DAT_INVALID_ARG5);
}

DAT_RETURN ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET* sink,
                                    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                    DAT_COMPLETION_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  if (sink == nullptr) return bad_argument(DAT_INVALID_ARG2, "the local triplet is null");
  if (const DAT_RETURN refusal = endpoint->check(Input::post_request)) return refusal;
  const DAT_LMR_TRIPLET local = local_triplet_for(endpoint->adapter(), *sink);
  return post_rdma(*endpoint, {.cookie = cookie.as_64, .operation = Operation::read}, {1, &local},
                   remote, DAT_INVALID_ARG4, flags, DAT_INVALID_ARG5);
}

}  // namespace

DAT_RETURN post_rdma(Endpoint& endpoint, const Work& wanted, Scatter scatter,
                     const DAT_RMR_TRIPLET* remote, DAT_RETURN_SUBTYPE remote_argument,
                     DAT_COMPLETION_FLAGS flags, DAT_RETURN_SUBTYPE flags_argument) {
  // With no local segments nothing moves, and consumers then leave the remote triplet out.
  if (scatter.count == 0 && remote == nullptr) {
    return endpoint.post_request(wanted, scatter, flags, flags_argument);
  }
  if (remote == nullptr) return bad_argument(remote_argument, "the remote triplet is null");
  Work work = wanted;
  work.remote_address = remote->virtual_address;
  work.remote_key = remote->rmr_context;
  return endpoint.post_request(work, scatter, flags, flags_argument,
                               scatter.count == 0 ? 0 : remote->segment_length);
}

void install_transfer_calls(DAT_PROVIDER& table) {
  table.ep_post_send_func = ep_post<Operation::send>;
  table.ep_post_recv_func = ep_post<Operation::receive>;
  table.ep_post_rdma_write_func = ep_post_rdma_write;
  table.ep_post_rdma_read_func = entry<ep_post_rdma_read>;
  table.ep_post_send_with_invalidate_func = entry<ep_post_send_with_invalidate>;
  table.ep_post_rdma_read_to_rmr_func = entry<ep_post_rdma_read_to_rmr>;
}

}  // namespace dapl::api
