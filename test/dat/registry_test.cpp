// Finding and opening adapters by name.
#include <dat2/dat_registry.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "test/dat/adapters.hpp"
#include "test/support/child.hpp"

namespace dat_test {
namespace {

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
