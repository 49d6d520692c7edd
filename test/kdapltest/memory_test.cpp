// kDAPL's memory calls: registration, fast registration and the reserved LMR.
#include <unistd.h>

#include <cstring>

#include "test/kdapltest/kdapl_fixture.hpp"

namespace testing_kdapl {
namespace {

using kdapltest::create_handle;
using kdapltest::wire::Key;

const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
constexpr int local_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
constexpr int all_rights =
    local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
constexpr uint32_t probe_size = 8;

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

struct Binding {
  char* start = nullptr;
  DAT_VLEN pages = 1;
  int rights = all_rights;
  DAT_MEM_TYPE type = DAT_MEM_TYPE_VIRTUAL;
  DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
  DAT_LMR_CONTEXT local = 0;
  DAT_RMR_CONTEXT remote = 0;

  DAT_RETURN post(const Handle& lmr, const End& end) {
    return dat_lmr_fmr(lmr.get(), type, {.for_va = start}, pages,
                       static_cast<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA, end.ep(),
                       {.as_64 = 11}, flags, &local, &remote);
  }
  [[nodiscard]] Key at(size_t offset) const { return {remote, address_of(start) + offset}; }
};

DAT_RETURN invalidate(const Handle& lmr, const End& end,
                      DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) {
  return dat_lmr_invalidate(lmr.get(), end.ep(), {.as_64 = 12}, flags);
}

DAT_LMR_STATE state_of(const Handle& lmr) {
  DAT_LMR_PARAM parameters{};
  require(dat_lmr_query(lmr.get(), DAT_LMR_FIELD_ALL, &parameters), "dat_lmr_query");
  return parameters.lmr_state;
}

/// The near side owns the memory, and the far side tries to reach it.
class Memory : public KdaplTest {
 protected:
  [[nodiscard]] char* page_at(size_t index) {
    return storage_.data() + (-address_of(storage_.data()) % page) + index * page;
  }

  [[nodiscard]] Handle allocate(DAT_LMR_SCOPE scope = DAT_LMR_SCOPE_PZ) const {
    return create_handle("dat_lmr_allocate", dat_lmr_free, [&](DAT_HANDLE* lmr) {
      return dat_lmr_allocate(near_.ia(), near_.pz(), 2, scope, lmr);
    });
  }

  static Binding bind(const Handle& lmr, const End& end, Binding binding) {
    require(binding.post(lmr, end), "dat_lmr_fmr");
    EXPECT_EQ(end.next_completion().status, DAT_DTO_SUCCESS);
    return binding;
  }

  /// Reads, since a write may complete before the target has judged it.
  bool can_read(const Pair& pair, const Key& key) {
    return transfer(dat_ep_post_rdma_read, pair, key);
  }

  bool write_then_read(const Pair& pair, const Key& key, const char* word) {
    std::memcpy(probe_.bytes().data(), word, probe_size);
    return transfer(dat_ep_post_rdma_write, pair, key) && can_read(pair, key);
  }

  bool transfer(decltype(dat_ep_post_rdma_read)* post, const Pair& pair, const Key& key) {
    DAT_RMR_TRIPLET remote{
        .virtual_address = key.address, .segment_length = probe_size, .rmr_context = key.context};
    require(
        post(pair.far.ep(), 1, probe_.segments().data(), {}, &remote, DAT_COMPLETION_DEFAULT_FLAG),
        "an RDMA post");
    return pair.far.next_completion().status == DAT_DTO_SUCCESS;
  }

  [[nodiscard]] std::string probed() const {
    return reinterpret_cast<const char*>(probe_.bytes().data());
  }

  /// Any call orders the library's own writes before what this thread reads next.
  [[nodiscard]] std::string landed_at(const End& end, const char* place) const {
    (void)is_empty(end.evd());
    return place;
  }

