// Finding, listing and opening adapters.
#include <arpa/inet.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dirent.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <thread>

#include "dapl/provider/address.hpp"
#include "dat/registry/interfaces.hpp"
#include "test/dat/environment.hpp"
#include "test/dat/foreign_provider.h"
#include "test/dat/matchers.hpp"
#include "test/support/child.hpp"
#include "test/support/network.hpp"

extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other);

namespace dat_test {
namespace {

using Names = std::vector<std::string>;

DAT_RETURN open(const char* name, DAT_IA_HANDLE* ia, DAT_UINT32 major = 2, DAT_UINT32 minor = 0,
                DAT_BOOLEAN thread_safe = DAT_FALSE) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  return dat_ia_openv(name, 8, &async_evd, ia, major, minor, thread_safe);
}

template <class... Version>
DAT_RETURN try_open(const std::string& name, Version... version) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = open(name.c_str(), &ia, version...);
  return code == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) : code;
}

/// The adapter's IPv4 address, or else why it does not open.
std::string address_of(const char* name) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR attributes{};
  if (dat_ib_open_query(name, &ia, DAT_IA_FIELD_ALL, &attributes, 0, nullptr) != DAT_SUCCESS) {
    return dapple_last_failure();
  }
  std::string text = inet_ntoa(reinterpret_cast<sockaddr_in*>(attributes.ia_address_ptr)->sin_addr);
  EXPECT_TRUE(ok(dat_ib_close_query(ia)));
  return text;
}

Names listed(DAT_COUNT room = 128) {
  std::vector<DAT_PROVIDER_INFO> infos(room);
  std::vector<DAT_PROVIDER_INFO*> pointers;
  for (DAT_PROVIDER_INFO& info : infos) pointers.push_back(&info);
  DAT_COUNT count = 0;
  EXPECT_TRUE(ok(dat_registry_list_providers(room, &count, pointers.data())));
  Names names;
  for (DAT_COUNT i = 0; i < count; ++i) names.emplace_back(infos[i].ia_name);
  return names;
}

int files_in(const char* path) {
  DIR* directory = opendir(path);
  int count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

testing::AssertionResult not_found(DAT_RETURN code,
                                   DAT_RETURN_SUBTYPE subtype = DAT_NAME_NOT_REGISTERED) {
  return fails(code, DAT_PROVIDER_NOT_FOUND, subtype);
}

bool has_rdma_device() {
  return access("/sys/class/infiniband", F_OK) == 0 && files_in("/sys/class/infiniband") > 2;
}

/// Entries like those of a distribution's dat.conf, for hardware that is not here.
std::string dead_entries(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    const std::string name = "dead" + std::to_string(i);
    text += entry(name, "u2.0", i % 2 == 0 ? "libdaploscm.so.2" : "libdaplomcm.so.2", name + " 1");
  }
  return text;
}

