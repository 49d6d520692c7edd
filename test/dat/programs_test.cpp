// What shows only in a process of its own: loading, the environment, and datinfo.
#include <dat2/dat_ib_extensions.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <optional>

#include "dat/registry/host.hpp"
#include "test/dat/environment.hpp"
#include "test/dat/matchers.hpp"
#include "test/support/network.hpp"
#include "test/support/wait.hpp"

namespace dat_test {
namespace {

const std::string datinfo = '\'' + built("dat/datinfo/datinfo") + "' ";

testing::AssertionResult exchanged(const Outcome& outcome) {
  return testing::AssertionResult(outcome.status == 0 && outcome.out == "exchanged\n" &&
                                  outcome.err.empty())
         << "status " << outcome.status << '\n'
         << outcome.out << outcome.err;
}

bool has_openfabrics() {
  return access(SYSTEM_LIBRARIES "/libdat2.so.2", F_OK) == 0 &&
         access(SYSTEM_LIBRARIES "/libdaplofa.so.2", F_OK) == 0;
}

TEST(Fronts, EachPairConnectsInOneProcessUnderRtldLocal) {
  const DatConf empty;
  for (const char* server : {"udapl2", "udapl1", "kdapl"}) {
    for (const char* client : {"udapl2", "udapl1", "kdapl"}) {
      EXPECT_TRUE(exchanged(run_shell(exchange(server, "tcp", client, "tcp")))) << server << client;
    }
  }
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl1", "shm", "kdapl", "shm"))));
}

TEST(Fronts, EachOpensItsOwnEntriesOfAMixedFile) {
  // The name is one, and only the right entry of each pair reaches the other side.
  const DatConf conf(entry("a", "u1.2") + entry("a", "u2.0", "libdapl-shm.so.2", "") +
                     entry("a", "k2.0") + entry("new") + entry("old", "u1.2"));
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl1", "a", "udapl2", "new"))));
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", "a", "udapl1", "shm"))));
  EXPECT_TRUE(exchanged(run_shell(exchange("kdapl", "a", "udapl1", "old"))));
  EXPECT_TRUE(exchanged(run_shell(exchange("kdapl", "new", "udapl2", "new"))));
  const Outcome wrong = run_shell("DAT_DBG_TYPE=1 " + exchange("udapl2", "new", "udapl1", "new"));
  EXPECT_TRUE(contains(wrong.err, ":4 offers it for u2.0, but this program uses u1.2"));
  EXPECT_TRUE(contains(wrong.err, "DAT_PROVIDER_NOT_FOUND DAT_MAJOR_NOT_FOUND"));
}

TEST(Fronts, AForeignProviderFindsTheRegistryUnderRtldLocal) {
  const DatConf conf(entry("theirs", "u2.0", built("test/dat/libforeign-provider.so")));
  // It gets as far as the first call that this provider lacks.
  const Outcome outcome = run_shell(exchange("udapl2", "theirs", "udapl2", "theirs"));
  EXPECT_TRUE(contains(outcome.err, "DAT_MODEL_NOT_SUPPORTED"));
  EXPECT_TRUE(contains(outcome.err, "failed: CREATE_LMR"));
}

TEST(OpenFabrics, ItsRegistryRunsOurPlugIns) {
  if (!has_openfabrics()) GTEST_SKIP() << "OpenFabrics uDAPL (libdapl2) is not installed";
  const DatConf conf(entry("ours-tcp", "u2.0", built("providers/tcp/libdapl-tcp.so.2")) +
                     entry("ours-shm", "u2.0", built("providers/shm/libdapl-shm.so.2"), ""));
  const std::string registry = " " SYSTEM_LIBRARIES "/libdat2.so.2";
  for (const char* name : {"ours-tcp", "ours-shm"}) {
    EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", name, "udapl2", name) + registry)));
  }
  // Only our registry has built-in names, so this shows which one that was.
  EXPECT_TRUE(contains(run_shell(exchange("udapl2", "tcp", "udapl2", "tcp") + registry).err,
                       "DAT_PROVIDER_NOT_FOUND"));
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", "ours-tcp", "udapl1", "tcp") + registry)));
}

TEST(Environment, EitherVariableTurnsTheLogOn) {
  const DatConf empty;
  const std::string failing = exchange("udapl2", "none", "udapl2", "none");
  EXPECT_FALSE(contains(run_shell(failing).err, "dapl: "));
  EXPECT_TRUE(contains(run_shell("DAT_DBG_TYPE=0x1 " + failing).err, "dapl: cannot open \"none\""));
  EXPECT_TRUE(
      contains(run_shell("DAPL_DBG_TYPE=error " + failing).err, "dapl: cannot open \"none\""));
  EXPECT_TRUE(contains(run_shell("DAPL_DBG_TYPE=loud " + failing).err, "DAPL_DBG_TYPE is ignored"));
  const Outcome traced =
      run_shell("DAPL_DBG_TYPE=0x10 " + exchange("udapl2", "tcp", "udapl2", "tcp"));
  EXPECT_TRUE(contains(traced.err, "CONNECTED"));
  EXPECT_EQ(traced.out, "exchanged\n");
}

TEST(Environment, APrivilegedProgramIgnoresIt) {
  const DatConf conf(entry("site"));
  const TemporaryFile copy("");
  ASSERT_EQ(run_shell("cat '" + built("test/dat/exchange") + "' >" + copy.path()).status, 0);
  struct statvfs mount {};
  statvfs(copy.path().c_str(), &mount);
  if ((mount.f_flag & (ST_NOSUID | ST_NOEXEC)) != 0 ||
      prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0 ||
      chown(copy.path().c_str(), -1, getgid() + 1) != 0) {
    GTEST_SKIP() << "cannot make a set-group-ID program here";
  }
  const std::string usual = exchange("udapl2", "site", "udapl2", "site");
  const std::string command =
      "DAT_DBG_TYPE=all " + copy.path() + usual.substr(usual.find("' ") + 1);
  chmod(copy.path().c_str(), 0700);
  EXPECT_EQ(run_shell(command).status, 0);
  chmod(copy.path().c_str(), 02710);
  const Outcome outcome = run_shell(command);
  EXPECT_TRUE(contains(outcome.err, "DAT_PROVIDER_NOT_FOUND"));
  EXPECT_FALSE(contains(outcome.err, "dapl: "));
}

/// In a network of its own, where the only adapters are those that the test makes.
class Datinfo : public testing::Test {
 protected:
  void SetUp() override {
    if (!support::NetworkNamespace::available()) GTEST_SKIP() << "needs a network namespace";
    visit_.emplace(network_.emplace());
  }

