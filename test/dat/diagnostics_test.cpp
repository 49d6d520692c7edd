// <dat2/dapple.h>, the log, and refusals that never reach a provider.
#include <dat2/dat_ib_extensions.h>

#include <cerrno>
#include <thread>

#include "dat/base/diagnostics.hpp"
#include "dat/base/handle_arena.hpp"
#include "dat/base/log_sink.hpp"
#include "test/dat/environment.hpp"
#include "test/dat/matchers.hpp"
#include "test/support/adapter.hpp"

namespace dat_test {
namespace {

class Log : public testing::Test {
 protected:
  ~Log() override { dapple_set_log(0, nullptr, nullptr); }

  void listen(DAT_UINT32 topics) {
    const auto keep = [](void* self, DAT_UINT32 topic, const char* line) {
      static_cast<Log*>(self)->lines_.push_back(std::to_string(topic) + ' ' + line);
      errno = EIO;
    };
    dapple_set_log(topics, keep, this);
  }

  std::vector<std::string> lines_;
};

TEST_F(Log, AnErrorIsLoggedOnceAndOnlyIfAskedFor) {
  listen(DAPPLE_LOG_WARNING);
  dat_ep_free(DAT_HANDLE_NULL);
  EXPECT_TRUE(lines_.empty());
  listen(DAPPLE_LOG_ERROR);
  errno = EDOM;
  dat_ep_free(DAT_HANDLE_NULL);
  EXPECT_EQ(errno, EDOM);
  ASSERT_EQ(lines_.size(), 1U);
  EXPECT_EQ(lines_[0], "1 dapl: the first argument is null, not the handle of an endpoint");
}

TEST_F(Log, ASkippedLineIsReportedOnce) {
  const DatConf conf("\nsite u2.0 sometimes\n");
  listen(DAPPLE_LOG_ERROR | DAPPLE_LOG_WARNING);
  support::Adapter("tcp").close();
  support::Adapter("tcp").close();
  ASSERT_EQ(lines_.size(), 1U);
  EXPECT_TRUE(contains(lines_[0], "2 dapl: " + conf.path() + ":2: line skipped: field 3"));
}

TEST_F(Log, TheDistributionsFileLoadsSilently) {
  if (access("/etc/dat.conf", R_OK) != 0) GTEST_SKIP() << "there is no /etc/dat.conf";
  const DatConf restore;
  unsetenv("DAT_OVERRIDE");
  listen(DAPPLE_LOG_ERROR | DAPPLE_LOG_WARNING);
  support::Adapter("tcp").close();
  EXPECT_EQ(lines_, std::vector<std::string>{});
}

TEST(LogSettings, TakeAMaskOrNames) {
  EXPECT_EQ(dat::parse_topics("0x19"), 0x19U);
  EXPECT_EQ(dat::parse_topics("3"), 3U);
  EXPECT_EQ(dat::parse_topics(""), 0U);
  EXPECT_EQ(dat::parse_topics("error, Endpoint"), 0x11U);
  EXPECT_EQ(dat::parse_topics("warning,connection,setup"), 0x2aU);
  EXPECT_EQ(dat::parse_topics("all"), ~0U);
  EXPECT_EQ(dat::parse_topics("errors"), std::nullopt);
  EXPECT_EQ(dat::parse_topics("0x1z"), std::nullopt);
}

TEST(LastFailure, BelongsToItsThreadAndOutlivesSuccess) {
  dat_pz_free(DAT_HANDLE_NULL);
  std::thread([] {
    EXPECT_STREQ(dapple_last_failure(), "");
    dat_srq_free(DAT_HANDLE_NULL);
    EXPECT_TRUE(explained("an SRQ"));
  }).join();
  support::Adapter("tcp").close();
  EXPECT_TRUE(explained("a PZ"));
}

TEST(LastFailure, MayQuoteItselfAndIsCutVisibly) {
  dat::fail(0, "cause");
  dat::fail(0, "effect of %s", dapple_last_failure());
  EXPECT_STREQ(dapple_last_failure(), "effect of cause");
  dat::fail(0, "%5000s", "end");
  EXPECT_TRUE(std::string_view(dapple_last_failure()).ends_with(" ..."));
}

TEST(Strerror, AnUnknownCodeStillGivesStrings) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  EXPECT_EQ(dat_strerror(0x00ff0000, &type, &subtype), DAT_INVALID_PARAMETER);
  EXPECT_STREQ(type, "unknown");
  EXPECT_STREQ(subtype, "");
  EXPECT_EQ(dat_strerror(DAT_ABORT | 0x7000, &type, &subtype), DAT_INVALID_PARAMETER);
  EXPECT_STREQ(subtype, "unknown");
  EXPECT_TRUE(ok(dat_strerror_extension(static_cast<DAT_IB_RETURN>(DAT_ABORT), &type)));
  EXPECT_STREQ(type, "DAT_ABORT");
}

TEST(Dispatch, RefusesAnyValueThatIsNoHandleWithoutFollowingIt) {
  support::Adapter adapter("tcp");
  auto* const real = static_cast<char*>(adapter.pz());
  void* const never_used = &dat::first_slots.back();
  void* const past_the_end = &dat::first_slots.back() + 1;
  for (void* garbage :
       {DAT_UL_TO_IA_HANDLE(1), DAT_UL_TO_IA_HANDLE(0xdead0000), DAT_UL_TO_IA_HANDLE(-8),
        static_cast<void*>(&adapter), static_cast<void*>(real + 8), never_used, past_the_end}) {
    DAT_EVENT event;
    DAPPLE_USAGE usage;
    EXPECT_TRUE(refuses_handle(dat_pz_free(garbage), DAT_INVALID_HANDLE_PZ));
    EXPECT_TRUE(refuses_handle(dat_evd_dequeue(garbage, &event), DAT_INVALID_HANDLE1));
    EXPECT_TRUE(refuses_handle(dat_ia_close(garbage, DAT_CLOSE_DEFAULT), DAT_INVALID_HANDLE_IA));
    EXPECT_TRUE(refuses_handle(dat_ib_close_query(garbage), DAT_INVALID_HANDLE_IA));
    EXPECT_TRUE(refuses_handle(dat_ib_print_counters(garbage, 0, 0), DAT_INVALID_HANDLE1));
    EXPECT_TRUE(refuses_handle(dapple_ia_usage(garbage, &usage), DAT_INVALID_HANDLE_IA));
  }
  EXPECT_TRUE(refuses_argument(dat_extension_op(adapter.ia(), DAT_IB_OPEN_QUERY_OP), 1));
}

TEST(Usage, CountsLiveAndPeak) {
  support::Adapter adapter("tcp");
  ASSERT_TRUE(ok(dat_pz_free(adapter.new_pz())));
  DAPPLE_USAGE usage{};
  ASSERT_TRUE(ok(dapple_ia_usage(adapter.ia(), &usage)));
  EXPECT_EQ(usage.pzs.live, 1U);
  EXPECT_EQ(usage.pzs.peak, 2U);
  EXPECT_TRUE(refuses_argument(dapple_ia_usage(adapter.ia(), nullptr), 2));
  EXPECT_TRUE(refuses_handle(dapple_ia_usage(adapter.pz(), &usage), DAT_INVALID_HANDLE_IA));
}

}  // namespace
}  // namespace dat_test