  DAT_RETURN kcreate(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, Handle& lmr,
                     DAT_RMR_CONTEXT* key = nullptr) {
    DAT_LMR_HANDLE created = nullptr;
    const DAT_RETURN result = dat_lmr_kcreate(
        near_.ia(), type, region, 100, near_.pz(), static_cast<DAT_MEM_PRIV_FLAGS>(all_rights),
        DAT_VA_TYPE_VA, DAT_MEM_OPTIMIZE_EXACT_EXPOSURE, &created, nullptr, key, nullptr, nullptr);
    lmr = Handle(created, {dat_lmr_free});
    return result;
  }

  std::vector<char> storage_ = std::vector<char>(5 * page);
  Buffer probe_{far_, probe_size};
};

TEST_P(Memory, KcreateTakesVirtualMemoryOrAnotherLmrAndExposesExactlyThat) {
  Handle first;
  Handle second;
  DAT_RMR_CONTEXT key = 0;
  ASSERT_EQ(kcreate(DAT_MEM_TYPE_VIRTUAL, {.for_va = page_at(0)}, first), DAT_SUCCESS);
  ASSERT_EQ(kcreate(DAT_MEM_TYPE_LMR, {.for_lmr_handle = first.get()}, second, &key), DAT_SUCCESS);
  EXPECT_EQ(state_of(second).fmr_support, DAT_FALSE);
  const Pair pair = connect();
  EXPECT_TRUE(can_read(pair, {key, address_of(page_at(0)) + 92}));
  EXPECT_FALSE(can_read(pair, {key, address_of(page_at(0)) + 93}));
}

TEST_P(Memory, PhysicalTypesAreNotSupportedAndTheAttributesSaySo) {
  DAT_PROVIDER_ATTR provider{};
  ASSERT_EQ(dat_ia_query(near_.ia(), nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &provider),
            DAT_SUCCESS);
  EXPECT_EQ(provider.fmr_supported, DAT_TRUE);
  const Pair pair = connect();
  const Handle fast = allocate();
  for (const DAT_MEM_TYPE type : {DAT_MEM_TYPE_PHYSICAL, DAT_MEM_TYPE_PLATFORM, DAT_MEM_TYPE_IA,
                                  DAT_MEM_TYPE_BYPASS, DAT_MEM_TYPE_PHYSICAL_VAR_PAGES}) {
    Handle lmr;
    DAT_VLEN length = 0;
    DAT_VADDR alignment = 0;
    EXPECT_EQ(provider.lmr_mem_types_supported & type, 0);
    EXPECT_EQ(DAT_GET_TYPE(kcreate(type, {.for_va = page_at(0)}, lmr)), DAT_MODEL_NOT_SUPPORTED);
    EXPECT_EQ(DAT_GET_TYPE(dat_ia_memtype_hint(near_.ia(), type, 1, DAT_MEM_OPTIMIZE_IA, &length,
                                               &alignment)),
              DAT_MODEL_NOT_SUPPORTED);
    EXPECT_EQ(DAT_GET_TYPE((Binding{.start = page_at(0), .type = type}.post(fast, pair.near))),
              DAT_MODEL_NOT_SUPPORTED);
  }
}

TEST_P(Memory, TheHintIsWholePagesUnlessExposureMatters) {
  DAT_VLEN length = 0;
  DAT_VADDR alignment = 0;
  ASSERT_EQ(dat_ia_memtype_hint(near_.ia(), DAT_MEM_TYPE_VIRTUAL, page + 1, DAT_MEM_OPTIMIZE_IA,
                                &length, &alignment),
            DAT_SUCCESS);
  EXPECT_EQ(length, 2 * page);
  EXPECT_EQ(alignment, page);
  ASSERT_EQ(dat_ia_memtype_hint(near_.ia(), DAT_MEM_TYPE_VIRTUAL, page + 1,
                                DAT_MEM_OPTIMIZE_EXACT_EXPOSURE, &length, &alignment),
            DAT_SUCCESS);
  EXPECT_EQ(length, page + 1);
}

TEST_P(Memory, AFastLmrIsBoundAndInvalidatedByRequests) {
  const Pair pair = connect();
  const Handle lmr = allocate();
  EXPECT_EQ(state_of(lmr).fmr_support, DAT_TRUE);
  EXPECT_EQ(state_of(lmr).bound, DAT_FALSE);

  Binding binding{page_at(1)};
  ASSERT_EQ(binding.post(lmr, pair.near), DAT_SUCCESS);
  DAT_DTO_COMPLETION_EVENT_DATA completion = pair.near.next_completion();
  EXPECT_EQ(completion.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(completion.operation, DAT_DTO_LMR_FMR);
  EXPECT_EQ(completion.user_cookie.as_64, 11U);
  EXPECT_EQ(state_of(lmr).bound, DAT_TRUE);
  EXPECT_TRUE(write_then_read(pair, binding.at(16), "written"));
  EXPECT_EQ(landed_at(pair.near, page_at(1) + 16), "written");

  ASSERT_EQ(invalidate(lmr, pair.near), DAT_SUCCESS);
  completion = pair.near.next_completion();
  EXPECT_EQ(completion.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(completion.operation, DAT_DTO_LMR_INVALIDATE);
  EXPECT_EQ(completion.user_cookie.as_64, 12U);
  EXPECT_EQ(state_of(lmr).bound, DAT_FALSE);
  EXPECT_FALSE(write_then_read(pair, binding.at(16), "too old"));
  EXPECT_EQ(landed_at(pair.near, page_at(1) + 16), "written");
}

TEST_P(Memory, ABindingRunsFromItsAddressToTheEndOfItsLastPage) {
  const Handle lmr = allocate();
  const Pair pair = connect();
  const Binding binding = bind(lmr, pair.near, {page_at(1) + 100, 2});
  const size_t length = 2 * page - 100;
  EXPECT_TRUE(can_read(pair, binding.at(0)));
  EXPECT_TRUE(can_read(pair, binding.at(length - probe_size)));
  EXPECT_FALSE(can_read(connect(), binding.at(length - probe_size + 1)));
  EXPECT_FALSE(can_read(connect(), {binding.remote, binding.at(0).address - 1}));
}

TEST_P(Memory, ABindingGivesOnlyTheRightsAskedFor) {
  const Handle lmr = allocate();
  const Pair pair = connect();
  const Binding binding =
      bind(lmr, pair.near,
           {.start = page_at(0), .rights = local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG});
  EXPECT_TRUE(can_read(pair, binding.at(0)));
  EXPECT_FALSE(write_then_read(pair, binding.at(0), "refused"));
  EXPECT_EQ(landed_at(pair.near, page_at(0)), "");
}

TEST_P(Memory, TheLocalKeyWorksInTheVeryNextRequestAndUntilInvalidation) {
  const Handle lmr = allocate();
  const Pair pair = connect();
  std::strcpy(page_at(0), "at once");
  ASSERT_EQ(pair.far.receive(probe_.segments()[0]), DAT_SUCCESS);
  Binding binding{.start = page_at(0), .flags = DAT_COMPLETION_SUPPRESS_FLAG};
  ASSERT_EQ(binding.post(lmr, pair.near), DAT_SUCCESS);
  const DAT_LMR_TRIPLET segment{address_of(page_at(0)), probe_size, binding.local};
  ASSERT_EQ(pair.near.send(segment), DAT_SUCCESS);
  ASSERT_EQ(invalidate(lmr, pair.near, DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG), DAT_SUCCESS);

  for (const DAT_DTOS operation : {DAT_DTO_SEND, DAT_DTO_LMR_INVALIDATE}) {
    const DAT_DTO_COMPLETION_EVENT_DATA completion = pair.near.next_completion();
    EXPECT_EQ(completion.operation, operation);
    EXPECT_EQ(completion.status, DAT_DTO_SUCCESS);
  }
  EXPECT_EQ(pair.far.next_completion().status, DAT_DTO_SUCCESS);
  EXPECT_EQ(probed(), "at once");
  EXPECT_EQ(DAT_GET_TYPE(pair.near.send(segment)), DAT_PRIVILEGES_VIOLATION);
}

TEST_P(Memory, InvalidateAndBindAgainWithoutWaitingLeavesOnlyTheNewKey) {
  const Handle lmr = allocate();
  const Pair pair = connect();
  std::strcpy(page_at(2), "the new");
  Binding old{page_at(0)};
  Binding next{page_at(2)};
  ASSERT_EQ(old.post(lmr, pair.near), DAT_SUCCESS);
  ASSERT_EQ(invalidate(lmr, pair.near), DAT_SUCCESS);
  ASSERT_EQ(next.post(lmr, pair.near), DAT_SUCCESS);
  for (int count = 0; count < 3; ++count)
    ASSERT_EQ(pair.near.next_completion().status, DAT_DTO_SUCCESS);
  EXPECT_NE(next.remote, old.remote);
  EXPECT_TRUE(can_read(pair, next.at(0)));
  EXPECT_EQ(probed(), "the new");
  EXPECT_FALSE(can_read(pair, old.at(0)));
}

TEST_P(Memory, FreeingABoundLmrRevokesItsKey) {
  Handle lmr = allocate();
  const Pair pair = connect();
  const Binding binding = bind(lmr, pair.near, {page_at(0)});
  ASSERT_EQ(dat_lmr_free(lmr.release()), DAT_SUCCESS);
  EXPECT_FALSE(can_read(pair, binding.at(0)));
}

TEST_P(Memory, TheScopeSaysThroughWhichEndpointsAKeyWorks) {
  const Handle other_pz = kdapltest::create_pz(near_.ia());
  DAT_PROVIDER_ATTR provider{};
  ASSERT_EQ(dat_ia_query(near_.ia(), nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &provider),
            DAT_SUCCESS);
  ASSERT_EQ(provider.lmr_for_fmr_scope_supported, DAT_LMR_SCOPE_ANY);
  for (const DAT_LMR_SCOPE scope : {DAT_LMR_SCOPE_EP, DAT_LMR_SCOPE_PZ, DAT_LMR_SCOPE_ANY}) {
    const Handle lmr = allocate(scope);
    const Pair pair = connect();
    const Binding binding = bind(lmr, pair.near, {page_at(0)});
    EXPECT_TRUE(can_read(pair, binding.at(0))) << scope;
    EXPECT_EQ(can_read(connect(), binding.at(0)), scope != DAT_LMR_SCOPE_EP) << scope;
    EXPECT_FALSE(can_read(connect(other_pz.get()), binding.at(0))) << scope;
  }
}

TEST_P(Memory, BadFastRegistrationIsRefusedAndChangesNothing) {
  const Handle other_pz = kdapltest::create_pz(near_.ia());
  const Handle lmr = allocate();
  Handle ordinary;
  ASSERT_EQ(kcreate(DAT_MEM_TYPE_VIRTUAL, {.for_va = page_at(0)}, ordinary), DAT_SUCCESS);
  const Pair pair = connect();
  const auto refusal = [](Binding binding, const Handle& target, const End& end) {
    return DAT_GET_TYPE(binding.post(target, end));
  };

  DAT_LMR_HANDLE unmade = nullptr;
  EXPECT_EQ(dat_lmr_allocate(near_.ia(), near_.pz(), 0, DAT_LMR_SCOPE_PZ, &unmade),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(dat_lmr_allocate(near_.ia(), near_.pz(), 1, static_cast<DAT_LMR_SCOPE>(3), &unmade),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
  EXPECT_EQ(dat_lmr_allocate(near_.ia(), far_.pz(), 1, DAT_LMR_SCOPE_PZ, &unmade),
            failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ));
  EXPECT_EQ(refusal({page_at(0), 0}, lmr, pair.near), DAT_INVALID_PARAMETER);
  EXPECT_EQ(refusal({page_at(0), 3}, lmr, pair.near), DAT_INVALID_PARAMETER);
  EXPECT_EQ(refusal({nullptr}, lmr, pair.near), DAT_INVALID_PARAMETER);
  EXPECT_EQ(refusal({page_at(0)}, lmr, pair.far), DAT_INVALID_HANDLE);
  EXPECT_EQ(refusal({page_at(0)}, lmr, End(near_, near_.pz())), DAT_INVALID_STATE);
  EXPECT_EQ(refusal({page_at(0)}, lmr, connect(other_pz.get()).near), DAT_PROTECTION_VIOLATION);
  EXPECT_NE(refusal({page_at(0)}, ordinary, pair.near), DAT_SUCCESS);
  EXPECT_NE(invalidate(ordinary, pair.near), DAT_SUCCESS);
  EXPECT_EQ(state_of(lmr).bound, DAT_FALSE);
  EXPECT_TRUE(is_empty(pair.near.evd()));
  EXPECT_TRUE(can_read(pair, bind(lmr, pair.near, {page_at(0)}).at(0)));
}

TEST_P(Memory, ABindOnADisconnectedEndpointIsFlushedAndBindsNothing) {
  const Handle lmr = allocate();
  const Pair pair = connect();
  ASSERT_EQ(dat_ep_disconnect(pair.near.ep(), DAT_CLOSE_ABRUPT_FLAG), DAT_SUCCESS);
  Binding binding{page_at(0)};
  ASSERT_EQ(binding.post(lmr, pair.near), DAT_SUCCESS);
  EXPECT_EQ(pair.near.next_completion().status, DAT_DTO_ERR_FLUSHED);
  EXPECT_EQ(state_of(lmr).bound, DAT_FALSE);
  EXPECT_FALSE(can_read(connect(), binding.at(0)));
}

TEST_P(Memory, TheReservedLmrCoversAllMemoryLocallyWhereTheAttributesSaySo) {
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT key = 0;
  const DAT_RETURN result = dat_ia_reserved_lmr(near_.ia(), &lmr, &key);
  const bool software = GetParam().adapter == "tcp" || GetParam().adapter == "shm";
  if (!software && near_.attributes().reserved_lmr_supported == DAT_FALSE) {
    EXPECT_EQ(DAT_GET_TYPE(result), DAT_MODEL_NOT_SUPPORTED);
    return;
  }
  EXPECT_EQ(near_.attributes().reserved_lmr_supported, DAT_TRUE);
  ASSERT_EQ(result, DAT_SUCCESS);
  DAT_LMR_HANDLE again = nullptr;
  ASSERT_EQ(dat_ia_reserved_lmr(near_.ia(), &again, &key), DAT_SUCCESS);
  EXPECT_EQ(again, lmr);
  EXPECT_EQ(DAT_GET_TYPE(dat_lmr_free(lmr)), DAT_RESERVED_LMR);

  const Handle other_pz = kdapltest::create_pz(near_.ia());
  const Pair pair = connect(other_pz.get());
  const std::array<char, probe_size> on_the_stack{"a stack"};
  ASSERT_EQ(pair.far.receive(probe_.segments()[0]), DAT_SUCCESS);
  ASSERT_EQ(pair.near.receive({address_of(page_at(3)), probe_size, key}), DAT_SUCCESS);
  ASSERT_EQ(pair.near.send({address_of(on_the_stack.data()), probe_size, key}), DAT_SUCCESS);
  ASSERT_EQ(pair.far.next_completion().status, DAT_DTO_SUCCESS);
  ASSERT_EQ(pair.far.send(probe_.segments()[0]), DAT_SUCCESS);
  for (const End* end : {&pair.far, &pair.near, &pair.near})
    ASSERT_EQ(end->next_completion().status, DAT_DTO_SUCCESS);
  EXPECT_STREQ(page_at(3), "a stack");
  EXPECT_FALSE(can_read(pair, {key, address_of(page_at(3))}));
}

TEST_P(Memory, TheReservedLmrDoesNotHoldUpAGracefulClose) {
  DAT_IA_HANDLE ia = kdapltest::open_ia(GetParam().adapter).release();
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT key = 0;
  dat_ia_reserved_lmr(ia, &lmr, &key);
  EXPECT_EQ(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_SUCCESS);
}

INSTANTIATE_TEST_SUITE_P(, Memory, testing::ValuesIn(sites()), testing::PrintToStringParamName());

}  // namespace
}  // namespace testing_kdapl
