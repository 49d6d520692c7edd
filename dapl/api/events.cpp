// Calls on EVDs and CNOs.

#include "dapl/api/checks.hpp"
#include "dapl/api/entry.hpp"
#include "dapl/api/short_path.hpp"
#include "dapl/event/evd.hpp"

namespace dapl::api {
namespace {

constexpr std::uint32_t evd_flags =
    DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DEFAULT_FLAG | DAT_EVD_EXTENSION_BASE;

DAT_RETURN check_length(const Adapter& adapter, DAT_COUNT length, DAT_RETURN too_long) {
  if (length > 0 && length <= max_evd_length) return DAT_SUCCESS;
  return dat::fail(length > 0 ? too_long : dat::invalid_parameter(DAT_INVALID_ARG2),
                   "%s: an EVD cannot have length %d: the least is 1 and max_evd_qlen is %d",
                   adapter.label(), length, max_evd_length);
}

DAT_RETURN has_waiter() noexcept {
  return dat::fail(dat::invalid_state(DAT_INVALID_STATE_EVD_WAITER),
                   "another thread is waiting on the EVD");
}

DAT_RETURN evd_create(DAT_IA_HANDLE handle, DAT_COUNT length, DAT_CNO_HANDLE cno_handle,
                      DAT_EVD_FLAGS flags, DAT_EVD_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (const DAT_RETURN refusal =
          check_length(*adapter, length, dat::no_resources(DAT_RESOURCE_TEVD))) {
    return refusal;
  }
  auto* cno = adapter->find<Cno>(cno_handle);
  if (cno == nullptr && cno_handle != DAT_HANDLE_NULL) return stale<Cno>();
  if (flags == 0 || (flags & ~evd_flags) != 0) {
    return bad_argument(DAT_INVALID_ARG4, "the flags name no known kind of event");
  }
  if (result == nullptr) return null_result(DAT_INVALID_ARG5);
  *result = adapter->create<Evd>(length, flags, cno).handle();
  return DAT_SUCCESS;
}

DAT_RETURN evd_free(DAT_EVD_HANDLE handle) {
  const auto free = [](Evd& evd) -> DAT_RETURN {
    if (&evd == evd.adapter().async_evd()) {
      return in_use(evd, DAT_INVALID_STATE_EVD_IN_USE,
                    "it is the async EVD, which ends with its IA");
    }
    if (evd.users() != 0) {
      return in_use(evd, DAT_INVALID_STATE_EVD_IN_USE, "an EP or service point feeds it");
    }
    evd.adapter().destroy(evd);
    return DAT_SUCCESS;
  };
  return when_quiet<Evd>(handle, free, [](const Evd& evd) {
    return in_use(evd, DAT_INVALID_STATE_EVD_IN_USE, "this is its own upcall");
  });
}

/// Takes over the lock, which is held.
[[gnu::noinline]] DAT_RETURN poll_and_dequeue(Evd& evd, DAT_EVENT& event) noexcept {
  Poller& poller = evd.poller();
  Lock& lock = poller.lock();
  std::unique_lock held(lock, std::adopt_lock);
  if (evd.has_waiter()) return has_waiter();
  if (evd.dequeue(event)) return DAT_SUCCESS;
  const bool step_aside = poller.should_step_aside();
  held.unlock();
  // A caller that spins needs no relax(): taking the lock again keeps its looks from running ahead.
  if (step_aside) lock.step_aside();
  return DAT_QUEUE_EMPTY;  // Bare: consumers compare it without masking.
}

[[gnu::noinline]] DAT_RETURN lock_and_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT* event) noexcept {
  WorkerLocked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  if (event == nullptr) return null_result(DAT_INVALID_ARG2);
  return poll_and_dequeue(evd.hand_over(), *event);
}

DAT_RETURN evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT* event) noexcept {
  if (event != nullptr) [[likely]] {
    if (const ShortPath<Evd> evd{handle}) [[likely]] {
      return evd->try_dequeue(event) ? finish(evd.lock()) : poll_and_dequeue(*evd, *event);
    }
  }
  return lock_and_dequeue(handle, event);
}

