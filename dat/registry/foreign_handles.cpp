#include "dat/registry/foreign_handles.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "dat/base/diagnostics.hpp"
#include "dat/base/handle_arena.hpp"
#include "dat/registry/locks.hpp"

namespace dat {

namespace {

/// Under data_mutex.
struct ForeignIa {
  DAT_IA_HANDLE pointer;  // null while the number is free
  Provider* leased;
  bool closing;
};

/// Indexed by the consumer's handle, from 1. No pointer is this low, so the two cannot be confused.
constinit std::array<ForeignIa, max_foreign_ias + 1> ias{};
constinit std::atomic<std::size_t> open_count = 0;

std::uintptr_t value_of(DAT_HANDLE handle) { return reinterpret_cast<std::uintptr_t>(handle); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): the result is never followed.
DAT_IA_HANDLE number_at(std::uintptr_t index) { return reinterpret_cast<DAT_IA_HANDLE>(index); }

ForeignIa* find_open(DAT_IA_HANDLE number) {
  if (value_of(number) >= ias.size()) return nullptr;
  ForeignIa& ia = ias[value_of(number)];
  return ia.pointer != nullptr && !ia.closing ? &ia : nullptr;
}

const char* noun_for(DAT_RETURN_SUBTYPE kind) {
  switch (kind) {
    case DAT_INVALID_HANDLE_IA: return "an open IA";
    case DAT_INVALID_HANDLE_EP: return "an endpoint";
    case DAT_INVALID_HANDLE_LMR: return "an LMR";
    case DAT_INVALID_HANDLE_RMR: return "an RMR";
    case DAT_INVALID_HANDLE_PZ: return "a PZ";
    case DAT_INVALID_HANDLE_PSP: return "a PSP";
    case DAT_INVALID_HANDLE_RSP: return "an RSP";
    case DAT_INVALID_HANDLE_CSP: return "a CSP";
    case DAT_INVALID_HANDLE_CR: return "a connection request";
    case DAT_INVALID_HANDLE_CNO: return "a CNO";
    case DAT_INVALID_HANDLE_SRQ: return "an SRQ";
    default: return "a DAT object";
  }
}

}  // namespace

Route route_foreign(DAT_HANDLE handle, DAT_RETURN_SUBTYPE kind) noexcept {
  if (open_count.load(std::memory_order_acquire) == 0) return {};
  if (value_of(handle) < ias.size()) {
    if (kind != DAT_INVALID_HANDLE_IA && kind != DAT_INVALID_HANDLE1) return {};
    const std::lock_guard lock(data_mutex());
    const ForeignIa* ia = find_open(handle);
    return ia == nullptr ? Route{} : Route{ia->leased->table, ia->pointer};
  }
  if (kind == DAT_INVALID_HANDLE_IA || value_of(handle) % alignof(void*) != 0) return {};
  return {*static_cast<const DAT_PROVIDER* const*>(handle), handle};
}

DAT_RETURN refuse_handle(DAT_HANDLE handle, DAT_RETURN_SUBTYPE kind) noexcept {
  if (handle == nullptr) {
    return fail(invalid_handle(kind), "the first argument is null, not the handle of %s",
                noun_for(kind));
  }
  return fail(invalid_handle(kind), "the first argument, %p, is not the handle of %s", handle,
              noun_for(kind));
}

DAT_RETURN convert_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other) noexcept {
  if (other == nullptr) {
    return fail(invalid_parameter(DAT_INVALID_ARG2), "dats_get_ia_handle: the result is null");
  }
  if (const HandleSlot* slot = find_slot(handle)) {
    const DAT_PROVIDER* table = slot->provider.load(std::memory_order_acquire);
    DAT_HANDLE_TYPE type{};
    if (table != nullptr && table->get_handle_type_func(handle, &type) == DAT_SUCCESS &&
        type == DAT_HANDLE_TYPE_IA) {
      *other = handle;
      return DAT_SUCCESS;
    }
  } else if (handle != nullptr) {
    const std::lock_guard lock(data_mutex());
    for (std::size_t index = 1; index < ias.size(); ++index) {
      const DAT_IA_HANDLE pointer = ias[index].pointer;
      if (pointer == nullptr || (handle != pointer && handle != number_at(index))) continue;
      *other = handle == pointer ? number_at(index) : pointer;
      return DAT_SUCCESS;
    }
  }
  return refuse_handle(handle, DAT_INVALID_HANDLE_IA);
}

DAT_IA_HANDLE admit_foreign_ia(DAT_IA_HANDLE ia, Lease& lease) {
  const std::lock_guard lock(data_mutex());
  for (std::size_t index = 1; index < ias.size(); ++index) {
    if (ias[index].pointer != nullptr) continue;
    ias[index] = {ia, lease.release(), false};
    ++open_count;
    return number_at(index);
  }
  return nullptr;
}

Route begin_foreign_close(DAT_IA_HANDLE number) noexcept {
  const std::lock_guard lock(data_mutex());
  ForeignIa* ia = find_open(number);
  if (ia == nullptr) return {};
  ia->closing = true;
  return {ia->leased->table, ia->pointer};
}

void end_foreign_close(DAT_IA_HANDLE number, bool closed) noexcept {
  Lease lease;  // ends after the lock is released
  const std::lock_guard lock(data_mutex());
  ForeignIa& ia = ias[value_of(number)];
  ia.closing = false;
  if (!closed) return;
  lease.reset(std::exchange(ia, {}).leased);
  --open_count;
}

}  // namespace dat
