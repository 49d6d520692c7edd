#pragma once

#include <dat2/udat.h>

#include <optional>

#include "dapl/memory/registration.hpp"
#include "dat/base/native.hpp"

namespace dapl {

/// A local memory region.
class Lmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_LMR;

  /// An LMR that is bound and unbound by posted requests.
  struct Fast {
    DAT_COUNT max_pages;
    dat::LmrScope scope;
  };
  /// kDAPL's local key for all memory.
  struct Reserved {};

  Lmr(Adapter& adapter, Pz& pz, DAT_MEM_TYPE type, const DAT_REGION_DESCRIPTION& description,
      const Range& range);
  Lmr(Adapter& adapter, Pz& pz, Fast fast);
  Lmr(Adapter& adapter, Reserved /*unused*/);

  Pz* pz() const noexcept { return pz_.get(); }
  bool is_reserved() const noexcept { return !pz_; }
  const std::optional<Fast>& fast() const noexcept { return fast_; }
  Bindings& bindings() noexcept { return bindings_; }

  /// Null, and the range empty, while a fast one is unbound.
  const Registration* registration() const noexcept;
  Range range() const noexcept;
  DAT_LMR_PARAM parameters() const noexcept;

  /// See Region::quiesce.
  bool quiesce() noexcept;
  void resume() noexcept;

 private:
  Ref<Pz> pz_;
  DAT_MEM_TYPE memory_type_ = DAT_MEM_TYPE_VIRTUAL;
  DAT_REGION_DESCRIPTION description_{};
  char shared_memory_id_[DAT_LMR_COOKIE_SIZE]{};  // NOLINT(modernize-avoid-c-arrays): DAT's type.
  Range range_;
  std::optional<Registration> registration_;
  std::optional<Fast> fast_;
  Bindings bindings_;
};

}  // namespace dapl
