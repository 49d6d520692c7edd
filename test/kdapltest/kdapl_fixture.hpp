// What the tests of the kDAPL library share: two adapters, and endpoints between them.
#pragma once

#include <gtest/gtest.h>

#include <thread>

#include "kdapltest/adapter.hpp"
#include "test/kdapltest/site.hpp"

namespace testing_kdapl {

using kdapltest::Adapter;
using kdapltest::Buffer;
using kdapltest::Handle;
using kdapltest::require;

inline constexpr DAT_RETURN failure(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

/// Takes every kind of event, and starts with upcalls off.
Handle make_evd(const Adapter& adapter);
DAT_EVENT next_event(DAT_EVD_HANDLE evd);
bool is_empty(DAT_EVD_HANDLE evd);

struct End {
  End(const Adapter& adapter, DAT_PZ_HANDLE pz);

  [[nodiscard]] DAT_EVD_HANDLE evd() const { return owned_evd.get(); }
  [[nodiscard]] DAT_EP_HANDLE ep() const { return owned_ep.get(); }

  DAT_RETURN send(DAT_LMR_TRIPLET segment, uint64_t cookie = 0) const;
  DAT_RETURN receive(DAT_LMR_TRIPLET segment, uint64_t cookie = 0) const;
  /// Passes over connection events.
  [[nodiscard]] DAT_DTO_COMPLETION_EVENT_DATA next_completion() const;

  Handle owned_evd;
  Handle owned_ep;
};

class KdaplTest : public testing::TestWithParam<Site> {
 protected:
  struct Pair {
    End near;
    End far;
  };

  /// The near end is in `near_pz`, or else in its adapter's own.
  Pair connect(DAT_PZ_HANDLE near_pz = DAT_HANDLE_NULL);

  const Adapter near_{GetParam().adapter};
  const Adapter far_{GetParam().adapter};
};

}  // namespace testing_kdapl
