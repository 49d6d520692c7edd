#include "dapl/memory/lmr.hpp"

#include <cstring>
#include <limits>

namespace dapl {

Lmr::Lmr(Adapter& adapter, Pz& pz, DAT_MEM_TYPE type, const DAT_REGION_DESCRIPTION& description,
         const Range& range)
    : Object(adapter),
      pz_(&pz),
      memory_type_(type),
      description_(description),
      range_(range),
      registration_(std::in_place, *this, &pz, range, range.rights()) {
  if (type != DAT_MEM_TYPE_SHARED_VIRTUAL) return;
  DAT_LMR_COOKIE& id = description_.for_shared_memory.shared_memory_id;
  std::memcpy(shared_memory_id_, id, sizeof shared_memory_id_);
  id = &shared_memory_id_;
}

Lmr::Lmr(Adapter& adapter, Pz& pz, Fast fast) : Object(adapter), pz_(&pz), fast_(fast) {}

Lmr::Lmr(Adapter& adapter, Reserved /*unused*/)
    : Object(adapter),
      range_{.length = std::numeric_limits<std::uint64_t>::max(),
             .privileges = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG},
      registration_(std::in_place, *this, nullptr, range_, range_.rights()) {}

const Registration* Lmr::registration() const noexcept {
  if (registration_) return &*registration_;
  return bindings_.current() != nullptr ? bindings_.current()->registration() : nullptr;
}

Range Lmr::range() const noexcept {
  return bindings_.current() != nullptr ? bindings_.current()->range() : range_;
}

DAT_LMR_PARAM Lmr::parameters() const noexcept {
  const Range memory = range();
  DAT_LMR_PARAM result{.ia_handle = adapter().consumer_handle(),
                       .mem_type = memory_type_,
                       .region_desc = description_,
                       .length = memory.length,
                       .pz_handle = handle_of(pz()),
                       .mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(memory.privileges),
                       .va_type = memory.va_type(),
                       .registered_size = memory.length,
                       .registered_address = reinterpret_cast<std::uintptr_t>(memory.address)};
  const Registration* registered = registration();
  if (registered == nullptr) return result;
  result.lmr_context = registered->region().local_key();
  if (fast_) {
    result.region_desc.for_va = memory.address;
    result.rmr_context = bindings_.current()->remote_key();
  } else if (memory.rights().any_remote()) {
    result.rmr_context = registered->region().remote_key();
  }
  return result;
}

bool Lmr::quiesce() noexcept {
  return registration_ ? registration_->region().quiesce() : bindings_.quiesce();
}

void Lmr::resume() noexcept {
  registration_ ? registration_->region().resume() : bindings_.resume();
}

}  // namespace dapl
