// kdapltest from the outside: its tests, its output and its exit status.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <set>

#include "test/kdapltest/site.hpp"

namespace testing_kdapl {
namespace {

constexpr std::string_view failing_program = "test/kdapltest/kdapltest-failing";
constexpr std::string_view endless_test = "-T T -d -i 4000000000 client SR 8 server SR 8";

testing::AssertionResult succeeds(const Outcome& outcome, std::string_view expected = "") {
  return testing::AssertionResult(outcome.status == 0 && outcome.err.empty() &&
                                  outcome.out.find(expected) != std::string::npos)
         << outcome;
}

testing::AssertionResult fails_with_one_line(const Outcome& outcome, int status,
                                             std::string_view expected) {
  return testing::AssertionResult(outcome.status == status && count_of(outcome.err, "\n") == 1 &&
                                  contains(outcome.err, expected))
         << outcome;
}

class Program : public testing::TestWithParam<Site> {};

TEST_P(Program, RunsEveryKindOfTransaction) {
  TestServer server(GetParam());
  for (const char* test : {
           "-i 1 client SR 1 server SR 1",
           "-i 20 server SR 0 client SR 0 client RW 0 server RR 0",
           "-i 260 -V client RW 300 2 server RR 7 3",
           "-i 5 -V client RR 4096 server RW 2048 4 client SR 512 8 server SR 512 8",
           "-i 2 -V client RW 1M client SR 1M server RR 4096 256",
           "-i 10 -V -t 2 -w 4 client RW server SR 4096 2 client SR 1024 3 -f server SR 2048 -f",
           "-i 10 client SR 256 -f client RW server SR 256 -f",
           "-i 10 -V -P -w 2 client RW server RR",
           "-i 10 -r -t 2 -w 2 -R LL client SR server SR",
       }) {
    EXPECT_TRUE(succeeds(server.run_client(fmt::format("-T T {}", test)), "Total WQE        :"))
        << test;
  }
  const Outcome served = server.quit();
  EXPECT_TRUE(succeeds(served, fmt::format("Service Point Ready - {} at {}, qualifier ",
                                           GetParam().adapter, GetParam().address)));
  EXPECT_EQ(count_of(served.out, "transaction test finished"), 9U);
}

TEST_P(Program, RunsEveryKindOfPerformanceTest) {
  TestServer server(GetParam());
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 300 RW"), "\nraw: RW, 300, 4096, 1, 256, "));
  EXPECT_TRUE(
      succeeds(server.run_client("-T P -i 50 -m p -p 8 RW 512 2"), "\nraw: RW, 50, 512, 2, 8, "));
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 50 -m b -p 999999999 RR 64 40"),
                       "\nraw: RR, 50, 64, 40, 50, "));
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 1 -p 1 RR 0"), "p99.9"));
  EXPECT_TRUE(succeeds(server.quit()));
}

TEST_P(Program, TimesAtomicsAndChecksWhatTheyFetch) {
  TestServer server(GetParam());
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 300 FA"), "\nraw: FA, 300, 8, 1, 256, "));
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 50 -P -p 4 CS"), "\nraw: CS, 50, 8, 1, 4, "));
  EXPECT_TRUE(succeeds(server.quit()));
}

TEST_P(Program, StreamsEveryKindOfOperationBothWays) {
  TestServer server(GetParam());
  for (const char* test : {"SR 1000 2", "RW", "RR 300", "FA", "CS", "-p 1 SR 0", "-P -p 7 SR 8"}) {
    EXPECT_TRUE(
        succeeds(server.run_client(fmt::format("-T P -i 301 --streams 2 --bidirectional {}", test)),
                 "\n1204 operations arrived"))
        << test;
  }
  EXPECT_TRUE(succeeds(server.run_client("-T P -i 1 SR"), "\n1 operations arrived"));
  EXPECT_TRUE(
      succeeds(server.run_client("-T P --duration 0.02 --sweep=1K:2K SR"), "\n       2 KiB"));
  EXPECT_TRUE(succeeds(server.quit()));
}

