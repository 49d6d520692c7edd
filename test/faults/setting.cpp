#include "test/faults/setting.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <random>

#include "test/support/network.hpp"

namespace faults {
namespace {

bool has_own_namespace = false;

/// These tests call peers that have died. On a shared network, the port might by then be another
/// program's.
class PrivateNetwork : public testing::Environment {
  void SetUp() override {
    setenv("DAPL_AUTO_INTERFACE", "lo", 1);
    if (peers_are_far() && !NetworkNamespace::available())
      std::exit(77);  // Meson counts it as skipped.
    if (in_guest() || !NetworkNamespace::available()) return;
    visit_.emplace(network_.emplace());
    has_own_namespace = true;
    if (!peers_are_far()) return;
    network_->link("link0", "192.0.2.1/24", far_host().emplace(), "192.0.2.2/24");
    setenv("DAPL_AUTO_INTERFACE", "link0", 1);
    pthread_atfork(nullptr, nullptr, [] {
      if (far_host()) far_host()->enter();
      far_host().reset();
    });
  }

  std::optional<NetworkNamespace> network_;
  std::optional<NetworkNamespace::Visit> visit_;
};

const testing::Environment* const private_network =
    testing::AddGlobalTestEnvironment(new PrivateNetwork);

std::uint64_t choose_seed() {
  if (const char* text = std::getenv("DAPPLE_SEED")) return std::strtoull(text, nullptr, 0);
  return long_form() ? std::random_device()() : 1;
}

}  // namespace

bool in_guest() { return std::getenv("DAPPLE_GUEST") != nullptr; }
bool long_form() { return std::getenv("DAPPLE_LONG") != nullptr; }
bool peers_are_far() { return std::getenv("DAPPLE_FAR_PEERS") != nullptr; }
bool network_is_private() { return has_own_namespace || in_guest(); }

std::uint64_t run_seed() {
  static const std::uint64_t seed = choose_seed();
  std::printf("DAPPLE_SEED=%llu\n", static_cast<unsigned long long>(seed));
  std::fflush(stdout);
  return seed;
}

}  // namespace faults
