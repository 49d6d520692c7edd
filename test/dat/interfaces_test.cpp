// How the host's interfaces decide the list of adapters and their addresses.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <optional>
#include <thread>

#include "dapl/provider/address.hpp"
#include "dat/registry/interfaces.hpp"
#include "test/dat/adapters.hpp"
#include "test/support/child.hpp"
#include "test/support/network.hpp"

namespace dat_test {
namespace {

bool has_rdma_device() {
  return access("/sys/class/infiniband", F_OK) == 0 && files_in("/sys/class/infiniband") > 2;
}

/// A host with no RDMA device, whose interfaces the test makes.
class Listing : public testing::Test {
 protected:
  void SetUp() override {
    if (!support::NetworkNamespace::available()) GTEST_SKIP() << "needs a network namespace";
    if (has_rdma_device()) GTEST_SKIP() << "this host's devices would be listed too";
    there_.emplace();
    visit_.emplace(here_.emplace());
  }

  void add_interface(const std::string& name, const std::string& address) {
    here_->link(name, address, *there_, "203.0.113.9/32");
    await_carrier(name);
  }

  static void await_carrier(const std::string& name) {
    support::eventually([&] {
      return std::ranges::any_of(dat::network_interfaces(), [&](const dat::Interface& each) {
        return each.name == name && each.has_carrier;
      });
    });
  }

  /// The address that an entry with this instance data gets, or else why it does not open.
  static std::string address_for(const std::string& target) {
    const DatConf conf(entry("site", "u2.0", "libdapl-tcp.so.2", target + " 0"));
    return address_of("site");
  }