  /// The output with each run of blanks as one.
  static std::string squeezed(const std::string& arguments) {
    return run_shell(datinfo + arguments + " | tr -s ' '").out;
  }

  /// A Python expression over the JSON document `d`.
  static std::string from_json(const std::string& arguments, const std::string& expression) {
    return run_shell(datinfo + "--json " + arguments + " | python3 -X utf8 -c 'import json, sys; " +
                     "d = json.load(sys.stdin); print(" + expression + ")'")
        .out;
  }

  std::optional<support::NetworkNamespace> network_;
  std::optional<support::NetworkNamespace::Visit> visit_;
};

TEST_F(Datinfo, ListsEveryAdapterAndWhyOneCannotOpen) {
  const DatConf conf(entry("old", "u1.2") + entry("lost", "u2.0", "libnone.so.1") +
                     entry("old", "u1.2") + entry("ofa-v2-x", "u2.0", "libdaploscm.so.2", "x0 1") +
                     "typo u2 threadsafe\n");
  const std::string list = squeezed("");
  EXPECT_TRUE(contains(list, "old u1.2 tcp 127.0.0.1 " + conf.path() + ":1 ready\n"));
  EXPECT_TRUE(contains(list, ":2 failed: libnone.so.1: cannot open shared object"));
  EXPECT_TRUE(contains(list, ":3 unused: " + conf.path() + ":1 has this name and comes first"));
  EXPECT_TRUE(contains(list, "tcp any tcp 127.0.0.1 built-in ready\n"));
  EXPECT_TRUE(contains(list, "shm any shm 127.0.0.1 built-in ready\n"));
  EXPECT_TRUE(contains(list, "Absent: this host has no RDMA device"));
  EXPECT_TRUE(contains(list, ":5 field 2 is \"u2\""));
  EXPECT_EQ(run_shell(datinfo).status, 0);
  EXPECT_EQ(
      from_json("",
                R"(*[a["state"] for a in d["adapters"][:4]], d["config"]["skipped"][0]["line"])"),
      "ready failed unused absent 5\n");
}

TEST_F(Datinfo, JudgesEachEntryOfANameByItself) {
  const DatConf conf(entry("site", "u2.0", "libnone.so.1") + entry("site") + entry("site", "k1.2") +
                     entry("shm", "u2.0", "libnone.so.1"));
  EXPECT_EQ(from_json("site", R"(*[a["state"] for a in d["adapters"]])"), "failed ready unused\n");
  EXPECT_TRUE(contains(squeezed("site"), "the APIs are u2.0, u1.2 and k2.0, not k1.2"));
  EXPECT_EQ(from_json("shm", R"(*[a["state"] for a in d["adapters"]])"), "failed unused\n");
  EXPECT_FALSE(contains(squeezed("--check"), "remove built-in"));
}

TEST_F(Datinfo, ReadsRedHatsFileWhereThereIsNoOther) {
  const TemporaryFile red_hat(entry("first"));
  const TemporaryFile usual(entry("second"));
  const TemporaryFile script(
      "unset DAT_OVERRIDE; mount -t tmpfs none /etc && mkdir /etc/rdma && cp " + red_hat.path() +
      " /etc/rdma/dat.conf && " + datinfo + "&& cp " + usual.path() + " /etc/dat.conf && " +
      datinfo);
  const std::string lists =
      run_shell("unshare -m sh " + script.path() + " | grep /etc | tr -s ' '").out;
  EXPECT_EQ(lists,
            "first u2.0 tcp 127.0.0.1 /etc/rdma/dat.conf:1 ready\n"
            "second u2.0 tcp 127.0.0.1 /etc/dat.conf:1 ready\n");
}

TEST_F(Datinfo, SuggestsOnlyNamesThatMayOpen) {
  network_->run({"ip", "link", "add", "near", "up", "type", "veth", "peer", "name", "far"});
  network_->run({"ip", "link", "set", "far", "up"});
  network_->run({"ip", "address", "add", "192.0.2.1/24", "dev", "near"});
  const DatConf conf(entry("ofa-v2-x", "u2.0", "libdaploscm.so.2", "x0 1") + entry("site"));
  const std::string refusal = run_shell(datinfo + "mthca9").err;
  EXPECT_TRUE(contains(refusal, "there are site, "));
  EXPECT_FALSE(contains(refusal, "ofa-v2-x"));
  EXPECT_TRUE(contains(run_shell(datinfo + "near").err, "did you mean \"tcp-near\"?"));
}

TEST_F(Datinfo, NotesTheVariablesThatHaveNoEffect) {
  const DatConf empty;
  const std::string command = "DAPL_UCM_RETRY=5 DAPL_TCP_CRC=1 DAPL_DBG_TYPE=0 " + datinfo;
  EXPECT_TRUE(run_shell(command + "tcp").out.ends_with("no effect here\n  DAPL_UCM_RETRY\n"));
  const Outcome checked = run_shell(command + "--check shm");
  EXPECT_EQ(checked.status, 0);
  EXPECT_TRUE(contains(checked.out, "note   DAPL_TCP_CRC: has no effect on this adapter"));
}

TEST_F(Datinfo, ShowsTheLimitsThatTheAdapterReports) {
  const DatConf conf(entry("\"a\\\"b\xff\"") + entry("caf\u00e9"));
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits{};
  ASSERT_TRUE(ok(dat_ib_open_query("tcp", &ia, DAT_IA_FIELD_ALL, &limits, 0, nullptr)));
  ASSERT_TRUE(ok(dat_ib_close_query(ia)));
  const std::string depth = std::to_string(limits.max_dto_per_ep);
  EXPECT_TRUE(contains(squeezed("tcp"), " max_dto_per_ep " + depth + '\n'));
  EXPECT_EQ(from_json("tcp", R"(d["adapters"][0]["limits"]["max_dto_per_ep"])"), depth + '\n');
  EXPECT_EQ(from_json("", R"(d["adapters"][0]["name"])"), "a\"b\ufffd\n");
  EXPECT_EQ(from_json("", R"(d["adapters"][1]["name"])"), "caf\u00e9\n");
}

TEST_F(Datinfo, RefusesWhatItDoesNotKnow) {
  const DatConf empty;
  const Outcome unknown = run_shell(datinfo + "mthca9");
  EXPECT_EQ(unknown.status, 1);
  EXPECT_EQ(unknown.out, "");
  EXPECT_TRUE(contains(unknown.err, "datinfo: mthca9: no adapter has that name; there are"));
  EXPECT_EQ(run_shell(datinfo + "--check mthca9").status, 1);
  EXPECT_EQ(run_shell(datinfo + "--frobnicate").status, 2);
  EXPECT_EQ(run_shell(datinfo + "tcp shm").status, 2);
  EXPECT_EQ(run_shell(datinfo + ">/dev/full").status, 1);
  EXPECT_TRUE(contains(run_shell(datinfo + "--help").out, "Examples:"));
}

TEST_F(Datinfo, CheckPassesAHealthyHostWithSpareLines) {
  const DatConf conf("Rack 4\n" + entry("site") +
                     entry("ofa-v2-x", "u2.0", "libdaploscm.so.2", "x0 1"));
  const Outcome outcome = run_shell(datinfo + "--check");
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_TRUE(contains(outcome.out, "ok     shm: data sent to 127.0.0.1 came back intact"));
  EXPECT_TRUE(contains(outcome.out, "1 entry is for RDMA hardware that this host lacks"));
  EXPECT_EQ(run_shell(datinfo + "--check ofa-v2-x").status, 1);
}

TEST_F(Datinfo, CheckPassesAnInterfaceThatNoProgramIsOffered) {
  // With a link-local address only, and that one still on trial, as just after a container starts.
  network_->run({"ip", "link", "add", "spare", "type", "veth", "peer", "name", "other"});
  network_->run(
      {"ip", "ntable", "change", "name", "ndisc_cache", "dev", "spare", "retrans", "600000"});
  network_->run({"ip", "link", "set", "spare", "up"});
  network_->run({"ip", "link", "set", "other", "up"});
  network_->run({"ip", "address", "add", "fe80::1/64", "dev", "spare"});
  const DatConf empty;
  const Outcome outcome = run_shell(datinfo + "--check");
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_TRUE(contains(outcome.out, "note   tcp-spare: "));
  EXPECT_EQ(run_shell(datinfo + "--check tcp-spare").status, 1);
}

TEST_F(Datinfo, CheckFindsEachFaultAndGivesAFix) {
  network_->run({"ip", "link", "add", "cut", "type", "veth", "peer", "name", "other"});
  const std::vector<std::pair<std::string, std::string>> faults{
      {"site u2.0 default\n", "skipped: field 3"},
      {entry("site", "u2.0", "libnone.so.1"), "fix: install the provider's library"},
      {entry("site", "u2.0", "libdapl-tcp.so.2", "cut 0"), "interface cut is down"},
      {entry("site", "u2.0", "libdapl-tcp.so.2", "203.0.113.9 0"), "has an address"},
      {entry("site", "u2.0", "libdaplofa.so.2", ""), "the instance data names no device"},
      {std::string("\xff\xfe#\0\n\0", 6), "iconv -f UTF-16 -t UTF-8"},
      {std::string("\xff\xfe#\0\n\0", 6), "save the file as UTF-8"},
      {entry("caf\xe9", "u2.0", "libdapl-tcp.so.2"), "fix: save the file as UTF-8"},
      {"site u2.0 \"not UTF-8\" default\n", "fix: write it like"},
      {std::string(2 << 20, '#'), "larger than 1 MiB"},
  };
  for (const auto& [text, message] : faults) {
    const DatConf conf(text);
    const Outcome outcome = run_shell(datinfo + "--check");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(contains(outcome.out, message));
    EXPECT_TRUE(contains(outcome.out, "\n1 fault.\n"));
  }
  const DatConf conf(faults[0].first);
  EXPECT_EQ(from_json("--check", R"(d["faults"], d["findings"][1]["fix"][:5])"), "1 write\n");
}

/// With interfaces whose carrier comes from another host.
class DatinfoLink : public Datinfo {
 protected:
  void add_link(const std::string& name, const std::string& address) {
    network_->link(name, address, other_ ? *other_ : other_.emplace(), "203.0.113.1/32");
    await_state(name, "ready");
  }

