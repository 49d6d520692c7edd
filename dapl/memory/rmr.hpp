#pragma once

#include <dat2/udat.h>

#include "dapl/memory/registration.hpp"

namespace dapl {

/// A remote memory region: a key for part of an LMR, made and revoked by posted requests.
class Rmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_RMR;

  Rmr(Adapter& adapter, Pz& pz, DAT_RMR_SCOPE scope) noexcept
      : Object(adapter), pz_(&pz), scope_(scope) {}

  Pz& pz() const noexcept { return *pz_; }
  DAT_RMR_SCOPE scope() const noexcept { return scope_; }
  Bindings& bindings() noexcept { return bindings_; }

  DAT_RMR_PARAM parameters() const noexcept {
    DAT_RMR_PARAM result{
        .ia_handle = adapter().consumer_handle(), .pz_handle = pz_->handle(), .rmr_scope = scope_};
    if (const Binding* binding = bindings_.current()) {
      result.lmr_triplet = binding->triplet();
      result.mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(binding->range().privileges);
      result.rmr_context = binding->remote_key();
      result.va_type = binding->range().va_type();
    }
    return result;
  }

 private:
  Ref<Pz> pz_;
  DAT_RMR_SCOPE scope_;
  Bindings bindings_;
};

}  // namespace dapl
