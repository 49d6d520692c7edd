// What the kDAPL front translates: attributes, memory types and the numbers of arguments.
// test/kdapltest has the rules of upcalls and of fast registration.
#include <dat2/kdat.h>
#include <unistd.h>

#include <array>

#include "test/dat/environment.hpp"
#include "test/dat/matchers.hpp"

namespace dat_test {
namespace {

static_assert(DAT_HANDLE_TYPE_SRQ == 9 && DAT_HANDLE_TYPE_CSP == 10);
static_assert(DAT_IA_FIELD_IA_RESERVED_LMR_SUPPORTED == 0x100000000 && DAT_LMR_FIELD_ALL == 0xfff);
static_assert(DAT_PROVIDER_FIELD_FMR_SUPPORTED == 0x8000000 && DAT_EVD_FIELD_UPCALL == 0x8);
static_assert(sizeof(DAT_EVD_PARAM) == 40 && sizeof(DAT_LMR_PARAM) == 88);
static_assert(sizeof(DAT_IA_ATTR) == 688 && sizeof(DAT_PROVIDER_ATTR) == 528);

constexpr auto any_way = DAT_MEM_OPTIMIZE_DONT_CARE;

class Kdapl : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(ok(dat_ia_open("kernel", 8, &async_evd_, &ia_)));
    ASSERT_TRUE(ok(dat_pz_create(ia_, &pz_)));
  }
  void TearDown() override { EXPECT_TRUE(ok(dat_ia_close(ia_, DAT_CLOSE_ABRUPT_FLAG))); }

  DAT_RETURN create(int type, void* region, DAT_LMR_HANDLE* lmr, int optimization = any_way) {
    return dat_lmr_kcreate(ia_, static_cast<DAT_MEM_TYPE>(type), {region}, memory_.size(), pz_,
                           DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                           static_cast<DAT_MEM_OPT>(optimization), lmr, &key_, nullptr, nullptr,
                           nullptr);
  }

  static DAT_LMR_PARAM query(DAT_LMR_HANDLE lmr) {
    DAT_LMR_PARAM found{};
    EXPECT_TRUE(ok(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &found)));
    return found;
  }

  const DatConf conf_{entry("user") + entry("kernel", "k2.0")};
  std::array<char, 1000> memory_{};
  DAT_HANDLE ia_{}, async_evd_{}, pz_{};
  DAT_LMR_CONTEXT key_ = 0;
};

TEST_F(Kdapl, ListsItsOwnEntries) {
  DAT_PROVIDER_INFO first{};
  DAT_PROVIDER_INFO* list = &first;
  DAT_COUNT count = 0;
  EXPECT_TRUE(ok(dat_registry_list_providers(1, &count, &list)));
  EXPECT_STREQ(first.ia_name, "kernel");
}

TEST_F(Kdapl, Attributes) {
  DAT_IA_ATTR ia{};
  DAT_PROVIDER_ATTR provider{};
  ASSERT_TRUE(
      ok(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL, &provider)));
  EXPECT_STREQ(ia.adapter_name, "kernel");
  EXPECT_EQ(ia.extension_supported, DAT_EXTENSION_IB);
  EXPECT_EQ(ia.reserved_lmr_supported, DAT_TRUE);
  EXPECT_EQ(provider.upcall_policy, DAT_UPCALL_MANY);
  EXPECT_EQ(provider.fmr_supported, DAT_TRUE);
  EXPECT_EQ(provider.lmr_mem_types_supported, DAT_MEM_TYPE_LMR);
  ASSERT_GT(provider.num_provider_specific_attr, 0);
  EXPECT_STRNE(provider.provider_specific_attr[0].name, "");
  EXPECT_TRUE(
      refuses_argument(dat_ia_query(ia_, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr), 6));
  EXPECT_TRUE(
      refuses_handle(dat_ia_query(pz_, nullptr, 0, nullptr, 0, nullptr), DAT_INVALID_HANDLE_IA));
}

