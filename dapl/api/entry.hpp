// The edge of the core: where exceptions become DAT codes, and how the tables are filled.
#pragma once

#include "dapl/ia/adapter.hpp"
#include "dat/base/cancel_state.hpp"
#include "dat/base/native.hpp"

namespace dapl::api {

/// The code for the exception in flight, which becomes the thread's last failure. `locked` is the
/// IA that it concerns, or null.
[[gnu::cold]] DAT_RETURN report_exception(Adapter* locked) noexcept;
/// The same once the call has let go of its lock. `subject` may be any value.
[[gnu::cold]] DAT_RETURN report_exception_about(DAT_HANDLE subject) noexcept;

namespace detail {

template <auto call, class Signature = decltype(call)>
struct Entry;

template <auto call, class Subject, class... Arguments>
struct Entry<call, DAT_RETURN (*)(Subject, Arguments...)> {
  [[gnu::noinline]] static DAT_RETURN guarded(Subject subject, Arguments... arguments) noexcept {
    const dat::CancelState no_cancel;
    try {
      return call(subject, arguments...);
    } catch (...) {
      return report_exception_about(subject);
    }
  }

  // A thread with asynchronous cancellation can be unwound from any instruction of this function,
  // so it has no object with a destructor, and `call` must not be inlined into it.
  static DAT_RETURN cancellable(Subject subject, Arguments... arguments) {
    int type = PTHREAD_CANCEL_DEFERRED;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    pthread_testcancel();
    const DAT_RETURN code = call(subject, arguments...);
    if (type != PTHREAD_CANCEL_DEFERRED) pthread_setcanceltype(type, nullptr);
    return code;
  }
};

}  // namespace detail

/// `call` as a table's slot. Only the fast paths, which throw nothing, go in a table bare.
template <auto call>
inline constexpr auto entry = &detail::Entry<call>::guarded;
/// The same for a wait, through which a cancelled thread has to unwind.
template <auto call>
inline constexpr auto cancellable = &detail::Entry<call>::cancellable;

// Each file of this folder puts its own calls in the tables.
void install_ia_calls(DAT_PROVIDER& table, dat::NativeCalls& native);
void install_event_calls(DAT_PROVIDER& table, dat::NativeCalls& native);
void install_endpoint_calls(DAT_PROVIDER& table, dat::NativeCalls& native);
void install_connection_calls(DAT_PROVIDER& table);
void install_transfer_calls(DAT_PROVIDER& table);
void install_memory_calls(DAT_PROVIDER& table, dat::NativeCalls& native);
void install_binding_calls(DAT_PROVIDER& table, dat::NativeCalls& native);
void install_srq_calls(DAT_PROVIDER& table);
void install_extension_calls(DAT_PROVIDER& table);

}  // namespace dapl::api
