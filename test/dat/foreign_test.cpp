// Providers of other makers, which register through the standard's interface.
#include <dat2/dat_registry.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <functional>
#include <thread>

#include "test/dat/adapters.hpp"
#include "test/dat/foreign_provider.h"

extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other);

namespace dat_test {
namespace {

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

}  // namespace
}  // namespace dat_test
