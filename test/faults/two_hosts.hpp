#pragma once

#include <cstdlib>
#include <optional>

#include "test/faults/setting.hpp"
#include "test/support/network.hpp"

namespace faults {

/// Two network namespaces with a link between them, on which `auto` is. The test is on the first.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override {
    if (in_guest() || !NetworkNamespace::available()) GTEST_SKIP() << "needs CAP_SYS_ADMIN";
    hosts_.resize(2);
    hosts_[0].link("link0", "192.0.2.1/24", hosts_[1], "192.0.2.2/24");
    visit_.emplace(hosts_[0]);
    setenv("DAPL_AUTO_INTERFACE", "192.0.2.0/24", 1);
  }
  void TearDown() override { setenv("DAPL_AUTO_INTERFACE", "lo", 1); }

  std::unique_ptr<Child> spawn_on(std::size_t host,
                                  const std::function<void(const Channel&)>& body) {
    const NetworkNamespace::Visit visit(hosts_.at(host));
    return std::make_unique<Child>(body);
  }

  std::vector<NetworkNamespace> hosts_;

 private:
  std::optional<NetworkNamespace::Visit> visit_;
};

}  // namespace faults