  static void await_state(const std::string& interface, const std::string& state) {
    support::eventually([&] { return contains(squeezed("tcp-" + interface), "state " + state); });
  }

  static testing::AssertionResult check_says(int status, std::string_view line) {
    const Outcome outcome = run_shell(datinfo + "--check");
    return testing::AssertionResult(outcome.status == status && contains(outcome.out, line))
           << outcome;
  }

  const DatConf empty_;
  std::optional<support::NetworkNamespace> other_;
};

TEST_F(DatinfoLink, ShowsItsSpeedAndMtu) {
  add_link("near", "192.0.2.1/24");
  network_->run({"ip", "link", "set", "near", "mtu", "1400"});
  EXPECT_TRUE(contains(squeezed("tcp-near"), "link speed 10000 Mbit/s\nlink MTU 1400 bytes\n"));
  EXPECT_EQ(from_json("tcp-near", R"(*d["adapters"][0]["link"].values())"), "near 10000 1400\n");
  EXPECT_FALSE(contains(squeezed("shm"), "link MTU"));
}

TEST_F(DatinfoLink, ALostLinkIsAFault) {
  add_link("near", "192.0.2.1/24");
  add_link("docker0", "172.17.0.1/16");
  other_->run({"ip", "link", "set", "docker0", "down"});
  await_state("docker0", "down");
  EXPECT_TRUE(check_says(0, "note   tcp-docker0: "));

  other_->run({"ip", "link", "set", "near", "down"});
  await_state("near", "down");
  EXPECT_TRUE(check_says(1, "FAULT  tcp-near: interface near has lost its link"));
  const DatConf by_address(entry("site", "u2.0", "libdapl-tcp.so.2", "192.0.2.1 0"));
  EXPECT_TRUE(check_says(1, ":1): interface near has lost its link"));
}

TEST_F(DatinfoLink, OneThatWasTakenDownIsAFaultIfThereIsNoOther) {
  add_link("near", "192.0.2.1/24");
  network_->run({"ip", "link", "set", "near", "down"});
  EXPECT_TRUE(check_says(1, "FAULT  tcp-near: interface near is down"));
  add_link("second", "198.51.100.1/24");
  EXPECT_TRUE(check_says(0, "note   tcp-near: interface near is down"));
}

TEST_F(DatinfoLink, AnUnusableAddressIsAFault) {
  add_link("near", "169.254.7.1/16");
  EXPECT_TRUE(check_says(1, "FAULT  auto: 169.254.7.1 is link-local"));
  add_link("second", "198.51.100.1/24");
  EXPECT_TRUE(check_says(0, "note   tcp-near: 169.254.7.1 is link-local"));

  // An IPv6 address cannot be used until the kernel has found it to be no duplicate.
  network_->run(
      {"ip", "ntable", "change", "name", "ndisc_cache", "dev", "near", "retrans", "600000"});
  network_->run({"ip", "address", "add", "2001:db8::1/64", "dev", "near"});
  EXPECT_TRUE(check_says(1, "FAULT  tcp-near: "));
}

TEST_F(Datinfo, SaysWhatProgramsAreOffered) {
  const DatConf conf(entry("site", "u2.0", "libdapl-tcp.so.2", "127.0.0.7 0"));
  EXPECT_TRUE(contains(squeezed(""), "\nListed to programs: site\n"));
  const std::string forced = run_shell("DAT_ADAPTER=shm " + datinfo).out;
  EXPECT_TRUE(contains(forced, "DAT_ADAPTER makes every program open shm"));
  EXPECT_TRUE(contains(forced, "127.0.0.7")) << "each adapter is still opened as itself";
  const Outcome bad = run_shell("DAT_ADAPTER=none " + datinfo + "--check");
  EXPECT_EQ(bad.status, 1);
  EXPECT_TRUE(contains(bad.out, "FAULT  DAT_ADAPTER: cannot open \"none\""));
}

TEST_F(Datinfo, ALackOfDescriptorsIsNotAMissingLibrary) {
  const DatConf empty;
  // The one spare descriptor holds the report's output by the time that the plug-in is loaded.
  const Outcome outcome = run_shell("exec 3>&-; ulimit -n 4; " + datinfo + "--json tcp");
  EXPECT_TRUE(contains(outcome.out, "cannot load the provider: Too many open files"));
  EXPECT_TRUE(contains(outcome.out, "DAT_INSUFFICIENT_RESOURCES"));
}

TEST_F(Datinfo, CheckNoticesATransferThatFails) {
  const DatConf empty;
  network_->run({"ip", "route", "replace", "prohibit", "127.0.0.1", "table", "local"});
  const Outcome outcome = run_shell(datinfo + "--check tcp");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.out, "loopback transfer failed"));
}