TEST_P(Program, PrintsARowForEachSize) {
  TestServer server(GetParam());
  for (const char* test : {"-T P RR", "-T T -V client RW", "-T B"}) {
    const Outcome swept = server.run_client(fmt::format("{} -i 5 --sweep=512:1K", test));
    EXPECT_TRUE(succeeds(swept, "p99 us"));
    EXPECT_TRUE(contains(swept.out, "\n       512 B ") && contains(swept.out, "\n       1 KiB "))
        << swept;
  }
  EXPECT_TRUE(succeeds(server.quit()));
}

TEST_P(Program, RunsTheLimitTests) {
  const std::string common = fmt::format("-T L -D {}", GetParam().adapter);
  const Outcome all =
      run(kdapltest_program, common +
                                 " -w 2 -m 3 limit_ia limit_pz limit_cno limit_evd limit_ep "
                                 "limit_rsp limit_psp limit_lmr limit_rpost");
  EXPECT_TRUE(succeeds(all, "limit_cno skipped"));
  for (const char* line :
       {"IAs opened", "PZs created", "EVDs created", "EPs created", "RSPs created", "PSPs created",
        "LMRs created", "recv buffers posted per EP"}) {
    EXPECT_TRUE(contains(all.out, fmt::format("{}: 3\n", line))) << line << all;
  }
  EXPECT_TRUE(succeeds(run(kdapltest_program, common + " -m 4000000000 limit_rpost"),
                       "the limit: dat_ep_post_recv: DAT_INSUFFICIENT_RESOURCES"));
}

TEST_P(Program, CtrlCEndsAClientCleanly) {
  TestServer server(GetParam());
  for (const std::string& test : {std::string(endless_test), fmt::format("{} -P", endless_test),
                                  std::string("-T P -d -i 4000000000 RW")}) {
    Process client(failing_program, server.client_of(test));
    client.await("is connected");
    client.signal(SIGINT);
    const Outcome outcome = client.finish();
    EXPECT_EQ(outcome.status, -SIGINT) << outcome;
    EXPECT_TRUE(outcome.err.ends_with("kdapltest: interrupted\n") && !contains(outcome.err, "leak"))
        << outcome;
  }
  EXPECT_EQ(server.quit().status, 0);
}

TEST_P(Program, CtrlCEndsABusyServerAndItsClientSaysSo) {
  TestServer server(GetParam());
  Process client(kdapltest_program, server.client_of(endless_test));
  client.await("is connected");
  server.signal(SIGINT);
  const Outcome served = server.finish();
  EXPECT_TRUE(served.status == 0 && contains(served.out, "Exiting")) << served;
  const Outcome outcome = client.finish();
  EXPECT_TRUE(outcome.status == 1 &&
              contains(outcome.err, "kdapltest: connection: DAT_CONNECTION_EVENT_"))
      << outcome;
  EXPECT_FALSE(contains(outcome.out, "Total WQE"));
}

TEST_P(Program, ASecondServerOnAQualifierNamesTheCallAndTheCode) {
  const TestServer server(GetParam());
  EXPECT_TRUE(fails_with_one_line(
      run(kdapltest_program, fmt::format("-D {} -n {}", GetParam().adapter, server.qualifier)), 1,
      "dat_psp_create: DAT_CONN_QUAL_IN_USE"));
}

/// The name of the call that FAIL_CALL hit; empty if there were not that many.
std::string injected_call(const std::string& output) {
  constexpr std::string_view marker = "injected into ";
  const size_t start = output.find(marker);
  if (start == std::string::npos) return {};
  return output.substr(start + marker.size(), output.find('\n', start) - start - marker.size());
}

Launch failing_at(int call) { return {.environment = {fmt::format("FAIL_CALL={}", call)}}; }

