#pragma once

#include <memory>

#include "dapl/ia/adapter.hpp"

namespace dapl {

/// A protection zone.
class Pz final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_PZ;

  explicit Pz(Adapter& adapter) : Object(adapter), zone_(adapter.transport().create_zone()) {}

  Zone& zone() const noexcept { return *zone_; }
  DAT_PZ_PARAM parameters() const noexcept { return {adapter().consumer_handle()}; }

 private:
  std::unique_ptr<Zone> zone_;
};

}  // namespace dapl