/// `held` is the EVD if its lock is held, which this takes over, and otherwise null.
[[gnu::noinline]] DAT_RETURN dequeue_any_head(DAT_EVD_HANDLE handle, void* head,
                                              Evd* held) noexcept {
  DAT_EVENT event;
  const DAT_RETURN code =
      held != nullptr ? poll_and_dequeue(*held, event) : lock_and_dequeue(handle, &event);
  if (code == DAT_SUCCESS) std::memcpy(head, &event, dat::event_head_size);
  return code;
}

DAT_RETURN evd_dequeue_head(DAT_EVD_HANDLE handle, void* head) noexcept {
  if (const ShortPath<Evd> evd{handle}) [[likely]] {
    return evd->try_dequeue(head) ? finish(evd.lock()) : dequeue_any_head(nullptr, head, &*evd);
  }
  return dequeue_any_head(handle, head, nullptr);
}

[[gnu::noinline]] DAT_RETURN evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout,
                                      DAT_COUNT threshold, DAT_EVENT* event, DAT_COUNT* more) {
  for (;;) {
    const WorkerLocked<Evd> evd(handle);
    if (!evd) return stale<Evd>();
    if (threshold < 1 || threshold > evd->length()) {
      return bad_argument(DAT_INVALID_ARG3, "the threshold must be from 1 to the EVD's length");
    }
    if (event == nullptr) return null_result(DAT_INVALID_ARG4);
    if (more == nullptr) return null_result(DAT_INVALID_ARG5);
    if (evd->has_waiter()) return has_waiter();
    if (const auto code = evd->wait(timeout, threshold, *event, *more)) return *code;
  }
}

DAT_RETURN evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length) {
  const WorkerLocked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  if (const DAT_RETURN refusal =
          check_length(evd->adapter(), length, dat::invalid_parameter(DAT_INVALID_ARG2))) {
    return refusal;
  }
  return evd->resize(length);
}

DAT_RETURN evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT* event) {
  const WorkerLocked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  if (event == nullptr || event->event_number != DAT_SOFTWARE_EVENT) {
    return bad_argument(DAT_INVALID_ARG2, "the event is not a DAT_SOFTWARE_EVENT");
  }
  if (!evd->takes(DAT_EVD_SOFTWARE_FLAG)) {
    return bad_handle(DAT_INVALID_HANDLE1, "an EVD created with DAT_EVD_SOFTWARE_FLAG");
  }
  return evd->post_software_event(event->event_data.software_event_data.pointer);
}

DAT_RETURN evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle) {
  const Locked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  auto* cno = evd->adapter().find<Cno>(cno_handle);
  if (cno == nullptr && cno_handle != DAT_HANDLE_NULL) return stale<Cno>();
  evd->set_cno(cno);
  return DAT_SUCCESS;
}

template <void (Evd::*set)(bool) noexcept, bool value>
DAT_RETURN evd_switch(DAT_EVD_HANDLE handle) {
  const WorkerLocked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  ((*evd).*set)(value);
  return DAT_SUCCESS;
}

DAT_RETURN evd_set_upcall(DAT_EVD_HANDLE handle, dat::UpcallPolicy policy,
                          const dat::Upcall* upcall, bool include_queued) {
  const auto set = [&](Evd& evd) -> DAT_RETURN {
    evd.set_upcall(policy, upcall, include_queued);
    return DAT_SUCCESS;
  };
  using enum dat::UpcallPolicy;
  if (policy == teardown) {
    return when_quiet<Evd>(handle, set, [](const Evd&) {
      return dat::fail(dat::invalid_state(DAT_INVALID_STATE_EVD_IN_USE),
                       "an upcall cannot tear itself down; use DAT_UPCALL_DISABLE");
    });
  }
  const Locked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  if (policy != disable && policy != single && policy != notify && policy != many) {
    return bad_argument(DAT_INVALID_ARG2, "the upcall policy is unknown");
  }
  return set(*evd);
}

DAT_RETURN evd_get_upcall(DAT_EVD_HANDLE handle, dat::UpcallPolicy* policy, dat::Upcall* upcall) {
  const WorkerLocked<Evd> evd(handle);
  if (!evd) return stale<Evd>();
  *policy = evd->upcall_policy();
  *upcall = evd->upcall();
  return DAT_SUCCESS;
}

