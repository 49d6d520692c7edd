// With --far-host, the second IA of each test is in another network namespace.
#pragma once

#include <string>

#include "test/support/adapter.hpp"

namespace conformance {

/// Throws if the namespace cannot be entered.
void set_far_host(const char* path);

/// Opens an IA on the far host, or on this one if there is none.
class FarAdapter : public support::Adapter {
 public:
  explicit FarAdapter(const std::string& name);
  ~FarAdapter();

 private:
  class Visit;
  FarAdapter(const std::string& name, const Visit& visit);

  DAT_IA_HANDLE opened_ = ia();
};

}  // namespace conformance