TEST_P(Program, AFailureAtEachStepOfStartUpGivesOneMessageAndLeaksNothing) {
  std::vector<std::string> steps;
  for (;;) {
    Process server(failing_program, fmt::format("-T S -n 0 -D {}", GetParam().adapter),
                   failing_at(static_cast<int>(steps.size()) + 1));
    const std::string call = injected_call(server.await("\n"));
    if (call.empty()) {
      server.signal(SIGTERM);
      EXPECT_TRUE(succeeds(server.finish(), "Service Point Ready"));
      break;
    }
    const Outcome outcome = server.finish();
    EXPECT_TRUE(fails_with_one_line(outcome, 1, fmt::format("kdapltest: {}: DAT_INVALID_", call)));
    EXPECT_FALSE(contains(outcome.out, "Ready"));
    steps.push_back(call);
  }
  EXPECT_EQ(steps, (std::vector<std::string>{"dat_ia_open", "dat_ia_query", "dat_pz_create",
                                             "dat_evd_kcreate", "dat_psp_create_any",
                                             "dat_evd_modify_upcall"}));
}

INSTANTIATE_TEST_SUITE_P(, Program, testing::ValuesIn(sites()), testing::PrintToStringParamName());

// What follows does not depend on the provider.

constexpr std::string_view short_test = "-T T -i 1 client SR 8 server SR 8";

TEST(AnyProvider, AFailureAtEachStepOfAClientGivesOneMessageAndLeaksNothing) {
  TestServer server(sites().front());
  std::set<std::string> calls;
  for (int step = 1;; ++step) {
    const Outcome outcome = run(failing_program, server.client_of(short_test), failing_at(step));
    const std::string call = injected_call(outcome.out);
    if (call.empty()) {
      EXPECT_TRUE(succeeds(outcome));
      break;
    }
    EXPECT_TRUE(fails_with_one_line(outcome, 1, fmt::format("kdapltest: {}: DAT_INVALID_", call)));
    calls.insert(call);
  }
  EXPECT_EQ(calls.size(), 10U);
  EXPECT_EQ(server.quit().status, 0);
}

TEST(AnyProvider, TheServerOutlivesAFailureAtEachStepOfServing) {
  constexpr int start_up_steps = 6;
  int step = start_up_steps + 1;
  for (;; ++step) {
    Process server(failing_program, "-T S -n 0" + patient_option(), failing_at(step));
    const std::string client = fmt::format("-s 127.0.0.1 -n {}{}{}", server.await_qualifier(),
                                           patient_option(), short_test);
    const Outcome first = run(kdapltest_program, client);
    const std::string call = injected_call(server.await("client 1 at"));
    if (call.empty()) break;
    EXPECT_TRUE(fails_with_one_line(first, 1, "kdapltest: ")) << call;
    EXPECT_TRUE(succeeds(run(kdapltest_program, client))) << call;
    server.await("client 2 at");
    server.signal(SIGTERM);
    EXPECT_TRUE(fails_with_one_line(server.finish(), 0, fmt::format(": {}: DAT_INVALID_", call)));
  }
  EXPECT_GT(step, 30);
}

TEST(AnyProvider, WithNoSuchAdapterItListsThoseThatExist) {
  const Outcome outcome = run(kdapltest_program, "-T S -D mthca0a");
  EXPECT_TRUE(fails_with_one_line(outcome, 1, "dat_ia_open: DAT_PROVIDER_NOT_FOUND"));
  EXPECT_TRUE(contains(outcome.err, "mthca0a") && count_of(outcome.err, "tcp, shm") == 1)
      << outcome;
  EXPECT_EQ(outcome.out, "");

  const TemporaryFile conf("dead k2.0 threadsafe default libnonesuch.so.2 dapl.2.0 \"\" \"\"\n");
  const Outcome dead =
      run(kdapltest_program, "-T S -D dead", {.environment = {"DAT_OVERRIDE=" + conf.path()}});
  EXPECT_TRUE(fails_with_one_line(dead, 1, "libnonesuch"));
  EXPECT_TRUE(contains(dead.err, "datinfo lists")) << dead;
}

TEST(AnyProvider, OpensAKernelEntryOfDatConf) {
  const TemporaryFile conf(
      "storage k2.0 threadsafe default libdapl-tcp.so.2 dapl.2.0 \"127.0.0.1\" \"\"\n");
  EXPECT_TRUE(succeeds(run(kdapltest_program, "-T L -D storage -m 2 limit_ia limit_size_lmr",
                           {.environment = {"DAT_OVERRIDE=" + conf.path()}}),
                       "IAs opened: 2\nLimitTest: largest LMR in bytes: 1073741824\n"));
}

