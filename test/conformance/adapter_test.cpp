// Opening, querying and closing an IA; protection zones; the registry's calls.
#include <vector>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

DAT_RETURN open_adapter(DAT_COUNT async_length, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia) {
  std::string name = adapter_name();
  return dat_ia_open(name.data(), async_length, async_evd, ia);
}

DAT_EVD_HANDLE async_evd_of(DAT_IA_HANDLE ia) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  must(dat_ia_query(ia, &evd, 0, nullptr, 0, nullptr));
  return evd;
}

using Adapters = OneSide;

TEST_F(Adapters, OpenMakesAnAsyncEvd) {
  EXPECT_EQ(async_evd_of(side.ia()), side.async_evd());
  const DAT_EVD_PARAM evd = query_evd(side.async_evd());
  EXPECT_EQ(evd.ia_handle, side.ia());
  EXPECT_GE(evd.evd_qlen, 64);
  EXPECT_EQ(evd.cno_handle, DAT_HANDLE_NULL);
  EXPECT_TRUE(evd.evd_flags & DAT_EVD_ASYNC_FLAG);
  must_be_empty(side.async_evd());
}

TEST_F(Adapters, OpenRefusesBadArguments) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  std::string unknown = "no-such-adapter";
  std::string too_long(DAT_NAME_MAX_LENGTH + 1, 'x');
  expect_code(dat_ia_open(unknown.data(), 8, &evd, &ia),
              error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
  expect_code(dat_ia_open(nullptr, 8, &evd, &ia), bad_argument(1));
  expect_code(dat_ia_open(too_long.data(), 8, &evd, &ia), bad_argument(1));
  expect_code(open_adapter(-1, &evd, &ia), bad_argument(2));
  expect_code(open_adapter(8, nullptr, &ia), bad_handle(DAT_INVALID_HANDLE_EVD_ASYNC));
  expect_code(open_adapter(8, &evd, nullptr), bad_handle(DAT_INVALID_HANDLE_IA));
  EXPECT_EQ(evd, DAT_HANDLE_NULL);
  EXPECT_EQ(ia, DAT_HANDLE_NULL);
}

TEST_F(Adapters, ASecondOpenMayShareTheAsyncEvd) {
  DAT_EVD_HANDLE evd = side.async_evd();
  DAT_IA_HANDLE second = DAT_HANDLE_NULL;
  must(open_adapter(0, &evd, &second));
  EXPECT_EQ(evd, side.async_evd());
  EXPECT_EQ(async_evd_of(second), side.async_evd());
  must(dat_ia_close(second, graceful));
  EXPECT_EQ(query_evd(side.async_evd()).ia_handle, side.ia());
}

TEST_F(Adapters, ASharedAsyncEvdHearsOfTheSecondOpen) {
  require(feature::srqs);
  require(feature::watermarks);
  DAT_EVD_HANDLE evd = side.async_evd();
  DAT_IA_HANDLE second = DAT_HANDLE_NULL;
  must(open_adapter(0, &evd, &second));
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  must(dat_pz_create(second, &pz));
  DAT_SRQ_ATTR attributes{.max_recv_dtos = 4, .max_recv_iov = 1};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  must(dat_srq_create(second, pz, &attributes, &srq));
  must(dat_srq_set_lw(srq, 1));  // An empty SRQ is below it already.
  EXPECT_EQ(next_event(side.async_evd()).event_data.asynch_error_event_data.dat_handle, srq);
  must(dat_ia_close(second, abrupt));
}

TEST_F(Adapters, ASecondOpenMayDoWithoutAnAsyncEvd) {
  DAT_EVD_HANDLE evd = DAT_EVD_ASYNC_EXISTS;
  DAT_IA_HANDLE second = DAT_HANDLE_NULL;
  must(open_adapter(8, &evd, &second));
  EXPECT_EQ(evd, DAT_EVD_OUT_OF_SCOPE);
  EXPECT_EQ(async_evd_of(second), DAT_EVD_OUT_OF_SCOPE);
  must(dat_ia_close(second, graceful));
}