TEST(Registry, BuiltInNamesNeedNoFile) {
  const DatConf empty;
  EXPECT_EQ(address_of("tcp"), "127.0.0.1");
  EXPECT_EQ(address_of("tcp-lo"), "127.0.0.1");
  EXPECT_EQ(address_of("shm"), "127.0.0.1");
  EXPECT_TRUE(ok(try_open("tcp", 2, 0, DAT_TRUE)));
  EXPECT_TRUE(not_found(try_open("tcp-nowhere")));
  EXPECT_TRUE(explained("no adapter has that name; there are "));
  EXPECT_TRUE(not_found(try_open("TCP")));
  EXPECT_TRUE(explained("did you mean \"tcp\"?"));
  EXPECT_TRUE(not_found(try_open("a\x1b[2J")));
  EXPECT_TRUE(explained("\"a\\x1b[2J\""));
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

TEST(Registry, ASkippedLineHidesTheBuiltInAdapterOfItsName) {
  const DatConf conf(
      "shm is for tests only\n"
      "tcp u2.0 threadsafe default libdapl-tcp.so.2 dapl.2.0 127.0.0.2 0\n");
  EXPECT_TRUE(not_found(try_open("tcp")));
  EXPECT_TRUE(explained(conf.path() + ":2 was skipped: the instance data needs quotes"));
  EXPECT_EQ(std::ranges::count(listed(), "tcp"), 0);
  EXPECT_TRUE(ok(try_open("shm"))) << "a title is no entry";
}

TEST(Registry, AQuotedPathWithADashLoads) {
  const TemporaryFile unique("");
  const std::string link = unique.path() + "\u2013libdapl-tcp.so.2";
  ASSERT_EQ(symlink(built("providers/tcp/libdapl-tcp.so.2").c_str(), link.c_str()), 0);
  const DatConf conf(entry("site", "u2.0", link, "127.0.0.5\u00a00"));
  EXPECT_EQ(address_of("site"), "127.0.0.5");
  unlink(link.c_str());
}

/// Sets DAT_ADAPTER for this process.
struct ForcedAdapter {
  explicit ForcedAdapter(const char* name) { setenv("DAT_ADAPTER", name, 1); }
  ~ForcedAdapter() { unsetenv("DAT_ADAPTER"); }
};

TEST(Registry, DatAdapterReplacesEveryNameAndIsListedAlone) {
  const DatConf conf(entry("site", "u2.0", "libdapl-tcp.so.2", "127.0.0.6 0") + entry("other"));
  const ForcedAdapter forced("site");
  EXPECT_EQ(listed(), Names{"site"});
  for (const char* name : {"other", "shm", "ofa-v2-ib0"}) EXPECT_EQ(address_of(name), "127.0.0.6");
  EXPECT_EQ(run_shell(exchange("udapl1", "OpenIB-cma-name", "kdapl", "ib0")).out, "exchanged\n");
  const ForcedAdapter empty("");
  EXPECT_EQ(address_of("other"), "127.0.0.1");
}

TEST(Registry, ABadDatAdapterFailsTheOpenAndIsNamed) {
  const DatConf conf(entry("no-address", "u2.0", "libdapl-tcp.so.2", "203.0.113.9 0"));
  const ForcedAdapter unknown("SHM");
  EXPECT_EQ(listed(), Names{"SHM"});
  EXPECT_TRUE(not_found(try_open("tcp")));
  EXPECT_TRUE(explained("\"SHM\" (from DAT_ADAPTER): no adapter has that name; did you mean"));
  const ForcedAdapter broken("no-address");
  EXPECT_EQ(DAT_GET_TYPE(try_open("tcp")), DAT_INVALID_ADDRESS);
  EXPECT_TRUE(explained("DAT_ADAPTER"));
}

TEST(Registry, AFileEntryWinsAClashAndAnEditTakesEffect) {
  for (const std::string address : {"127.0.0.2", "127.0.0.3"}) {
    const DatConf conf(entry("shm", "u2.0", "libdapl-tcp.so.2", address + " 0"));
    EXPECT_EQ(address_of("shm"), address);
    EXPECT_EQ(listed().front(), "shm");
  }
  EXPECT_EQ(address_of("shm"), "127.0.0.1");
}

TEST(Registry, DuplicatesAreTriedUntilOneLoads) {
  const DatConf conf(entry("twice", "u2.0", "libnone.so.1") +
                     entry("twice", "u2.0", "libdapl-tcp.so.2", "127.0.0.4 0") + entry("twice"));
  EXPECT_EQ(address_of("twice"), "127.0.0.4");
}

TEST(Registry, AMismatchIsNamed) {
  const DatConf conf(entry("old", "u1.2") + entry("kernel", "k2.0") + entry("new", "u2.3") +
                     "spare u2.0 threadsafe nondefault libdapl-tcp.so.2 dapl.2.0 \"lo 0\"\n"
                     "typo u2.0 threadsave default libdapl-tcp.so.2 dapl.2.0 \"lo 0\"\n" +
                     entry("theirs", "u2.0", "libtheirs.so.1"));
  EXPECT_TRUE(not_found(try_open("old"), DAT_MAJOR_NOT_FOUND));
  EXPECT_TRUE(explained(conf.path() + ":1 offers it for u1.2, but this program uses u2.0"));
  EXPECT_TRUE(not_found(try_open("kernel")));
  EXPECT_TRUE(explained(":2 offers it for k2.0"));
  EXPECT_TRUE(ok(try_open("new")));
  EXPECT_TRUE(ok(try_open("new", 2, 3, DAT_TRUE)));
  EXPECT_TRUE(not_found(try_open("new", 2, 4), DAT_MINOR_NOT_FOUND));
  EXPECT_TRUE(not_found(try_open("tcp", 2, 1), DAT_MINOR_NOT_FOUND));
  EXPECT_TRUE(not_found(try_open("old", 1, 2), DAT_MAJOR_NOT_FOUND));
  EXPECT_TRUE(explained("1.2 is -ldat"));
  EXPECT_TRUE(not_found(try_open("spare")));
  EXPECT_TRUE(explained(":4 marks it nondefault"));
  EXPECT_TRUE(not_found(try_open("typo")));
  EXPECT_TRUE(explained(":5 was skipped: field 3 is \"threadsave\""));
  EXPECT_TRUE(not_found(try_open("theirs", 2, 0, DAT_TRUE), DAT_THREAD_SAFETY_NOT_FOUND));
}

TEST(Registry, DeadEntriesFailQuietlyAndLeakNothing) {
  const DatConf conf(dead_entries(60) + entry("no-library", "u2.0", "libnone.so.1") +
                     entry("no-provider", "u2.0", "libm.so.6") +
                     entry("no-address", "u2.0", "libdapl-tcp.so.2", "203.0.113.9 0") +
                     entry("good"));
  ASSERT_TRUE(ok(try_open("good")));
  const int descriptors = files_in("/proc/self/fd");
  const int threads = files_in("/proc/self/task");

  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  std::vector<DAT_RETURN> codes;
  for (int i = 0; i < 60; ++i) codes.push_back(try_open("dead" + std::to_string(i)));
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_EQ(testing::internal::GetCapturedStdout() + said, "");
  for (const DAT_RETURN code : codes) {
    EXPECT_TRUE(not_found(code, DAT_NO_SUBTYPE));
  }
  EXPECT_TRUE(explained("no RDMA device"));
  EXPECT_TRUE(not_found(try_open("no-library")));
  EXPECT_TRUE(explained("libnone.so.1"));
  EXPECT_TRUE(not_found(try_open("no-provider")));
  EXPECT_TRUE(explained("is no DAT provider"));
  EXPECT_EQ(DAT_GET_TYPE(try_open("no-address")), DAT_INVALID_ADDRESS);
  EXPECT_TRUE(explained("203.0.113.9"));

  EXPECT_EQ(files_in("/proc/self/fd"), descriptors);
  EXPECT_LE(files_in("/proc/self/task"), threads);
  EXPECT_TRUE(ok(try_open("good")));
}

TEST(Registry, AShortListPrefersWhatCanOpen) {
  const DatConf conf(dead_entries(60) + entry("good"));
  EXPECT_EQ(listed().front(), "dead0");
  EXPECT_EQ(listed(8).size(), 8U);
  EXPECT_EQ(listed(8).front(), "good");
}

TEST(Registry, RefusesBadArguments) {
  const DatConf conf(entry("site"));
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_TRUE(refuses_argument(open(nullptr, &ia), 1));
  EXPECT_TRUE(refuses_argument(try_open(std::string(256, 'n')), 1));
  EXPECT_TRUE(not_found(try_open("")));
  EXPECT_TRUE(refuses_handle(open("tcp", nullptr), DAT_INVALID_HANDLE_IA));
  EXPECT_TRUE(refuses_handle(dat_ia_open("tcp", 8, nullptr, &ia), DAT_INVALID_HANDLE_EVD_ASYNC));
  EXPECT_TRUE(refuses_argument(dat_ib_open_query("tcp", nullptr, 0, nullptr, 0, nullptr), 2));

  DAT_COUNT count = 0;
  std::array<DAT_PROVIDER_INFO*, 1> holes{};
  EXPECT_TRUE(refuses_argument(dat_registry_list_providers(0, &count, nullptr), 1));
  EXPECT_EQ(count, static_cast<DAT_COUNT>(listed().size()));
  EXPECT_TRUE(refuses_argument(dat_registry_list_providers(1, nullptr, holes.data()), 2));
  EXPECT_TRUE(refuses_argument(dat_registry_list_providers(1, &count, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_registry_list_providers(1, &count, holes.data()), 3));

  DAT_HA_RELATIONSHIP related = DAT_HA_TRUE;
  EXPECT_TRUE(ok(dat_registry_providers_related("site", "shm", &related)));
  EXPECT_EQ(related, DAT_HA_FALSE);
  EXPECT_TRUE(not_found(dat_registry_providers_related("site", "none", &related)));
  EXPECT_TRUE(refuses_argument(dat_registry_providers_related("site", nullptr, &related), 2));
  EXPECT_TRUE(refuses_argument(dat_registry_providers_related("site", "shm", nullptr), 3));
}

TEST(Registry, AFileThatCannotBeUsedLeavesTheBuiltInNames) {
  const DatConf huge(entry("site") + std::string(1 << 20, '\n'));
  for (const auto& [path, cause] : {std::pair{huge.path().c_str(), "larger than 1 MiB"},
                                    {"/dev/zero", "larger than 1 MiB"},
                                    {"/nowhere/dat.conf", "No such file"},
                                    {"/", "Is a directory"}}) {
    setenv("DAT_OVERRIDE", path, 1);
    EXPECT_TRUE(not_found(try_open("site")));
    EXPECT_TRUE(explained(cause));
    EXPECT_TRUE(ok(try_open("tcp")));
  }
}

TEST(Registry, APipeServesMoreThanOnce) {
  const DatConf restore;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const support::Descriptor reader(ends[0]);
  const std::string text = entry("piped");
  ASSERT_GT(write(support::Descriptor(ends[1]).get(), text.data(), text.size()), 0);
  setenv("DAT_OVERRIDE", ("/proc/self/fd/" + std::to_string(ends[0])).c_str(), 1);
  EXPECT_TRUE(ok(try_open("piped")));
  EXPECT_TRUE(ok(try_open("piped")));
}

TEST(Registry, RunningOutOfDescriptorsIsNotAMissingName) {
  const DatConf conf(entry("site"));
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const DAT_RETURN code = try_open("site");
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(DAT_GET_TYPE(code), DAT_INSUFFICIENT_RESOURCES);
  EXPECT_TRUE(explained("cannot read dat.conf"));
  EXPECT_TRUE(explained("ulimit -n"));
  EXPECT_TRUE(ok(try_open("site")));
}

/// Counts the threads, of several that start together, whose call succeeded.
int successes_of(const std::function<DAT_RETURN()>& call) {
  std::atomic<int> successes = 0;
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] { successes += call() == DAT_SUCCESS ? 1 : 0; });
  }
  for (std::thread& thread : threads) thread.join();
  return successes;
}

