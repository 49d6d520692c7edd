// The refusals that many calls share.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "dapl/ia/adapter.hpp"
#include "dapl/progress/backoff.hpp"

namespace dapl::api {

/// `what` completes "the handle is not ...", as in "a live EP".
[[gnu::cold]] DAT_RETURN bad_handle(DAT_RETURN_SUBTYPE subtype, const char* what) noexcept;
/// `fault` is a whole clause, as in "the result pointer is null".
[[gnu::cold]] DAT_RETURN bad_argument(DAT_RETURN_SUBTYPE argument, const char* fault) noexcept;
[[gnu::cold]] DAT_RETURN null_result(DAT_RETURN_SUBTYPE argument) noexcept;
[[gnu::cold]] DAT_RETURN in_use(const Object& object, DAT_RETURN_SUBTYPE subtype,
                                const char* by) noexcept;
[[gnu::cold]] DAT_RETURN not_supported(const Adapter& adapter, const char* what) noexcept;

[[gnu::cold]] DAT_RETURN stale(DAT_HANDLE_TYPE type) noexcept;
/// The refusal of a handle that is not a live T.
template <class T>
DAT_RETURN stale() noexcept {
  return stale(T::handle_type);
}

/// For a call that takes a handle of any type.
[[gnu::cold]] DAT_RETURN stale_object() noexcept;

/// The subtype of the argument that follows.
constexpr DAT_RETURN_SUBTYPE next(DAT_RETURN_SUBTYPE argument) {
  return static_cast<DAT_RETURN_SUBTYPE>(argument + 1);
}

/// They are the second argument wherever they occur.
DAT_RETURN check_close_flags(DAT_CLOSE_FLAGS flags) noexcept;

/// The "common" calls speak one protocol: TCP, in the family of the IA's address.
DAT_RETURN check_protocol(const Adapter& adapter, const DAT_COMM& comm) noexcept;

/// `size_argument` numbers the size; the pointer follows it.
DAT_RETURN check_private_data(const Adapter& adapter, DAT_COUNT size, const void* data, int limit,
                              DAT_RETURN_SUBTYPE size_argument) noexcept;
inline Bytes bytes_of(DAT_COUNT size, const void* data) noexcept {
  return {static_cast<const std::byte*>(data), static_cast<std::size_t>(size)};
}

/// For a result that the consumer need not ask for.
template <class T, class Value>
void give(T* result, const Value& value) noexcept {
  if (result != nullptr) *result = value;
}

/// Every query fills every field, whatever the mask asks for.
template <class T, std::uint64_t all, class Mask, class Parameters>
DAT_RETURN query(DAT_HANDLE handle, Mask mask, Parameters* parameters) {
  const WorkerLocked<T> object(handle);
  if (!object) return stale<T>();
  if ((static_cast<std::uint64_t>(mask) & ~all) != 0) {
    return bad_argument(DAT_INVALID_ARG2, "the mask has bits that name no field");
  }
  if (parameters == nullptr) return null_result(DAT_INVALID_ARG3);
  *parameters = object->parameters();
  return DAT_SUCCESS;
}

/// Calls `attempt(object, overdue)` until it returns a code. It returns none while a peer's copy is
/// in its way, and the lock is then released for a moment.
template <class T, class Attempt>
DAT_RETURN outwait_copies(DAT_HANDLE handle, Attempt attempt) {
  for (Backoff backoff;; backoff.pause()) {
    const Locked<T> object(handle);
    if (!object) return stale<T>();
    if (const std::optional<DAT_RETURN> code = attempt(*object, backoff.overdue())) return *code;
  }
}

/// Frees an LMR or RMR, whose keys are `memory`. A refusal leaves everything as it was.
template <class Memory>
std::optional<DAT_RETURN> free_once_quiet(Object& object, Memory& memory, bool overdue,
                                          DAT_RETURN_SUBTYPE refusal) {
  if (memory.quiesce()) {
    object.adapter().destroy(object);
    return DAT_SUCCESS;
  }
  if (!overdue) return std::nullopt;
  memory.resume();
  return in_use(object, refusal, "a peer is stalled in the middle of a copy; try again");
}

/// Runs `act` on the object once no call into the consumer is running for it, or can start. From
/// inside such a call it runs `inside` instead.
template <class T, class Act, class Inside>
DAT_RETURN when_quiet(DAT_HANDLE handle, Act act, Inside inside) {
  Caller::Gate gate;
  {
    const Locked<T> object(handle);
    if (!object) return stale<T>();
    if (object->adapter().dispatcher().is_inside(*object)) return inside(*object);
    if (!object->adapter().dispatcher().is_calling_for(*object)) return act(*object);
    gate = object->suspend();
  }
  { const std::lock_guard passed(*gate); }
  const Locked<T> object(handle);
  if (!object) return stale<T>();
  object->adapter().dispatcher().resume(*object);
  return act(*object);
}

}  // namespace dapl::api
