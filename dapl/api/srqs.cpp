// Calls on shared receive queues.

#include <algorithm>

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/short_path.hpp"
#include "dapl/endpoint/srq.hpp"

namespace dapl::api {
namespace {

/// Throws Error.
void require_within(const Adapter& adapter, const char* name, DAT_COUNT value, DAT_COUNT least,
                    DAT_COUNT limit, DAT_RETURN_SUBTYPE argument) {
  if (value >= least && value <= limit) return;
  throw Error(dat::invalid_parameter(argument),
              "%s: the SRQ's %s cannot be %d: the least is %d and the limit is %d", adapter.label(),
              name, value, least, limit);
}

DAT_RETURN srq_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR* wanted,
                      DAT_SRQ_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  auto* pz = adapter->find<Pz>(pz_handle);
  if (pz == nullptr) return stale<Pz>();
  if (wanted == nullptr) return bad_argument(DAT_INVALID_ARG3, "the attributes are null");
  if (result == nullptr) return null_result(DAT_INVALID_ARG4);
  const Capabilities& limits = adapter->capabilities();
  if (!limits.shared_queues) return not_supported(*adapter, "shared receive queues");
  require_within(*adapter, "max_recv_dtos", wanted->max_recv_dtos, 1, limits.max_shared_queue_depth,
                 DAT_INVALID_ARG3);
  require_within(*adapter, "max_recv_iov", wanted->max_recv_iov, 0,
                 std::min(limits.max_segments, limits.max_shared_queue_segments), DAT_INVALID_ARG3);
  require_within(*adapter, "low_watermark", wanted->low_watermark, 0, wanted->max_recv_dtos,
                 DAT_INVALID_ARG3);

  Srq& srq = adapter->create<Srq>(*pz, wanted->max_recv_dtos, std::max(wanted->max_recv_iov, 1));
  srq.set_low_watermark(wanted->low_watermark);
  *result = srq.handle();
  return DAT_SUCCESS;
}

DAT_RETURN srq_free(DAT_SRQ_HANDLE handle) {
  const Locked<Srq> srq(handle);
  if (!srq) return stale<Srq>();
  if (srq->users() != 0)
    return in_use(*srq, DAT_INVALID_STATE_SRQ_IN_USE, "an EP receives from it");
  srq->adapter().destroy(*srq);
  return DAT_SUCCESS;
}

DAT_RETURN srq_post_any(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                        DAT_DTO_COOKIE cookie) {
  const WorkerLocked<Srq> srq(handle);
  if (!srq) return stale<Srq>();
  return srq->post({count, triplets}, cookie);
}

DAT_RETURN srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                         DAT_DTO_COOKIE cookie) noexcept {
  if (count != 1 || triplets == nullptr) [[unlikely]] {
    return entry<srq_post_any>(handle, count, triplets, cookie);
  }
  if (const ShortPath<Srq> srq{handle}) [[likely]] {
    if (srq->try_post(*triplets, cookie)) return finish(srq.lock());
    handle = srq.decline();
  }
  return entry<srq_post_any>(handle, 1, triplets, cookie);
}

DAT_RETURN srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth) {
  const WorkerLocked<Srq> srq(handle);
  if (!srq) return stale<Srq>();
  require_within(srq->adapter(), "max_recv_dtos", depth, 1,
                 srq->adapter().capabilities().max_shared_queue_depth, DAT_INVALID_ARG2);
  return srq->resize(depth);
}

DAT_RETURN srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT mark) {
  const WorkerLocked<Srq> srq(handle);
  if (!srq) return stale<Srq>();
  require_within(srq->adapter(), "low_watermark", mark, 0, srq->depth(), DAT_INVALID_ARG2);
  srq->set_low_watermark(mark);
  return DAT_SUCCESS;
}

}  // namespace

void install_srq_calls(DAT_PROVIDER& table) {
  table.srq_create_func = entry<srq_create>;
  table.srq_query_func = entry<query<Srq, DAT_SRQ_FIELD_ALL, DAT_SRQ_PARAM_MASK, DAT_SRQ_PARAM>>;
  table.srq_free_func = entry<srq_free>;
  table.srq_post_recv_func = srq_post_recv;
  table.srq_resize_func = entry<srq_resize>;
  table.srq_set_lw_func = entry<srq_set_lw>;
}

}  // namespace dapl::api