class Foreign : public testing::Test {
 protected:
  Foreign() { record_ = {}; }

  static std::string line(const std::string& instance_data) {
    return entry("theirs", "u2.0", library(), instance_data);
  }
  static std::string library() { return built("test/dat/libforeign-provider.so"); }

  foreign_record& record_ =
      *static_cast<foreign_record*>(dlsym(dlopen(library().c_str(), RTLD_NOW), "foreign_record"));
};

TEST_F(Foreign, IsInitialisedOnceAndFinishedAtTheLastClose) {
  const DatConf conf(line("card0 2"));
  DAT_IA_HANDLE first = DAT_HANDLE_NULL;
  DAT_IA_HANDLE second = DAT_HANDLE_NULL;
  ASSERT_TRUE(ok(open("theirs", &first)));
  ASSERT_TRUE(ok(open("theirs", &second)));
  EXPECT_EQ(DAT_IA_HANDLE_TO_UL(first), 1U);
  EXPECT_EQ(DAT_IA_HANDLE_TO_UL(second), 2U);
  EXPECT_EQ(record_.inits, 1);
  EXPECT_STREQ(record_.instance_data, "card0 2");
  EXPECT_EQ(record_.info.dapl_version_major, 2U);
  EXPECT_EQ(record_.info.is_thread_safe, DAT_FALSE);

  EXPECT_TRUE(ok(dat_ia_close(first, DAT_CLOSE_DEFAULT)));
  EXPECT_TRUE(refuses_handle(dat_ia_close(first, DAT_CLOSE_DEFAULT), DAT_INVALID_HANDLE_IA));
  EXPECT_EQ(record_.finis, 0);
  EXPECT_TRUE(ok(dat_ia_close(second, DAT_CLOSE_DEFAULT)));
  EXPECT_EQ(record_.finis, 1);
  EXPECT_TRUE(ok(try_open("theirs")));
  EXPECT_EQ(record_.inits, 2);
}