// These run in the guest of test/guest, which has rxe0 on roce0 at 192.0.2.1, and siw0.

TEST(Guest, DevicesAreListedFirstAndOpenUnderEveryApi) {
  const DatConf empty;
  const std::string names = run_shell(datinfo + "| cut -d' ' -f1 | tr '\\n' ' '").out;
  EXPECT_TRUE(names.starts_with("NAME rxe0 siw0 auto tcp-")) << names;
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl1", "rxe0", "kdapl", "rxe0a"))));
  EXPECT_TRUE(contains(run_shell(datinfo + "rxe0b").err, "no adapter has that name"));
}

std::string listed_names() {
  std::array<DAT_PROVIDER_INFO, 8> infos{};
  std::array<DAT_PROVIDER_INFO*, 8> pointers{};
  for (std::size_t i = 0; i < infos.size(); ++i) pointers.at(i) = &infos.at(i);
  DAT_COUNT count = 0;
  EXPECT_TRUE(ok(dat_registry_list_providers(infos.size(), &count, pointers.data())));
  std::string names;
  for (DAT_COUNT i = 0; i < count; ++i) names += infos.at(i).ia_name + std::string(" ");
  return names;
}

TEST(Guest, NoSoftwareAdapterIsListedBesideADeviceThatOpens) {
  const DatConf empty;
  EXPECT_EQ(listed_names(), "rxe0 siw0 ");
  EXPECT_EQ(dat::first_usable_rdma_device().value().name, "rxe0");
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", "auto", "udapl2", "rxe0"))));
  EXPECT_TRUE(contains(run_shell(datinfo + "--json auto").out, R"("provider":"verbs")"));
  const std::string chosen =
      run_shell("DAPL_AUTO_INTERFACE=198.51.100.0/24 " + datinfo + "--json auto").out;
  EXPECT_TRUE(contains(chosen, R"("provider":"verbs")") && contains(chosen, "198.51.100.1"))
      << chosen;

  // Here the devices are still to be seen, but have no address.
  const support::NetworkNamespace bare;
  const support::NetworkNamespace::Visit visit(bare);
  EXPECT_EQ(listed_names(), "rxe0 siw0 auto ");
  EXPECT_FALSE(dat::first_usable_rdma_device());
}

