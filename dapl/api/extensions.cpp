// The operations of the IB extension, which all arrive through one variadic call. Errors number
// the arguments as the macros of dat_ib_extensions.h do.

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/ia.hpp"
#include "dapl/api/transfers.hpp"
#include "dapl/endpoint/datagram_peers.hpp"
#include "dapl/ia/counters.hpp"

namespace dapl::api {
namespace {

class Arguments {
 public:
  explicit Arguments(va_list list) noexcept { va_copy(list_, list); }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() { va_end(list_); }

  template <class T>
  T next() noexcept {
    return va_arg(list_, T);
  }
  DAT_COMPLETION_FLAGS next_flags() noexcept {
    return static_cast<DAT_COMPLETION_FLAGS>(next<int>());
  }
  Scatter next_scatter() noexcept { return {next<DAT_COUNT>(), next<DAT_LMR_TRIPLET*>()}; }

 private:
  va_list list_;
};

DAT_RETURN post_atomic(Endpoint& endpoint, Operation operation, Arguments& arguments) {
  const bool swaps = operation == Operation::compare_swap;
  Work work{.operation = operation};
  work.atomic.add_or_compare = arguments.next<DAT_UINT64>();
  work.atomic.swap = swaps ? arguments.next<DAT_UINT64>() : 0;
  const auto* local = arguments.next<DAT_LMR_TRIPLET*>();
  work.cookie = arguments.next<DAT_DTO_COOKIE>().as_64;
  const auto* remote = arguments.next<DAT_RMR_TRIPLET*>();
  const DAT_COMPLETION_FLAGS flags = arguments.next_flags();

  const DAT_RETURN_SUBTYPE remote_argument = swaps ? DAT_INVALID_ARG6 : DAT_INVALID_ARG5;
  if (local == nullptr) {
    return bad_argument(swaps ? DAT_INVALID_ARG4 : DAT_INVALID_ARG3, "the local triplet is null");
  }
  if (remote == nullptr || remote->virtual_address % sizeof(std::uint64_t) != 0) {
    return bad_argument(remote_argument, "an atomic needs a remote address aligned to 8 bytes");
  }
  const DAT_RMR_TRIPLET word{remote->virtual_address, sizeof(std::uint64_t), remote->rmr_context};
  return post_rdma(endpoint, work, {1, local}, &word, remote_argument, flags,
                   next(remote_argument));
}

DAT_RETURN post_write_immediate(Endpoint& endpoint, Arguments& arguments) {
  Work work{.operation = Operation::write_immediate};
  const Scatter scatter = arguments.next_scatter();
  work.cookie = arguments.next<DAT_DTO_COOKIE>().as_64;
  const auto* remote = arguments.next<DAT_RMR_TRIPLET*>();
  work.immediate = arguments.next<DAT_UINT32>();
  return post_rdma(endpoint, work, scatter, remote, DAT_INVALID_ARG5, arguments.next_flags(),
                   DAT_INVALID_ARG7);
}

DAT_RETURN post_datagram(Endpoint& endpoint, Arguments& arguments) {
  Work work{.operation = Operation::send_datagram};
  const Scatter scatter = arguments.next_scatter();
  const auto* peer = arguments.next<DAT_IB_ADDR_HANDLE*>();
  work.cookie = arguments.next<DAT_DTO_COOKIE>().as_64;
  if (DatagramPeers::of(endpoint)) {
    if (peer == nullptr || peer->ah == nullptr) {
      return bad_argument(DAT_INVALID_ARG4, "the address handle is null");
    }
    work.datagram = {peer->ah, peer->qpn};
  }
  return endpoint.post_request(work, scatter, arguments.next_flags(), DAT_INVALID_ARG6);
}

DAT_RETURN forget_peer(Endpoint& endpoint, DAT_EXTENDED_OP operation, Arguments& arguments) {
  if (!DatagramPeers::of(endpoint)) {
    return dat::fail(dat::not_supported(), "only a UD endpoint has peers to free");
  }
  bool known = false;
  if (operation == DAT_IB_UD_CM_FREE_OP) {
    known = endpoint.connector().drop_private_data(arguments.next<DAT_CONTEXT>().as_ptr);
  } else if (const auto* peer = arguments.next<DAT_IB_ADDR_HANDLE*>()) {
    Connection* const connection = endpoint.connector().connection();
    known = connection != nullptr && connection->forget_peer(peer->ah);
  }
  if (known) return DAT_SUCCESS;
  return bad_argument(DAT_INVALID_ARG2, "it is not from an event of this endpoint, or was freed");
}

DAT_RETURN endpoint_operation(DAT_HANDLE handle, DAT_EXTENDED_OP operation, Arguments& arguments) {
  const WorkerLocked<Endpoint> endpoint(handle);
  if (!endpoint) return stale<Endpoint>();
  switch (operation) {
    case DAT_IB_FETCH_AND_ADD_OP: return post_atomic(*endpoint, Operation::fetch_add, arguments);
    case DAT_IB_CMP_AND_SWAP_OP: return post_atomic(*endpoint, Operation::compare_swap, arguments);
    case DAT_IB_RDMA_WRITE_IMMED_OP: return post_write_immediate(*endpoint, arguments);
    case DAT_IB_UD_SEND_OP: return post_datagram(*endpoint, arguments);
    default: return forget_peer(*endpoint, operation, arguments);
  }
}

DAT_RETURN counter_operation(DAT_HANDLE handle, bool print, Arguments& arguments) {
  const int index = arguments.next<int>();
  DAT_UINT64* const values = print ? nullptr : arguments.next<DAT_UINT64*>();
  const bool reset = arguments.next<int>() != 0;

  CounterSet set;
  {
    const Locked<Object> object(handle);
    if (!object) return stale_object();
    if (!print && values == nullptr) return null_result(DAT_INVALID_ARG3);
    set = read_counters(*object, index, reset);
  }
  if (set.size == 0) return bad_handle(DAT_INVALID_HANDLE1, "an IA, EP or EVD");
  if (index < 0 || index > set.size) return bad_argument(DAT_INVALID_ARG2, "no such counter");

  const bool all = index == set.size;
  if (!print) std::fill_n(values, all ? set.size : 1, 0);
  for (const Counter& counter : set.kept) {
    if (!all && counter.index != index) continue;
    if (!print) {
      values[all ? counter.index : 0] = counter.value;
    } else if (counter.value != 0 || !all) {
      std::printf("%s = %ju\n", counter.name, counter.value);
    }
  }
  return DAT_SUCCESS;
}

DAT_RETURN open_for_query(DAT_NAME_PTR name, Arguments& arguments) {
  auto* result = arguments.next<DAT_IA_HANDLE*>();
  const auto ia_mask = arguments.next<DAT_IA_ATTR_MASK>();
  auto* ia_attributes = arguments.next<DAT_IA_ATTR*>();
  const auto provider_mask = arguments.next<DAT_PROVIDER_ATTR_MASK>();
  auto* provider_attributes = arguments.next<DAT_PROVIDER_ATTR*>();
  if (result == nullptr) return null_result(DAT_INVALID_ARG2);

  DAT_EVD_HANDLE no_async_evd = DAT_EVD_ASYNC_EXISTS;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (const DAT_RETURN refusal = ia_open(name, 0, &no_async_evd, &ia)) return refusal;
  if (const DAT_RETURN refusal =
          ia_query(ia, nullptr, ia_mask, ia_attributes, provider_mask, provider_attributes)) {
    ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    return refusal;
  }
  *result = ia;
  return DAT_SUCCESS;
}

DAT_RETURN extended_operation(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list list) {
  Arguments arguments(list);
  switch (operation) {
    case DAT_IB_FETCH_AND_ADD_OP:
    case DAT_IB_CMP_AND_SWAP_OP:
    case DAT_IB_RDMA_WRITE_IMMED_OP:
    case DAT_IB_UD_SEND_OP:
    case DAT_IB_UD_CM_FREE_OP:
    case DAT_IB_UD_AH_FREE_OP: return endpoint_operation(handle, operation, arguments);
    case DAT_IB_QUERY_COUNTERS_OP:
    case DAT_IB_PRINT_COUNTERS_OP:
      return counter_operation(handle, operation == DAT_IB_PRINT_COUNTERS_OP, arguments);
    // Counters always run.
    case DAT_IB_START_COUNTERS_OP:
    case DAT_IB_STOP_COUNTERS_OP:
      return Locked<Adapter>(handle) ? DAT_RETURN{DAT_SUCCESS} : stale<Adapter>();
    // A registry passes the adapter's name in place of the handle.
    case DAT_IB_OPEN_QUERY_OP: return open_for_query(static_cast<DAT_NAME_PTR>(handle), arguments);
    case DAT_IB_CLOSE_QUERY_OP: return ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
    default: break;
  }
  if (!Locked<Object>(handle)) return stale_object();
  if (operation >= DAT_IB_COLLECTIVE_CREATE_MEMBER_OP &&
      operation <= DAT_IB_COLLECTIVE_BARRIER_OP) {
    return dat::fail(dat::not_supported(), "no adapter has collective operations");
  }
  return bad_argument(DAT_INVALID_ARG2, "the extension has no such operation");
}

}  // namespace

void install_extension_calls(DAT_PROVIDER& table) {
  table.handle_extendedop_func = entry<extended_operation>;
}

}  // namespace dapl::api