TEST_F(Kdapl, HandleTypesSkipTheCno) {
  DAT_SRQ_ATTR attributes{4, 1, 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  DAT_HANDLE_TYPE type{};
  ASSERT_TRUE(ok(dat_srq_create(ia_, pz_, &attributes, &srq)));
  EXPECT_TRUE(ok(dat_get_handle_type(srq, &type)));
  EXPECT_EQ(type, DAT_HANDLE_TYPE_SRQ);
  EXPECT_TRUE(ok(dat_get_handle_type(pz_, &type)));
  EXPECT_EQ(type, DAT_HANDLE_TYPE_PZ);
}

TEST_F(Kdapl, AnEvdReportsItsUpcall) {
  const DAT_UPCALL_OBJECT upcall{this, [](void*, const DAT_EVENT*, DAT_BOOLEAN) {}};
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  DAT_EVD_PARAM found{};
  ASSERT_TRUE(ok(dat_evd_kcreate(ia_, 8, DAT_UPCALL_MANY, &upcall, DAT_EVD_DTO_FLAG, &evd)));
  EXPECT_TRUE(
      ok(dat_evd_modify_upcall(evd, DAT_UPCALL_NOTIFY, DAT_UPCALL_SAME, DAT_UPCALL_INVOC_NEW)));
  EXPECT_TRUE(ok(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &found)));
  EXPECT_EQ(found.ia_handle, ia_);
  EXPECT_EQ(found.upcall_policy, DAT_UPCALL_NOTIFY);
  EXPECT_EQ(found.upcall.instance_data, this);
  EXPECT_EQ(found.evd_flags, DAT_EVD_DTO_FLAG);
  EXPECT_TRUE(ok(dat_evd_query(async_evd_, DAT_EVD_FIELD_ALL, &found)));
  EXPECT_EQ(found.upcall_policy, DAT_UPCALL_DISABLE);
  EXPECT_TRUE(refuses_argument(dat_evd_query(evd, DAT_EVD_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(refuses_argument(
      dat_evd_modify_upcall(evd, DAT_UPCALL_MANY, &upcall, DAT_UPCALL_FLAG{7}), 4));
}

TEST_F(Kdapl, ARefusedEvdLeavesNothingBehind) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  const auto create = [&](DAT_COUNT length, int policy, int flags, DAT_EVD_HANDLE* result) {
    return dat_evd_kcreate(ia_, length, DAT_UPCALL_POLICY{policy}, &DAT_UPCALL_NULL,
                           DAT_EVD_FLAGS{flags}, result);
  };
  EXPECT_TRUE(refuses_argument(create(-1, 0, DAT_EVD_DTO_FLAG, &evd), 2));
  EXPECT_TRUE(refuses_argument(create(8, 7, DAT_EVD_DTO_FLAG, &evd), 3));
  EXPECT_TRUE(refuses_argument(create(8, 0, 0x40000, &evd), 5));
  EXPECT_TRUE(refuses_argument(create(8, 0, DAT_EVD_DTO_FLAG, nullptr), 6));
  EXPECT_EQ(evd, nullptr);
  DAPPLE_USAGE usage{};
  ASSERT_TRUE(ok(dapple_ia_usage(ia_, &usage)));
  EXPECT_EQ(usage.evds.live, 1U);
}

TEST_F(Kdapl, RegistersVirtualMemoryOnly) {
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_HANDLE again = DAT_HANDLE_NULL;
  ASSERT_TRUE(
      ok(create(DAT_MEM_TYPE_VIRTUAL, memory_.data(), &lmr, DAT_MEM_OPTIMIZE_EXACT_EXPOSURE)));
  EXPECT_EQ(query(lmr).lmr_context, key_);
  EXPECT_EQ(query(lmr).registered_size, memory_.size());
  EXPECT_EQ(query(lmr).lmr_state.fmr_support, DAT_FALSE);
  ASSERT_TRUE(ok(create(DAT_MEM_TYPE_LMR, lmr, &again)));
  EXPECT_EQ(query(again).registered_address, reinterpret_cast<DAT_VADDR>(memory_.data()));

  for (const int type : {DAT_MEM_TYPE_PHYSICAL, DAT_MEM_TYPE_PLATFORM, DAT_MEM_TYPE_IA,
                         DAT_MEM_TYPE_BYPASS, DAT_MEM_TYPE_PHYSICAL_VAR_PAGES}) {
    EXPECT_TRUE(fails(create(type, memory_.data(), &again), DAT_MODEL_NOT_SUPPORTED));
  }
  for (const int type : {2, 0x30, -1})
    EXPECT_TRUE(refuses_argument(create(type, memory_.data(), &again), 2));
  EXPECT_TRUE(refuses_argument(create(DAT_MEM_TYPE_VIRTUAL, memory_.data(), &again, 8), 8));
  EXPECT_TRUE(refuses_argument(create(DAT_MEM_TYPE_VIRTUAL, memory_.data(), nullptr), 9));
}

TEST_F(Kdapl, HintsAtWholePages) {
  const auto page = static_cast<DAT_VLEN>(sysconf(_SC_PAGESIZE));
  DAT_VLEN length = 0;
  DAT_VADDR alignment = 0;
  const auto hint = [&](DAT_VLEN wanted, DAT_MEM_OPT way,
                        DAT_MEM_TYPE type = DAT_MEM_TYPE_VIRTUAL) {
    return dat_ia_memtype_hint(ia_, type, wanted, way, &length, &alignment);
  };
  EXPECT_TRUE(ok(hint(page + 1, DAT_MEM_OPTIMIZE_IA)));
  EXPECT_EQ(length, 2 * page);
  EXPECT_EQ(alignment, page);
  EXPECT_TRUE(ok(hint(page + 1, DAT_MEM_OPTIMIZE_EXACT_EXPOSURE)));
  EXPECT_EQ(length, page + 1);
  EXPECT_TRUE(fails(hint(1, any_way, DAT_MEM_TYPE_PHYSICAL), DAT_MODEL_NOT_SUPPORTED));
  EXPECT_TRUE(refuses_argument(hint(0, any_way), 3));
  EXPECT_TRUE(refuses_argument(hint(1, DAT_MEM_OPT{8}), 4));
  EXPECT_TRUE(refuses_argument(
      dat_ia_memtype_hint(ia_, DAT_MEM_TYPE_VIRTUAL, 1, any_way, &length, nullptr), 6));
}

TEST_F(Kdapl, TheReservedLmrStaysAndAnAllocatedOneStartsUnbound) {
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  ASSERT_TRUE(ok(dat_ia_reserved_lmr(ia_, &lmr, &key_)));
  EXPECT_EQ(query(lmr).lmr_context, key_);
  EXPECT_EQ(DAT_GET_TYPE(dat_lmr_free(lmr)), DAT_RESERVED_LMR);

  ASSERT_TRUE(ok(dat_lmr_allocate(ia_, pz_, 4, DAT_LMR_SCOPE_PZ, &lmr)));
  EXPECT_EQ(query(lmr).lmr_state.fmr_support, DAT_TRUE);
  EXPECT_EQ(query(lmr).lmr_state.bound, DAT_FALSE);
  EXPECT_TRUE(
      fails(dat_lmr_fmr(lmr, DAT_MEM_TYPE_PHYSICAL, {}, 1, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                        nullptr, {}, DAT_COMPLETION_DEFAULT_FLAG, &key_, &key_),
            DAT_MODEL_NOT_SUPPORTED));
  EXPECT_TRUE(refuses_handle(dat_lmr_invalidate(nullptr, nullptr, {}, DAT_COMPLETION_DEFAULT_FLAG),
                             DAT_INVALID_HANDLE_LMR));
}

}  // namespace
}  // namespace dat_test