TEST(Guest, OurRegistryRunsTheProviderOfOpenFabrics) {
  if (!has_openfabrics()) GTEST_SKIP() << "OpenFabrics uDAPL (libdapl2) is not installed";
  const DatConf conf(entry("theirs", "u2.0", "libdaplofa.so.2", "roce0 0"));
  EXPECT_TRUE(contains(run_shell(datinfo + "theirs").out, "libdaplofa.so.2"));
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", "theirs", "udapl1", "rxe0"))));
}

DAT_RETURN try_open(const char* name) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_ia_open(name, 8, &async_evd, &ia);
  return code == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) : code;
}

TEST(Guest, AStockLineWithAnAddressWorksOnceTheAddressExists) {
  // Ours stands in for the libraries that are not installed.
  const DatConf conf(entry("ofa-v2-ib0", "u2.0", "libdaplofa.so.2", "192.0.2.77 0") +
                     entry("stand-in", "u2.0", "/nowhere/libdaplofa.so.2", "192.0.2.77 0") +
                     entry("OpenIB-cma", "u1.2", "/nowhere/libdaplcma.so.1", "192.0.2.77 0"));
  EXPECT_NE(try_open("ofa-v2-ib0"), DAT_SUCCESS);
  EXPECT_EQ(DAT_GET_TYPE(try_open("stand-in")), DAT_INVALID_ADDRESS);
  EXPECT_TRUE(explained("192.0.2.77"));
  EXPECT_TRUE(run_shell(datinfo + "--json ofa-v2-ib0").out.starts_with("{\"config\""));

  ASSERT_EQ(run_shell("ip address add 192.0.2.77/32 dev roce0").status, 0);
  EXPECT_TRUE(ok(try_open("ofa-v2-ib0")));
  EXPECT_TRUE(ok(try_open("stand-in")));
  EXPECT_TRUE(exchanged(run_shell(exchange("udapl2", "ofa-v2-ib0", "udapl1", "OpenIB-cma"))));
  run_shell("ip address del 192.0.2.77/32 dev roce0");
}

