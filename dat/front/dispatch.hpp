// From an exported call to the provider's table.
//
// The files of this folder are compiled once for each library that has their calls, with DAT_FRONT
// naming that library's API. The libraries export the same names, so none of them calls one.
#pragma once

#include "dat/base/codes_1_2.hpp"
#include "dat/base/diagnostics.hpp"
#include "dat/base/handle_arena.hpp"
#include "dat/registry/foreign_handles.hpp"
#include "dat/registry/registry.hpp"

namespace dat {

[[gnu::visibility("hidden")]] inline constexpr Front this_front{DAT_FRONT};

/// A 2.0 code, as this library's consumers know it.
constexpr DAT_RETURN answer(DAT_RETURN code) {
  return this_front.api == udapl_1_2 ? code_to_1_2(code) : code;
}

/// What a call's first argument must be, as the subtype that refuses anything else.
namespace kind {
inline constexpr auto any = DAT_INVALID_HANDLE1;
inline constexpr auto cno = DAT_INVALID_HANDLE_CNO;
inline constexpr auto cr = DAT_INVALID_HANDLE_CR;
inline constexpr auto csp = DAT_INVALID_HANDLE_CSP;
inline constexpr auto ep = DAT_INVALID_HANDLE_EP;
inline constexpr auto evd = DAT_INVALID_HANDLE1;  // the standard names only EVDs with a role
inline constexpr auto ia = DAT_INVALID_HANDLE_IA;
inline constexpr auto lmr = DAT_INVALID_HANDLE_LMR;
inline constexpr auto psp = DAT_INVALID_HANDLE_PSP;
inline constexpr auto pz = DAT_INVALID_HANDLE_PZ;
inline constexpr auto rmr = DAT_INVALID_HANDLE_RMR;
inline constexpr auto rsp = DAT_INVALID_HANDLE_RSP;
inline constexpr auto srq = DAT_INVALID_HANDLE_SRQ;
}  // namespace kind

/// The table behind one of our handles, live or not; null for any other value. The table's
/// functions check the handle's type and liveness.
inline const DAT_PROVIDER* native_table(DAT_HANDLE handle) noexcept {
  const HandleSlot* slot = find_slot(handle);
  return slot == nullptr ? nullptr : slot->provider.load(std::memory_order_acquire);
}

/// As native_table(), but makes no call, and so is null for the later arrays of slots too.
inline const DAT_PROVIDER* usual_table(DAT_HANDLE handle) noexcept {
  if (!lies_in(first_slots, handle)) [[unlikely]] {
    return nullptr;
  }
  return static_cast<const HandleSlot*>(handle)->provider.load(std::memory_order_acquire);
}

/// A foreign provider speaks the consumer's own version, so nothing is translated. The 1.2 table
/// has the same slots as the start of the 2.0 one, with other parameters.
template <auto slot, DAT_RETURN_SUBTYPE which, class... Arguments>
[[gnu::noinline]] DAT_RETURN call_foreign(DAT_HANDLE handle, Arguments... arguments) {
  const Route route = this_front.api == kdapl_2_0 ? Route{} : route_foreign(handle, which);
  if (route.table == nullptr) return answer(refuse_handle(handle, which));
  auto* const untyped = reinterpret_cast<void (*)()>(route.table->*slot);
  if (untyped == nullptr) return fail(not_supported(), "this adapter's provider lacks the call");
  return reinterpret_cast<DAT_RETURN (*)(DAT_HANDLE, Arguments...)>(untyped)(route.handle,
                                                                             arguments...);
}

/// A range check, two loads and a jump.
template <auto slot, DAT_RETURN_SUBTYPE which, class... Arguments>
[[gnu::always_inline]] inline DAT_RETURN call(DAT_HANDLE handle, Arguments... arguments) {
  if (const DAT_PROVIDER* table = native_table(handle)) [[likely]] {
    return answer((table->*slot)(handle, arguments...));
  }
  return call_foreign<slot, which>(handle, arguments...);
}

/// `close` makes the provider's own call, given a Route.
template <class Close>
DAT_RETURN close_foreign(DAT_IA_HANDLE number, Close close) {
  const Route route = begin_foreign_close(number);
  if (route.table == nullptr) return answer(refuse_handle(number, kind::ia));
  const DAT_RETURN code = close(route);
  end_foreign_close(number, code == DAT_SUCCESS);
  return code;
}

}  // namespace dat