TEST_F(Adapters, TheAsyncEvdCanBeResizedButNotFreed) {
  must(dat_evd_resize(side.async_evd(), 200));
  EXPECT_GE(query_evd(side.async_evd()).evd_qlen, 200);
  expect_code(dat_evd_free(side.async_evd()), bad_state(DAT_INVALID_STATE_EVD_IN_USE));
}

TEST_F(Adapters, AttributesAreComplete) {
  const DAT_IA_ATTR& limits = side.limits();
  EXPECT_STRNE(limits.adapter_name, "");
  ASSERT_NE(limits.ia_address_ptr, nullptr);
  const Address address = side.address(0);
  EXPECT_TRUE(address.host.sin6_family == AF_INET || address.host.sin6_family == AF_INET6);
  EXPECT_EQ(address.host.sin6_port, 0);
  for (const DAT_COUNT limit :
       {limits.max_eps, limits.max_dto_per_ep, limits.max_evds, limits.max_evd_qlen,
        limits.max_iov_segments_per_dto, limits.max_lmrs, limits.max_pzs,
        limits.max_rdma_read_per_ep_in, limits.max_rdma_read_per_ep_out,
        limits.max_iov_segments_per_rdma_read, limits.max_iov_segments_per_rdma_write}) {
    EXPECT_GT(limit, 0);
  }
  EXPECT_GE(limits.max_message_size, mib);
  EXPECT_GE(limits.max_rdma_size, mib);
  EXPECT_GE(limits.max_lmr_block_size, mib);

  const DAT_PROVIDER_ATTR& provider = side.provider();
  EXPECT_STRNE(provider.provider_name, "");
  EXPECT_EQ(provider.dapl_version_major, 2U);
  EXPECT_EQ(provider.dapl_version_minor, 0U);
  EXPECT_GE(provider.max_private_data_size, 56) << "what InfiniBand carries";
  EXPECT_GT(provider.optimal_buffer_alignment, 0U);
  EXPECT_EQ(DAT_OPTIMAL_ALIGNMENT % std::max(provider.optimal_buffer_alignment, 1U), 0U);
}

TEST_F(Adapters, QueryNeedsAStructureOnlyForAMask) {
  must(dat_ia_query(side.ia(), nullptr, 0, nullptr, 0, nullptr));
  expect_code(dat_ia_query(side.ia(), nullptr, DAT_IA_FIELD_ALL, nullptr, 0, nullptr),
              bad_argument(4));
  expect_code(dat_ia_query(side.ia(), nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr),
              bad_argument(6));
}

TEST_F(Adapters, QueryFillsMoreThanItsMask) {
  DAT_PROVIDER_ATTR provider{};
  must(dat_ia_query(side.ia(), nullptr, 0, nullptr, DAT_PROVIDER_FIELD_PROVIDER_SPECIFIC_ATTR,
                    &provider));
  EXPECT_EQ(provider.num_provider_specific_attr, side.provider().num_provider_specific_attr);
  EXPECT_EQ(provider.max_private_data_size, side.provider().max_private_data_size);
}

TEST_F(Adapters, GracefulCloseWaitsForEveryObject) {
  constexpr DAT_RETURN in_use = bad_state(DAT_INVALID_STATE_IA_IN_USE);
  expect_code(side.close(graceful), in_use);
  must(dat_pz_free(side.pz()));

  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG);
  expect_code(side.close(graceful), in_use);
  must(dat_evd_free(evd));

  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  must(dat_cno_create(side.ia(), {}, &cno));
  expect_code(side.close(graceful), in_use);
  must(dat_cno_free(cno));

  must(side.close(graceful));
}

TEST_F(Adapters, CloseRefusesOtherFlags) {
  expect_code(side.close(static_cast<DAT_CLOSE_FLAGS>(2)), bad_argument(2));
  side.new_pz();
}