TEST_F(Foreign, SeesItsOwnHandles) {
  const DatConf conf(line(""));
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_PZ_PARAM zone{};
  ASSERT_TRUE(ok(dat_ib_open_query("theirs", &ia, 0, nullptr, 0, nullptr)));
  ASSERT_TRUE(ok(dat_pz_create(ia, &pz)));
  EXPECT_TRUE(ok(dat_pz_query(pz, DAT_PZ_FIELD_ALL, &zone)));
  EXPECT_EQ(zone.ia_handle, ia);
  int zones = 0;
  EXPECT_TRUE(ok(dat_extension_op(ia, DAT_IB_QUERY_COUNTERS_OP, &zones)));
  EXPECT_EQ(zones, 1);

  DAPPLE_USAGE usage{};
  DAT_HA_RELATIONSHIP related{};
  EXPECT_TRUE(fails(dapple_ia_usage(ia, &usage), DAT_MODEL_NOT_SUPPORTED));
  EXPECT_TRUE(fails(dat_rmr_create(pz, &pz), DAT_MODEL_NOT_SUPPORTED));
  EXPECT_TRUE(refuses_handle(dat_pz_free(ia), DAT_INVALID_HANDLE_PZ));
  EXPECT_TRUE(refuses_handle(dat_pz_create(pz, &pz), DAT_INVALID_HANDLE_IA));
  EXPECT_TRUE(ok(dat_registry_providers_related("theirs", "tcp", &related)));
  EXPECT_EQ(related, DAT_HA_UNKNOWN);

  EXPECT_TRUE(returns(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE));
  EXPECT_TRUE(ok(dat_pz_free(pz)));
  EXPECT_TRUE(ok(dat_ib_close_query(ia)));
  EXPECT_EQ(record_.finis, 1);
}