TEST(AnyProvider, WithNoServerTheClientFails) {
  // Bound but not listening, so that no other test's server can take the port.
  const support::Descriptor holder(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  ASSERT_EQ(bind(holder.get(), reinterpret_cast<sockaddr*>(&address), length), 0);
  ASSERT_EQ(getsockname(holder.get(), reinterpret_cast<sockaddr*>(&address), &length), 0);

  const Outcome outcome = run(
      kdapltest_program, fmt::format("-T Q --json -s 127.0.0.1 -n {}", ntohs(address.sin_port)));
  EXPECT_TRUE(fails_with_one_line(
      outcome, 1, "kdapltest: dat_ep_connect: DAT_CONNECTION_EVENT_NON_PEER_REJECTED: "));
  EXPECT_EQ(count_of(outcome.err, "DAT_CONNECTION_EVENT_"), 1U) << outcome;
  EXPECT_TRUE(contains(
      outcome.out, R"("ok":false,"error":{"call":"dat_ep_connect","code":"DAT_CONNECTION_EVENT_)"))
      << outcome;
}

TEST(AnyProvider, AClientGivesUpOnAStoppedServer) {
  TestServer server(sites().front());
  // The time-out covers connecting too, so a slow machine needs a longer one.
  for (int seconds = 1; seconds < deadline.count(); seconds *= 2) {
    Process client(kdapltest_program,
                   server.client_of(fmt::format("{} --timeout {}", endless_test, seconds)));
    if (!client.says("is connected")) continue;
    server.signal(SIGSTOP);
    const Outcome outcome = client.finish();
    EXPECT_TRUE(
        outcome.status == 1 &&
        contains(outcome.err,
                 fmt::format("DAT_TIMEOUT_EXPIRED: the peer has been silent for {} s", seconds)))
        << outcome;
    return;
  }
  FAIL() << "the client never connected";
}

TEST(AnyProvider, JsonHoldsTheResultsAndNothingElse) {
  TestServer server(sites().front(), "--json");
  const Outcome transaction = server.run_client(
      "-T T --json -i 10 -t 2 -w 3 client SR 100 2 server SR 7 client RW 11 server RR 13");
  EXPECT_TRUE(succeeds(
      transaction,
      R"("operations":240,"bytes_sent":12000,"bytes_received":420,"bytes_read":780,"bytes_written":660,"iteration_us":{"mean":)"));
  EXPECT_TRUE(transaction.out.starts_with(
      R"({"test":"transaction","adapter":"tcp","server":"127.0.0.1","results":[{)"));
  EXPECT_TRUE(transaction.out.ends_with("}}],\"ok\":true}\n"));
  EXPECT_EQ(count_of(transaction.out, "\n"), 1U);
  EXPECT_EQ(
      count_of(server.run_client("-T P --json -i 5 --sweep=8:32 RW").out, "\"bytes_per_second\""),
      3U);
  EXPECT_EQ(count_of(server.run_client("-T B --json -i 2").out, "\"send_latency_us\""), 6U);
  EXPECT_TRUE(succeeds(run(kdapltest_program, "-T L --json -m 2 limit_pz"),
                       R"([{"name":"limit_pz","skipped":false,"reached":2}])"));

  const Outcome log = server.quit();
  EXPECT_TRUE(succeeds(
      log, R"({"event":"finished","client":1,"address":"127.0.0.1","test":"transaction"})"));
  EXPECT_EQ(count_of(log.out, "{\"event\":"), count_of(log.out, "\n"));
}

TEST(AnyProvider, JsonKeepsUtf8AndReplacesOtherBytes) {
  const auto adapter_in_json = [](const std::string& name) {
    const TemporaryFile document(run(kdapltest_program, "-T L --json -D " + name).out);
    return support::run_shell(
               "python3 -X utf8 -c 'import json, sys; print(json.load(sys.stdin)[\"adapter\"])' <" +
               document.path())
        .out;
  };
  EXPECT_EQ(adapter_in_json("caf\u00e9\"\\\x1b"), "caf\u00e9\"\\\x1b\n");
  EXPECT_EQ(adapter_in_json("caf\xe9"), "caf\ufffd\n");
}

TEST(AnyProvider, ShowsProgressOnATerminalAndErasesIt) {
  TestServer server(sites().front());
  Process client(kdapltest_program, server.client_of(endless_test), {.terminal = true});
  client.await(" of 4000000000 iterations)");
  client.signal(SIGINT);
  EXPECT_TRUE(contains(client.finish().err, "\r\033[Kkdapltest: interrupted"));
}

TEST(AnyProvider, CtrlCPrintsTheResultsSoFar) {
  TestServer server(sites().front());
  for (const auto& [test, figure] :
       {std::pair{endless_test, "Total WQE"}, {"-T P -i 4G RW 1M", "Bandwidth"}}) {
    Process client(kdapltest_program, server.client_of(test), {.terminal = true});
    client.await(" s left");
    client.signal(SIGINT);
    const Outcome outcome = client.finish();
    EXPECT_TRUE(outcome.status == -SIGINT && outcome.out.starts_with("The results so far:") &&
                contains(outcome.out, figure))
        << outcome;
    EXPECT_FALSE(contains(outcome.out, ": 4000000000") || contains(outcome.out, "raw:")) << outcome;
  }

  // A title, the headings, and a line for each of two seconds.
  Process stream(kdapltest_program, server.client_of("-T P --duration 3600 SR 1K"));
  stream.await("\n", 4);
  stream.signal(SIGINT);
  const Outcome outcome = stream.finish();
  EXPECT_TRUE(outcome.status == -SIGINT && contains(outcome.out, " 0.0-") &&
              contains(outcome.out, " total "))
      << outcome;
}

TEST(AnyProvider, RunsAScript) {
  TestServer server(sites().front());
  const TemporaryFile script("# A script\n-T T -i 3 -V\nclient RW 4096 2  # two segments\n");
  EXPECT_TRUE(succeeds(server.run_client("-f " + script.path()), "every byte was right"));
  EXPECT_TRUE(fails_with_one_line(run(kdapltest_program, "-f /nonexistent"), 2, "No such file"));
  EXPECT_TRUE(fails_with_one_line(run(kdapltest_program, "-f /"), 2, "Is a directory"));
  EXPECT_TRUE(fails_with_one_line(run(kdapltest_program, "-f /dev/zero"), 2, "at most 1 MiB"));
}

TEST(AnyProvider, HelpAndMistakes) {
  EXPECT_TRUE(succeeds(run(kdapltest_program, "--help"), "Examples:\n  kdapltest -T S"));
  EXPECT_TRUE(succeeds(run(kdapltest_program, "--version"), "kdapltest (Dapple) "));
  EXPECT_TRUE(fails_with_one_line(run(kdapltest_program, "-T T"), 2, "see kdapltest --help"));
  EXPECT_TRUE(fails_with_one_line(
      run(kdapltest_program, "-T L -m 1 limit_pz", {.output = "/dev/full"}), 1, "cannot write"));
  EXPECT_TRUE(fails_with_one_line(
      run(kdapltest_program,
          "-T T -s 127.0.0.1 -w 2048 -V client RW 1G client RR 1G client SR 1G server SR 1G"),
      1, "this host has"));
}

/// Debian's dapltest at the other end, on Dapple's library. It takes fixed qualifiers.
class Stock : public testing::Test {
 protected:
  static constexpr std::array tests{
      "-T T -i 100 client SR 256 server SR 256",
      "-T T -i 20 -V client SR 256 server SR 256 client RR 4096 1 server RR 2048 4",
      "-T T -i 20 -P client RW 4096 client SR 256 server SR 256",
      "-T T -i 10 -V -t 2 -w 4 client RW 4096 1 server RW 2048 4 client SR 1024 3 -f server SR "
      "2048 1 -f",
      "-T T -i 10 -r -w 2 -R LL client SR 256 server SR 256",
      "-T T -i 2 -V client RW 1048576 client SR 512 8 server SR 65536",
      "-T P -i 100 -m p -p 8 RW 4096 2",
      "-T P -i 100 -m b RR 4096 1",
  };

  void SetUp() override {
    if (access("/usr/bin/dapltest", X_OK) != 0) GTEST_SKIP() << "needs dapl2-utils";
  }

  /// dapltest wants -T first, and the operations last.
  static Process dapltest(std::string_view test, std::string_view options) {
    return {
        "/usr/bin/stdbuf",
        fmt::format("-oL dapltest {} -D tcp {}{}", test.substr(0, 4), options, test.substr(4)),
        {.environment = {"LD_LIBRARY_PATH=" + support::built("dat"), "DAT_OVERRIDE=/dev/null"}}};
  }

  static std::string_view success_line(std::string_view test) {
    return test.starts_with("-T T") ? "Total WQE" : "raw: R";
  }

  /// dapltest exits 0 whatever happens.
  static bool complains(const Outcome& outcome) {
    const std::string output = outcome.out + outcome.err;
    return outcome.status != 0 || contains(output, "Error") || contains(output, "ERR") ||
           contains(output, "mismatch");
  }
};

TEST_F(Stock, AsTheClient) {
  TestServer server(sites().front(), "-n 62000");
  for (const std::string_view test : tests) {
    const Outcome client = dapltest(test, "-s 127.0.0.1").finish();
    // For a run shorter than a tick of its clock, dapltest prints a sentence and no figures.
    const bool passed = contains(client.out, success_line(test)) ||
                        contains(client.out, "Test completed successfully");
    EXPECT_TRUE(passed && !complains(client)) << test << "\n" << client;
  }
  EXPECT_FALSE(complains(dapltest("-T Q", "-s 127.0.0.1").finish()));
  const Outcome served = server.finish();
  EXPECT_TRUE(succeeds(served));
  EXPECT_EQ(count_of(served.out, "test finished"), tests.size());
}

TEST_F(Stock, AsTheServer) {
  Process server = dapltest("-T S", "");
  const std::string common = "-s 127.0.0.1" + patient_option();
  size_t clients = 0;
  for (const std::string_view test : tests) {
    // It says so each time that it is ready for one more.
    server.await("Service Point Ready", ++clients);
    EXPECT_TRUE(
        succeeds(run(kdapltest_program, fmt::format("{}{}", common, test)), success_line(test)))
        << test;
  }
  server.await("Service Point Ready", ++clients);
  EXPECT_TRUE(fails_with_one_line(run(kdapltest_program, common + "-T P --duration 1 RW"), 1,
                                  "it is dapltest or an older kdapltest"));
  server.await("Service Point Ready", ++clients);
  EXPECT_TRUE(succeeds(run(kdapltest_program, common + "-T Q")));
  const Outcome served = server.finish();
  EXPECT_FALSE(complains(served)) << served;
}

// Where the device is called mthca0, the very command that once wedged a server. It takes the
// default qualifier, which is safe only in the guest.
TEST(Guest, TheMthcaCommandServesClients) {
  if (!in_guest()) GTEST_SKIP() << "needs the guest's RDMA device";
  Process server(kdapltest_program, "-T S -D mthca0a");
  server.await("Service Point Ready - mthca0a");
  EXPECT_TRUE(
      succeeds(run(kdapltest_program, "-T T -D mthca0a -s 192.0.2.1 -i 10 -V client RW server RR"),
               "Total WQE"));
  for (const char* test : {"RW", "FA", "CS", "--bidirectional SR 4K", "--bidirectional RW 4K"}) {
    EXPECT_TRUE(succeeds(
        run(kdapltest_program, fmt::format("-T P -D mthca0a -s 192.0.2.1 -i 100 {}", test))))
        << test;
  }
  EXPECT_TRUE(succeeds(run(kdapltest_program, "-T Q -D mthca0a -s 192.0.2.1"),
                       "Quit_Cmd.device_name: mthca0a"));
  EXPECT_TRUE(succeeds(server.finish()));
}

}  // namespace
}  // namespace testing_kdapl
