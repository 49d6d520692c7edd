// Where, and for how long, the fault tests run.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "test/faults/require.hpp"
#include "test/support/connection.hpp"

namespace faults {

using namespace support;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

#ifdef __SANITIZE_THREAD__
inline constexpr bool thread_sanitizer = true;
#else
inline constexpr bool thread_sanitizer = false;
#endif
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool address_sanitizer = true;
#else
inline constexpr bool address_sanitizer = false;
#endif

bool in_guest();
/// Whether DAPPLE_LONG is set.
bool long_form();
/// DAPPLE_SEED, or a fixed value in the quick form and a fresh one in the long. It is printed.
std::uint64_t run_seed();
/// Whether DAPPLE_FAR_PEERS is set. Every child process, and the second IA of each ConnectedPair,
/// is then in another network namespace.
bool peers_are_far();
/// Whether this process has a network namespace, or a whole guest, to itself.
bool network_is_private();
inline bool is_soft_iwarp(const std::string& adapter) { return adapter == "siw0"; }

/// How many times to do something, in each form.
struct Rounds {
  unsigned quick, quick_guest, full, full_guest;

  [[nodiscard]] unsigned count() const {
    if (long_form()) return in_guest() ? full_guest : full;
    return in_guest() ? quick_guest : quick;
  }
};

/// A test that runs once for each adapter.
class OnAdapter : public testing::TestWithParam<std::string> {
 protected:
  static const std::string& name() { return GetParam(); }
  static bool is_iwarp_device() { return is_soft_iwarp(name()); }
};

/// The last two arguments of INSTANTIATE_TEST_SUITE_P: tcp, shm and auto, or the guest's two
/// devices.
inline auto every_adapter() {
  return in_guest() ? testing::ValuesIn<std::vector<std::string>>({"rxe0", "siw0"})
                    : testing::ValuesIn<std::vector<std::string>>({"tcp", "shm", "auto"});
}
inline std::string adapter_label(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace faults
