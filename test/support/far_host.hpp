// A second host for tests that hold both ends of a connection: another network namespace.
//
// A program that uses this links far_calls.cpp too.
#pragma once

#include <optional>
#include <string>

#include "test/support/adapter.hpp"
#include "test/support/network.hpp"

namespace support {

/// Empty unless the program has set it, before it opens any adapter.
std::optional<NetworkNamespace>& far_host();

/// An IA on the far host, or on this one if there is none.
class FarAdapter : public Adapter {
 public:
  explicit FarAdapter(const std::string& name, Where where = {});

  /// Keeps the calling thread on the far host, if there is one.
  class Visit {
   public:
    Visit();

   private:
    std::optional<NetworkNamespace::Visit> visit_;
  };

  static bool is_far(DAT_IA_HANDLE ia);

 private:
  FarAdapter(const std::string& name, const Visit& visit, Where where);
};

}  // namespace support