TEST_F(Adapters, ClosingTwiceIsRefused) {
  DAT_IA_HANDLE ia = side.ia();
  must(side.close());
  expect_code(dat_ia_close(ia, abrupt), bad_handle(DAT_INVALID_HANDLE_IA));
}

TEST_F(Adapters, AbruptCloseEndsWhateverIsUnderWay) {
  Adapter other(adapter_name());
  const Endpoint connected = other.endpoint();
  const Endpoint peer = side.endpoint();
  peer.recv(side.buffer(64));
  support::connect(connected, side, peer);
  const Listener listener = side.listen();
  const Endpoint waiting = other.endpoint();
  start_connect(waiting, listener.address, {}, 2s);
  next_request(listener.evd);

  must(side.close());

  next_ending(connected.connect_evd);
  EXPECT_NE(next_event(waiting.connect_evd).event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_state(waiting, DAT_EP_STATE_DISCONNECTED);
  DAT_PSP_HANDLE again = DAT_HANDLE_NULL;
  must(dat_psp_create(other.ia(), listener.address.qualifier, other.evd(DAT_EVD_CR_FLAG),
                      DAT_PSP_CONSUMER_FLAG, &again));
}

TEST_F(Adapters, TheRegistryListsIt) {
  DAT_COUNT total = 0;
  expect_code(dat_registry_list_providers(0, &total, nullptr), bad_argument(1));
  ASSERT_GT(total, 0);
  std::vector<DAT_PROVIDER_INFO> entries(static_cast<std::size_t>(total));
  std::vector<DAT_PROVIDER_INFO*> pointers;
  for (DAT_PROVIDER_INFO& entry : entries) pointers.push_back(&entry);
  DAT_COUNT listed = 0;
  must(dat_registry_list_providers(total, &listed, pointers.data()));
  EXPECT_EQ(listed, total);
  // Of the built-in software adapters at most one is listed, and the others open all the same.
  for (const char* software : {"tcp", "shm", "auto"}) {
    if (adapter_name().starts_with(software)) return;
  }
  // A port letter may follow a listed name.
  bool found = false;
  for (const DAT_PROVIDER_INFO& entry : entries) found |= adapter_name().starts_with(entry.ia_name);
  EXPECT_TRUE(found);
}

TEST_F(Adapters, CodesHaveNames) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  must(dat_strerror(bad_handle(DAT_INVALID_HANDLE_EP), &type, &subtype));
  EXPECT_STREQ(type, "DAT_INVALID_HANDLE");
  EXPECT_STREQ(subtype, "DAT_INVALID_HANDLE_EP");
  must(dat_strerror(DAT_QUEUE_EMPTY, &type, &subtype));
  EXPECT_STREQ(type, "DAT_QUEUE_EMPTY");
  EXPECT_STREQ(subtype, "");
  expect_type(dat_strerror(0x00ff0000, &type, &subtype), DAT_INVALID_PARAMETER);
}

using ProtectionZones = OneSide;

TEST_F(ProtectionZones, BelongToTheirIa) {
  DAT_PZ_PARAM param{};
  must(dat_pz_query(side.pz(), DAT_PZ_FIELD_ALL, &param));
  EXPECT_EQ(param.ia_handle, side.ia());
  expect_code(dat_pz_query(side.pz(), DAT_PZ_FIELD_ALL, nullptr), bad_argument(3));
  expect_code(dat_pz_create(side.ia(), nullptr), bad_argument(2));
}

TEST_F(ProtectionZones, AreHeldByEndpointsAndLmrs) {
  const Endpoint endpoint = side.endpoint();
  expect_code(dat_pz_free(side.pz()), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
  must(dat_ep_free(endpoint.handle));
  const Buffer buffer = side.buffer(64);
  expect_code(dat_pz_free(side.pz()), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
  must(dat_lmr_free(buffer.lmr));
  must(dat_pz_free(side.pz()));
}

}  // namespace
}  // namespace conformance
