// Calls on an IA, and those that take a handle of any type.

#include "dapl/api/ia.hpp"

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/providers.hpp"
#include "dapl/event/evd.hpp"
#include "dapl/ia/attributes.hpp"
#include "dapl/ia/counters.hpp"
#include "dapl/ia/failure.hpp"

namespace dapl::api {
namespace {

Adapter::AsyncEvdChoice choose_async_evd(DAT_EVD_HANDLE wish, DAT_COUNT length) {
  if (wish == DAT_EVD_ASYNC_EXISTS || wish == DAT_EVD_OUT_OF_SCOPE) return {};
  if (wish != DAT_HANDLE_NULL) {
    const WorkerLocked<Object> object(wish);
    if (object && object->type() == Evd::handle_type &&
        static_cast<Evd&>(*object).takes(DAT_EVD_ASYNC_FLAG)) {
      return {.shared = wish};
    }
    // Consumers reuse one variable across opens, so it may hold the EVD of an IA since closed.
    if (object || dat::find_slot(wish) == nullptr) {
      throw Error(dat::invalid_handle(DAT_INVALID_HANDLE_EVD_ASYNC),
                  "the async EVD is neither DAT_HANDLE_NULL nor that of an open IA");
    }
  }
  if (length <= 0 || length > max_evd_length) {
    throw Error(dat::invalid_parameter(DAT_INVALID_ARG2),
                "the async EVD's length is %d; it must be from 1 to %d", length, max_evd_length);
  }
  return {.length = length};
}

DAT_RETURN set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  const WorkerLocked<Object> object(handle);
  if (!object) return stale_object();
  object->set_context(context);
  return DAT_SUCCESS;
}

DAT_RETURN get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  const WorkerLocked<Object> object(handle);
  if (!object) return stale_object();
  if (context == nullptr) return null_result(DAT_INVALID_ARG2);
  *context = object->context();
  return DAT_SUCCESS;
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  const WorkerLocked<Object> object(handle);
  if (!object) return stale_object();
  if (type == nullptr) return null_result(DAT_INVALID_ARG2);
  *type = object->type();
  return DAT_SUCCESS;
}

/// No adapter of ours fails over to another.
DAT_RETURN ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR /*other*/, DAT_BOOLEAN* related) {
  if (!Locked<Adapter>(handle)) return stale<Adapter>();
  if (related == nullptr) return null_result(DAT_INVALID_ARG3);
  *related = DAT_FALSE;
  return DAT_SUCCESS;
}

DAT_RETURN ia_attributes(DAT_IA_HANDLE handle, dat::NativeAttributes* attributes) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  *attributes = {adapter->capabilities().all_memory, adapter->capabilities().max_region_size};
  return DAT_SUCCESS;
}

DAT_RETURN ia_usage(DAT_IA_HANDLE handle, DAPPLE_USAGE* usage) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (usage == nullptr) return null_result(DAT_INVALID_ARG2);
  *usage = usage_of(*adapter);
  return DAT_SUCCESS;
}

}  // namespace

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE* async_evd,
                   DAT_IA_HANDLE* result) {
  const Provider& provider = provider_named(name);
  if (async_evd == nullptr) return null_result(DAT_INVALID_ARG3);
  if (result == nullptr) return null_result(DAT_INVALID_ARG4);
  const Adapter::AsyncEvdChoice async = choose_async_evd(*async_evd, async_length);
  try {
    std::tie(*result, *async_evd) = Adapter::open(provider, async);
  } catch (...) {
    const Error error = current_error(nullptr);
    return dat::fail(error.code(), "cannot open %s: %s", name, error.what());
  }
  dat::log(dat::Topic::setup, "%s: opened", name);
  return DAT_SUCCESS;
}

DAT_RETURN ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                    DAT_IA_ATTR* ia_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
                    DAT_PROVIDER_ATTR* provider_attributes) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (ia_mask != 0 && ia_attributes == nullptr) return null_result(DAT_INVALID_ARG4);
  if (provider_mask != 0 && provider_attributes == nullptr) return null_result(DAT_INVALID_ARG6);
  give(async_evd, adapter->async_evd_handle());
  if (ia_attributes != nullptr) fill(*ia_attributes, *adapter);
  if (provider_attributes != nullptr) fill(*provider_attributes, *adapter);
  return DAT_SUCCESS;
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (const DAT_RETURN refusal = check_close_flags(flags)) return refusal;
  constexpr DAT_RETURN busy = dat::invalid_state(DAT_INVALID_STATE_IA_IN_USE);
  if (adapter->dispatcher().is_this_thread()) {
    return dat::fail(busy, "%s: cannot close an IA from its own upcall or agent", adapter->label());
  }
  const Object* leftover = flags == DAT_CLOSE_GRACEFUL_FLAG ? adapter->leftover() : nullptr;
  if (leftover != nullptr) {
    return dat::fail(busy, "%s: cannot close gracefully: %s %p has not been freed",
                     adapter->label(), name_of(leftover->type()), leftover->handle());
  }
  dat::log(dat::Topic::setup, "%s: closing", adapter->label());
  adapter.hand_over().close();
  return DAT_SUCCESS;
}

void install_ia_calls(DAT_PROVIDER& table, dat::NativeCalls& native) {
  table.ia_open_func = entry<ia_open>;
  table.ia_query_func = entry<ia_query>;
  table.ia_close_func = entry<ia_close>;
  table.ia_ha_related_func = entry<ia_ha_related>;
  table.set_consumer_context_func = entry<set_consumer_context>;
  table.get_consumer_context_func = entry<get_consumer_context>;
  table.get_handle_type_func = entry<get_handle_type>;
  native.ia_attributes = entry<ia_attributes>;
  native.ia_usage = entry<ia_usage>;
}

}  // namespace dapl::api