TEST_F(Foreign, FailuresAreExplained) {
  {
    const DatConf conf(line("silent"));
    EXPECT_TRUE(not_found(try_open("theirs")));
    EXPECT_TRUE(explained("loaded, but did not register it"));
  }
  const DatConf conf(line("broken"));
  EXPECT_TRUE(returns(try_open("theirs"), DAT_INTERNAL_ERROR));
  EXPECT_TRUE(explained("its provider answered DAT_INTERNAL_ERROR"));
  EXPECT_EQ(record_.finis, 1);
}

TEST_F(Foreign, ThreadsOpenAndCloseAtOnce) {
  const DatConf conf(line("") + entry("ours"));
  for (const char* name : {"theirs", "ours"}) {
    for (int round = 0; round < 20; ++round) {
      ASSERT_EQ(successes_of([&] { return try_open(name); }), 4);
      DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
      ASSERT_TRUE(ok(open(name, &ia)));
      ASSERT_EQ(successes_of([&] { return dat_ia_close(ia, DAT_CLOSE_DEFAULT); }), 1);
    }
  }
  EXPECT_EQ(record_.inits, record_.finis);
}

TEST(Registry, AProviderMayRegisterWithNoEntry) {
  const DatConf empty;
  static DAT_PROVIDER table{.device_name = "volunteer"};
  static DAT_PROVIDER* object = &table;
  const DAT_PROVIDER_INFO info{"volunteer", 2, 0, DAT_TRUE};
  EXPECT_TRUE(refuses_argument(dat_registry_add_provider(nullptr, &info), 1));
  EXPECT_TRUE(refuses_argument(dat_registry_add_provider(&table, nullptr), 2));
  table.ia_open_func = [](char*, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) -> DAT_RETURN {
    *ia = &object;
    return DAT_SUCCESS;
  };
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };

  ASSERT_TRUE(ok(dat_registry_add_provider(&table, &info)));
  EXPECT_TRUE(fails(dat_registry_add_provider(&table, &info), DAT_PROVIDER_ALREADY_REGISTERED));
  EXPECT_EQ(listed().front(), "volunteer");
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_HANDLE other = DAT_HANDLE_NULL;
  ASSERT_TRUE(ok(open("volunteer", &ia)));
  EXPECT_TRUE(ok(dats_get_ia_handle(ia, &other)));
  EXPECT_EQ(other, &object);
  EXPECT_TRUE(fails(dat_registry_remove_provider(&table, &info), DAT_PROVIDER_IN_USE));
  EXPECT_TRUE(ok(dat_ia_close(ia, DAT_CLOSE_DEFAULT)));
  EXPECT_TRUE(refuses_handle(dats_get_ia_handle(ia, &other), DAT_INVALID_HANDLE_IA));
  EXPECT_TRUE(ok(dat_registry_remove_provider(&table, &info)));
  EXPECT_TRUE(not_found(dat_registry_remove_provider(&table, &info)));
  EXPECT_TRUE(not_found(try_open("volunteer")));
}

TEST(Fork, AChildOfABusyParentCanUseTheRegistry) {
  const DatConf conf(entry("site"));
  listed();  // loads the plug-in: a fork in the middle of dlopen is beyond glibc
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) listed();
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(listed().front() == "site" ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  done = true;
  busy.join();
}

}  // namespace
}  // namespace dat_test