  std::optional<support::NetworkNamespace> here_, there_;
  std::optional<support::NetworkNamespace::Visit> visit_;
};

TEST_F(Listing, HoldsOneSoftwareAdapterAsInterfacesComeAndGo) {
  const DatConf empty;
  EXPECT_EQ(listed(), Names{"auto"});
  EXPECT_EQ(address_of("auto"), "127.0.0.1");
  EXPECT_TRUE(not_found(try_open("tcp-link0")));

  add_interface("link0", "192.0.2.1/24");
  add_interface("link1", "198.51.100.1/24");
  EXPECT_EQ(listed(), Names{"auto"});
  EXPECT_EQ(address_of("auto"), "192.0.2.1");
  EXPECT_EQ(address_of("tcp-link0"), "192.0.2.1");
  for (const char* name : {"tcp-link1", "tcp", "shm"}) EXPECT_TRUE(ok(try_open(name)));

  here_->run({"ip", "address", "flush", "dev", "link0"});
  EXPECT_EQ(address_of("auto"), "198.51.100.1");
  EXPECT_NE(try_open("tcp-link0"), DAT_SUCCESS);
  EXPECT_TRUE(explained("link0"));
}

TEST_F(Listing, AddsASoftwareAdapterOnlyIfNoEntryOpens) {
  const std::string broken = entry("no-library", "u2.0", "libnone.so.1") + dead_entries(1) +
                             entry("no-address", "u2.0", "libdapl-tcp.so.2", "192.0.2.1 0") +
                             entry("old", "u1.2") + entry("kernel", "k2.0");
  {
    const DatConf conf(broken + entry("site") + entry("site"));
    EXPECT_EQ(listed(), (Names{"no-library", "dead0", "no-address", "site"}));
  }
  const DatConf conf(broken);
  EXPECT_TRUE(not_found(try_open("none")));
  EXPECT_EQ(listed(), (Names{"no-library", "dead0", "no-address", "auto"}));
  EXPECT_TRUE(explained("\"none\"")) << "a list that succeeds leaves the last failure alone";
  add_interface("link0", "192.0.2.1/24");
  EXPECT_EQ(listed(), (Names{"no-library", "dead0", "no-address"}));
}

TEST_F(Listing, OffersTheInterfaceMostLikelyToReachOtherHosts) {
  const DatConf empty;
  const auto expect_offered = [](const std::string& address) {
    EXPECT_EQ(listed(), Names{"auto"});
    EXPECT_EQ(address_of("auto"), address);
  };
  add_interface("docker0", "172.17.0.1/16");
  expect_offered("127.0.0.1");
  add_interface("usb0", "169.254.3.1/16");
  expect_offered("169.254.3.1");

  here_->run({"ip", "link", "add", "lab", "up", "type", "bridge"});
  here_->run({"ip", "address", "add", "10.0.0.1/24", "dev", "lab"});
  add_interface("port", "169.254.4.1/32");
  here_->run({"ip", "link", "set", "port", "master", "lab"});
  await_carrier("lab");
  expect_offered("10.0.0.1");

  add_interface("link0", "192.0.2.1/24");
  add_interface("link1", "198.51.100.1/24");
  expect_offered("192.0.2.1");
  here_->run({"ip", "route", "add", "default", "dev", "link1", "metric", "200"});
  expect_offered("198.51.100.1");
  here_->run({"ip", "route", "add", "default", "dev", "lab", "metric", "100"});
  expect_offered("10.0.0.1");
}

TEST_F(Listing, ARoutableAddressBeatsALinkLocalOneOfTheSameInterface) {
  add_interface("link0", "169.254.3.1/16");
  here_->run({"ip", "address", "add", "192.0.2.1/24", "dev", "link0"});
  EXPECT_EQ(address_for("link0"), "192.0.2.1");
  const std::vector<dapl::Address> all = dapl::Address::all_of_this_host();
  EXPECT_EQ(all.at(0).text() + ' ' + all.at(1).text(), "192.0.2.1 169.254.3.1");
}

TEST_F(Listing, AnEntryChoosesByAListOfInterfacesAndSubnets) {
  add_interface("link0", "192.0.2.1/24");
  add_interface("link1", "198.51.100.129/24");
  here_->run({"ip", "address", "add", "2001:db8:1::1/64", "dev", "link1", "nodad"});
  EXPECT_EQ(address_for("ib0,198.51.100.0/24,link0"), "198.51.100.129");
  EXPECT_EQ(address_for("link0,198.51.100.0/24"), "192.0.2.1");
  EXPECT_EQ(address_for("198.51.100.0/25,192.0.2.1"), "192.0.2.1");
  EXPECT_EQ(address_for("198.51.100.128/25"), "198.51.100.129");
  EXPECT_EQ(dapl::Address::of_this_host("ib0, 2001:db8::/32").text(), "2001:db8:1::1");
  EXPECT_TRUE(contains(address_for("ib0,10.0.0.0/8"), "matches \"ib0,10.0.0.0/8\""));
  for (const std::string bad : {"192.0.2.0/33", "192.0.2/24", "192.0.2.0/", "link0/24"}) {
    EXPECT_TRUE(contains(address_for("link0," + bad), '"' + bad + "\" is not a subnet"));
  }
  here_->run({"ip", "link", "set", "link0", "down"});
  EXPECT_EQ(address_for("link0,link1"), "198.51.100.129");
  here_->run({"ip", "link", "set", "lo", "down"});
  EXPECT_TRUE(contains(address_for("lo"), "interface lo is down"));
}

/// Makes socket(AF_NETLINK, ...) end in a seccomp action, in this thread and those that it starts.
void forbid_netlink(std::uint32_t action) {
  std::array<sock_filter, 6> filter{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, SYS_socket},
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, AF_NETLINK},
      {BPF_RET | BPF_K, 0, 0, action},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{filter.size(), filter.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

TEST(Registry, TcpAndShmNeverAskForANetlinkSocket) {
  const DatConf empty;
  std::jthread([] {
    forbid_netlink(SECCOMP_RET_KILL_PROCESS);
    for (const char* name : {"tcp", "shm"}) {
      EXPECT_EQ(run_shell(exchange("udapl2", name, "udapl2", name)).out, "exchanged\n") << name;
    }
  });
}

TEST_F(Listing, AddressesStillWorkWhereNetlinkIsRefused) {
  add_interface("link0", "192.0.2.1/24");
  const DatConf empty;
  std::jthread([] {
    forbid_netlink(SECCOMP_RET_ERRNO | EAFNOSUPPORT);
    EXPECT_EQ(listed(), Names{"auto"});
    EXPECT_EQ(address_of("auto"), "127.0.0.1");
    EXPECT_TRUE(contains(address_for("link0"), "netlink sockets are forbidden"));
    EXPECT_TRUE(contains(address_for("192.0.2.2"), "no interface of this host has the address"));
    // This is also how shm tells whether it can reach an address.
    EXPECT_EQ(address_for("192.0.2.1"), "192.0.2.1");
  });
}

}  // namespace
}  // namespace dat_test
