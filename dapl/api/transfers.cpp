// Posting to an endpoint.

#include "dapl/api/transfers.hpp"

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/short_path.hpp"

namespace dapl::api {
namespace {

template <Operation operation>
DAT_RETURN post_any_message(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  if (operation == Operation::receive)
    return endpoint->post_receive({count, triplets}, cookie, flags);
  return endpoint->post_request({.cookie = cookie.as_64, .operation = operation}, {count, triplets},
                                flags, DAT_INVALID_ARG5);
}

template <Operation operation>
DAT_RETURN post_any_rdma(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                         DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                         DAT_COMPLETION_FLAGS flags) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  return post_rdma(*endpoint, {.cookie = cookie.as_64, .operation = operation}, {count, triplets},
                   remote, DAT_INVALID_ARG5, flags, DAT_INVALID_ARG6);
}

// The second halves of the short posts. They are apart because they call the provider, and so save
// registers, which the first halves then need not.

[[gnu::noinline]] DAT_RETURN announce_receive(Endpoint& endpoint, const Work& work,
                                              Lock& lock) noexcept {
  endpoint.connector().post_receive(work);
  return finish(lock);
}

[[gnu::noinline]] DAT_RETURN start(Endpoint& endpoint, const Work& work, Lock& lock) noexcept {
  endpoint.start_request(work);
  return finish(lock);
}

[[gnu::noinline]] DAT_RETURN send_afresh(Endpoint& endpoint, DAT_LMR_TRIPLET* triplet,
                                         DAT_DTO_COOKIE cookie,
                                         DAT_COMPLETION_FLAGS flags) noexcept {
  DAT_EP_HANDLE handle = endpoint.handle();
  endpoint.lock().unlock();
  return entry<post_any_message<Operation::send>>(handle, 1, triplet, cookie, flags);
}

[[gnu::noinline]] DAT_RETURN send_at_once(Endpoint& endpoint, std::uint64_t address,
                                          DAT_LMR_TRIPLET* triplet, DAT_DTO_COOKIE cookie,
                                          DAT_COMPLETION_FLAGS flags) noexcept {
  if (endpoint.send_at_once(address, *triplet, cookie, flags)) [[likely]] {
    return finish(endpoint.lock());
  }
  return send_afresh(endpoint, triplet, cookie, flags);
}

[[gnu::always_inline]] inline bool is_usual(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                            std::uint32_t flags, bool is_request) noexcept {
  constexpr std::uint32_t suppress = DAT_COMPLETION_SUPPRESS_FLAG;
  if (count != 1 || triplets == nullptr) [[unlikely]] {
    return false;
  }
  if ((flags & ~(is_request ? suppress : 0)) == 0) [[likely]] {
    return true;
  }
  // Beside the flag that suppresses success, the unsignalled one changes nothing.
  return is_request && flags == (suppress | DAT_COMPLETION_UNSIGNALLED_FLAG);
}

DAT_RETURN ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                        DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept {
  constexpr auto general = entry<post_any_message<Operation::receive>>;
  if (!is_usual(count, triplets, flags, false))
    return general(handle, count, triplets, cookie, flags);
  if (const ShortPath<Endpoint> endpoint{handle}) [[likely]] {
    if (const Work* work = endpoint->prepare<Operation::receive>(*triplets, cookie, 0)) [[likely]] {
      if (endpoint->start_receive()) return announce_receive(*endpoint, *work, endpoint.lock());
      return finish(endpoint.lock());
    }
    handle = endpoint.decline();
  }
  return general(handle, 1, triplets, cookie, flags);
}

DAT_RETURN ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                        DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept {
  constexpr auto general = entry<post_any_message<Operation::send>>;
  if (!is_usual(count, triplets, flags, true))
    return general(handle, count, triplets, cookie, flags);
  if (const ShortPath<Endpoint> endpoint{handle}) [[likely]] {
    if (std::uint64_t address = 0; endpoint->may_send_at_once(*triplets)) [[likely]] {
      if (endpoint->resolve_one(*triplets, Direction::source, address)) [[likely]] {
        return send_at_once(*endpoint, address, triplets, cookie, flags);
      }
    } else if (const Work* work = endpoint->prepare<Operation::send>(*triplets, cookie, flags)) {
      return start(*endpoint, *work, endpoint.lock());
    }
    handle = endpoint.decline();
  }
  return general(handle, 1, triplets, cookie, flags);
}

template <Operation operation>
DAT_RETURN ep_post_rdma(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                        DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                        DAT_COMPLETION_FLAGS flags) noexcept {
  constexpr auto general = entry<post_any_rdma<operation>>;
  constexpr bool reads = operation == Operation::read;
  if (!is_usual(count, triplets, flags, true) || remote == nullptr ||
      (reads ? remote->segment_length - 1 >= triplets->segment_length
             : remote->segment_length < triplets->segment_length)) [[unlikely]] {
    return general(handle, count, triplets, cookie, remote, flags);
  }
  if (const ShortPath<Endpoint> endpoint{handle}) [[likely]] {
    if (Work* work = endpoint->prepare<operation>(*triplets, cookie, flags)) [[likely]] {
      if (reads) work->length = work->only_segment.length = remote->segment_length;
      work->remote_address = remote->virtual_address;
      work->remote_key = remote->rmr_context;
      return start(*endpoint, *work, endpoint.lock());
    }
    handle = endpoint.decline();
  }
  return general(handle, 1, triplets, cookie, remote, flags);
}

DAT_RETURN ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
                                        DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                        DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                        DAT_RMR_CONTEXT key) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  const Operation operation =
      invalidate != DAT_FALSE ? Operation::send_invalidate : Operation::send;
  return endpoint->post_request({.cookie = cookie.as_64, .operation = operation, .remote_key = key},
                                {count, triplets}, flags, DAT_INVALID_ARG5);
}

DAT_RETURN ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET* sink,
                                    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                    DAT_COMPLETION_FLAGS flags) {
  const WorkerLocked<Endpoint> endpoint(handle);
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
  table.ep_post_send_func = ep_post_send;
  table.ep_post_recv_func = ep_post_recv;
  table.ep_post_rdma_write_func = ep_post_rdma<Operation::write>;
  table.ep_post_rdma_read_func = ep_post_rdma<Operation::read>;
  table.ep_post_send_with_invalidate_func = entry<ep_post_send_with_invalidate>;
  table.ep_post_rdma_read_to_rmr_func = entry<ep_post_rdma_read_to_rmr>;
}

}  // namespace dapl::api