TEST(Guest, TheDistributionsEntriesFailQuietlyBesideOtherDevices) {
  const DatConf conf(entry("ofa-v2-ib0", "u2.0", "libdaplofa.so.2", "ib0 0") +
                     entry("ofa-v2-mlx4_0-1", "u2.0", "libdaploscm.so.2", "mlx4_0 1"));
  testing::internal::CaptureStdout();
  EXPECT_TRUE(fails(try_open("ofa-v2-ib0"), DAT_PROVIDER_NOT_FOUND));
  EXPECT_TRUE(explained("no interface \"ib0\""));
  EXPECT_TRUE(fails(try_open("ofa-v2-mlx4_0-1"), DAT_PROVIDER_NOT_FOUND));
  EXPECT_TRUE(explained("no RDMA device \"mlx4_0\""));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST(Guest, CheckFindsLowLockedMemoryAndAPortThatIsDown) {
  const DatConf empty;
  const Outcome healthy = run_shell(datinfo + "--check siw0");
  EXPECT_EQ(healthy.status, 0) << healthy.out;
  EXPECT_TRUE(contains(healthy.out, "siw0: data sent to 198.51.100.1 came back intact"));

  EXPECT_TRUE(contains(run_shell(datinfo + "siw0").out, " Mbit/s\n"));

  const Outcome low =
      run_shell("ulimit -l 1024; setpriv --bounding-set -ipc_lock " + datinfo + "-c rxe0");
  EXPECT_EQ(low.status, 1);
  EXPECT_TRUE(contains(low.out, "FAULT  locked memory: limited to 1024 KiB"));

  const Outcome down =
      run_shell("ip link set roce0 down; " + datinfo + "-c rxe0; ip link set roce0 up");
  EXPECT_TRUE(contains(down.out, "FAULT  rxe0: port 1 of rxe0 is down"));
}

}  // namespace
}  // namespace dat_test