DAT_RETURN cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (result == nullptr) return null_result(DAT_INVALID_ARG3);
  *result = adapter->create<Cno>(agent).handle();
  return DAT_SUCCESS;
}

DAT_RETURN cno_fd_create(DAT_IA_HANDLE handle, DAT_FD* descriptor, DAT_CNO_HANDLE* result) {
  const Locked<Adapter> adapter(handle);
  if (!adapter) return stale<Adapter>();
  if (descriptor == nullptr) return null_result(DAT_INVALID_ARG2);
  if (result == nullptr) return null_result(DAT_INVALID_ARG3);
  const Cno& cno = adapter->create<Cno>(Cno::WithDescriptor{});
  *descriptor = cno.parameters().proxy.fd;
  *result = cno.handle();
  return DAT_SUCCESS;
}

DAT_RETURN cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent) {
  const Locked<Cno> cno(handle);
  if (!cno) return stale<Cno>();
  if (cno->has_descriptor() && agent.proxy_agent_func != nullptr) {
    return bad_argument(DAT_INVALID_ARG2, "a CNO that has a descriptor cannot have an agent too");
  }
  cno->set_agent(agent);
  return DAT_SUCCESS;
}

[[gnu::noinline]] DAT_RETURN cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout,
                                      DAT_EVD_HANDLE* evd) {
  const WorkerLocked<Cno> cno(handle);
  if (!cno) return stale<Cno>();
  if (evd == nullptr) return null_result(DAT_INVALID_ARG3);
  return cno->wait(timeout, *evd);
}

DAT_RETURN cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE* evd) {
  const WorkerLocked<Cno> cno(handle);
  if (!cno) return stale<Cno>();
  if (evd == nullptr) return null_result(DAT_INVALID_ARG2);
  *evd = cno->consume();
  return DAT_SUCCESS;
}

DAT_RETURN cno_free(DAT_CNO_HANDLE handle) {
  const auto free = [](Cno& cno) -> DAT_RETURN {
    if (cno.users() != 0 || cno.has_waiters()) {
      return in_use(cno, DAT_INVALID_STATE_CNO_IN_USE,
                    "an EVD points to it or a thread waits on it");
    }
    cno.adapter().destroy(cno);
    return DAT_SUCCESS;
  };
  return when_quiet<Cno>(handle, free, free);
}

}  // namespace

void install_event_calls(DAT_PROVIDER& table, dat::NativeCalls& native) {
  table.evd_create_func = entry<evd_create>;
  table.evd_query_func = entry<query<Evd, DAT_EVD_FIELD_ALL, DAT_EVD_PARAM_MASK, DAT_EVD_PARAM>>;
  table.evd_free_func = entry<evd_free>;
  table.evd_dequeue_func = evd_dequeue;
  table.evd_wait_func = cancellable<evd_wait>;
  table.evd_resize_func = entry<evd_resize>;
  table.evd_post_se_func = entry<evd_post_se>;
  table.evd_modify_cno_func = entry<evd_modify_cno>;
  table.evd_enable_func = entry<evd_switch<&Evd::set_enabled, true>>;
  table.evd_disable_func = entry<evd_switch<&Evd::set_enabled, false>>;
  table.evd_set_unwaitable_func = entry<evd_switch<&Evd::set_waitable, false>>;
  table.evd_clear_unwaitable_func = entry<evd_switch<&Evd::set_waitable, true>>;
  native.evd_dequeue_head = evd_dequeue_head;
  native.evd_set_upcall = entry<evd_set_upcall>;
  native.evd_get_upcall = entry<evd_get_upcall>;

  table.cno_create_func = entry<cno_create>;
  table.cno_fd_create_func = entry<cno_fd_create>;
  // The CNO's masks are numbered 1 to 4 rather than made of bits.
  table.cno_query_func = entry<query<Cno, 0x7, DAT_CNO_PARAM_MASK, DAT_CNO_PARAM>>;
  table.cno_modify_agent_func = entry<cno_modify_agent>;
  table.cno_wait_func = cancellable<cno_wait>;
  table.cno_trigger_func = entry<cno_trigger>;
  table.cno_free_func = entry<cno_free>;
}

}  // namespace dapl::api
