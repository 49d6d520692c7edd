// The IB extension, and the rule that an optional call works exactly when it is advertised.
#include <dat2/udat.h>
// The extension's header needs the one above.
#include <dat2/dat_ib_extensions.h>

#include <array>
#include <cstring>
#include <set>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

constexpr unsigned atomic_rights = Adapter::all_rights | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

std::uint64_t word_in(const Buffer& buffer) {
  std::uint64_t word = 0;
  std::memcpy(&word, buffer.bytes.data(), sizeof word);
  return word;
}

/// A completion, with what the extension adds to it.
struct Extended {
  Completion completion;
  DAT_IB_EXTENSION_EVENT_DATA extension;
};

Extended next_extended(DAT_EVD_HANDLE evd, DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation,
                       Where where = {}) {
  const DAT_EVENT event = next_event(evd, DAT_IB_EXTENSION_RANGE_BASE, where);
  Extended result{event.event_data.dto_completion_event_data, {}};
  std::memcpy(&result.extension, event.event_extension_data, sizeof result.extension);
  EXPECT_EQ(describe(result.completion.status), describe(DAT_DTO_SUCCESS));
  EXPECT_EQ(result.extension.status, DAT_OP_SUCCESS);
  EXPECT_EQ(result.extension.type, type);
  EXPECT_EQ(static_cast<int>(result.completion.operation), operation);
  return result;
}

class Extension : public TwoSides {
 protected:
  DAT_RETURN add(std::uint64_t amount, DAT_LMR_TRIPLET local, DAT_RMR_TRIPLET remote) const {
    return dat_ib_post_fetch_and_add(client.handle, amount, &local, cookie(7), &remote, no_flags);
  }

  DAT_RETURN swap(std::uint64_t expected, std::uint64_t desired) const {
    DAT_LMR_TRIPLET local = result.local();
    DAT_RMR_TRIPLET remote = counter.remote();
    return dat_ib_post_cmp_and_swap(client.handle, expected, desired, &local, cookie(7), &remote,
                                    no_flags);
  }

  DAT_RETURN write_immediate(const Buffer& from, const Buffer& to, std::uint32_t data) const {
    DAT_LMR_TRIPLET local = from.local();
    DAT_RMR_TRIPLET remote = to.remote();
    return dat_ib_post_rdma_write_immed(client.handle, 1, &local, cookie(7), &remote, data,
                                        no_flags);
  }

  /// Returns the value that the atomic found.
  std::uint64_t await_atomic(DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation) const {
    const Completion done = next_extended(client.request_evd, type, operation).completion;
    EXPECT_EQ(done.user_cookie.as_64, 7U);
    EXPECT_EQ(done.transfered_length, 8U);
    return word_in(result);
  }

  std::uint64_t fetch_and_add(std::uint64_t amount) const {
    must(add(amount, result.local(), counter.remote()));
    return await_atomic(DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD);
  }

  std::uint64_t compare_and_swap(std::uint64_t expected, std::uint64_t desired) const {
    must(swap(expected, desired));
    return await_atomic(DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP);
  }

  const Buffer result = client_side.buffer(8);
  const Buffer words =
      server_side.buffer(24, has(feature::fetch_and_add) ? atomic_rights : Adapter::all_rights);
  const Buffer counter = words.slice(8, 8);
};

using Atomics = Extension;

TEST_F(Atomics, FetchAndAddWorksInHostOrder) {
  require(feature::fetch_and_add);
  connect();
  EXPECT_EQ(fetch_and_add(0x01020304ffffffff), 0U);
  EXPECT_EQ(fetch_and_add(1), 0x01020304ffffffffU);
  EXPECT_EQ(fetch_and_add(~std::uint64_t{1}), 0x0102030500000000U);
  exchange();
  EXPECT_EQ(word_in(counter), 0x01020304fffffffeU);
  EXPECT_TRUE(words.slice(0, 8).is_zero() && words.slice(16, 8).is_zero());
}

TEST_F(Atomics, CompareAndSwapWritesOnlyOnAMatch) {
  require(feature::compare_and_swap);
  connect();
  EXPECT_EQ(compare_and_swap(0, 0x1122334455667788), 0U);
  EXPECT_EQ(compare_and_swap(0x55667788, 5), 0x1122334455667788U);
  EXPECT_EQ(compare_and_swap(0x1122334455667788, 6), 0x1122334455667788U);
  exchange();
  EXPECT_EQ(word_in(counter), 6U);
}

TEST_F(Atomics, FromSeveralConnectionsLoseNoUpdate) {
  require(feature::fetch_and_add);
  constexpr std::size_t each = 40;
  std::array<Endpoint, 3> clients;
  for (Endpoint& endpoint : clients) {
    connect();
    endpoint = client;
  }
  const Buffer found = client_side.buffer(clients.size() * each * 8);
  for (std::size_t i = 0; i < clients.size() * each; ++i) {
    client = clients.at(i % clients.size());
    must(add(1, found.slice(i * 8, 8).local(), counter.remote()));
  }
  std::set<std::uint64_t> values;
  for (std::size_t i = 0; i < clients.size() * each; ++i) {
    next_success(clients.at(i % clients.size()).request_evd);
    values.insert(word_in(found.slice(i * 8, 8)));
  }
  EXPECT_EQ(values.size(), clients.size() * each);
  EXPECT_EQ(fetch_and_add(0), clients.size() * each);
}

TEST_F(Atomics, NeedTheAtomicRight) {
  require(feature::fetch_and_add);
  connect();
  const Buffer unwilling =
      server_side.buffer(8, DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG);
  must(add(1, result.local(), unwilling.remote()));
  expect_access_error();
  EXPECT_TRUE(unwilling.is_zero());
}

TEST_F(Atomics, NeedAnAlignedWordAndRoomForIt) {
  require(feature::fetch_and_add);
  connect();
  EXPECT_NE(add(1, result.slice(0, 4).local(), counter.remote()), DAT_SUCCESS);
  EXPECT_NE(dat_ib_post_fetch_and_add(client.handle, 1, nullptr, cookie(0), nullptr, no_flags),
            DAT_SUCCESS);
  if (add(1, result.local(), words.slice(4, 8).remote()) == DAT_SUCCESS) {
    EXPECT_NE(next_completion(client.request_evd).status, DAT_DTO_SUCCESS);
  }
  EXPECT_TRUE(words.is_zero());
}

TEST_F(Atomics, NeedReadDepthAtBothEnds) {
  require(feature::fetch_and_add);
  DAT_EP_ATTR none = modest_attributes();
  none.max_rdma_read_in = none.max_rdma_read_out = 0;
  connect(none, none);
  expect_code(add(1, result.local(), counter.remote()),
              error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_CREDITS));
  connect(modest_attributes(), none);
  must(add(1, result.local(), counter.remote()));
  EXPECT_NE(next_completion(client.request_evd).status, DAT_DTO_SUCCESS);
  EXPECT_TRUE(words.is_zero());
}

using ImmediateData = Extension;

TEST_F(ImmediateData, ArrivesAfterItsWriteAndUsesAReceive) {
  require(feature::immediate_data);
  connect();
  for (const std::size_t size : {std::size_t{0}, std::size_t{256}, 300 * kib}) {
    SCOPED_TRACE(size);
    const Buffer from = client_side.buffer(size + 1).slice(0, size);
    const Buffer target = server_side.buffer(size + 1).slice(0, size);
    const Buffer unused = server_side.buffer(16);
    from.fill(1);
    server.recv(unused, 3);
    must(write_immediate(from, target, 0xa1b2c3d4));
    const Extended arrived =
        next_extended(server.recv_evd, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED);
    EXPECT_EQ(arrived.extension.val.immed.data, 0xa1b2c3d4U);
    EXPECT_EQ(arrived.completion.user_cookie.as_64, 3U);
    EXPECT_EQ(arrived.completion.transfered_length, size);
    EXPECT_TRUE(target.holds(1) && unused.is_zero());
    next_extended(client.request_evd, DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED);
  }
}

TEST_F(ImmediateData, WaitsForAReceive) {
  require(feature::immediate_data);
  require(feature::sends_wait);
  connect();
  must(write_immediate(result, counter, 5));
  must_be_empty(server.recv_evd, glance);
  must(dat_ep_post_recv(server.handle, 0, nullptr, {}, no_flags));
  const Extended arrived =
      next_extended(server.recv_evd, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED);
  EXPECT_EQ(arrived.extension.val.immed.data, 5U);
}

TEST_F(Extension, OpensAnAdapterForQueryAlone) {
  require(feature::ib_extension);
  std::string name = adapter_name();
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
  must(dat_ib_open_query(name.data(), &ia, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL,
                         &provider));
  EXPECT_EQ(limits.max_dto_per_ep, client_side.limits().max_dto_per_ep);
  EXPECT_STREQ(provider.provider_name, client_side.provider().provider_name);
  must(dat_ib_close_query(ia));
}

/// An IA has the most counters, so its array holds those of any object.
std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> count(DAT_HANDLE handle, int counter_id, int reset) {
  std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> values{};
  must(dat_extension_op(handle, DAT_IB_QUERY_COUNTERS_OP, counter_id, values.data(), reset));
  return values;
}

TEST_F(Extension, CountsWhatAnEndpointDid) {
  require(feature::counters);
  connect();
  exchange();
  exchange();
  client.write(result, counter.remote());
  next_success(client.request_evd);
  const auto sent = count(client.handle, DCNT_EP_ALL_COUNTERS, 1);
  EXPECT_EQ(sent[DCNT_EP_POST_SEND], 2U);
  EXPECT_EQ(sent[DCNT_EP_POST_WRITE], 1U);
  EXPECT_EQ(sent[DCNT_EP_POST_WRITE_DATA], 8U);
  EXPECT_EQ(count(client.handle, DCNT_EP_ALL_COUNTERS, 0)[DCNT_EP_POST_SEND], 0U);
  EXPECT_EQ(count(server.handle, DCNT_EP_ALL_COUNTERS, 0)[DCNT_EP_RECV_DATA],
            sent[DCNT_EP_POST_SEND_DATA]);
  EXPECT_EQ(count(client_side.ia(), DCNT_IA_ALL_COUNTERS, 0)[DCNT_IA_EP_CREATE], 1U);
}

TEST_F(Extension, CountsWhatAnEvdWasAsked) {
  require(feature::counters);
  DAT_EVD_HANDLE evd = client_side.evd(DAT_EVD_SOFTWARE_FLAG);
  DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
  DAT_COUNT more = 0;
  must(dat_evd_post_se(evd, &event));
  must(dat_evd_post_se(evd, &event));
  must(dat_evd_wait(evd, 0, 1, &event, &more));
  must(dat_evd_dequeue(evd, &event));
  expect_type(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY);
  const auto values = count(evd, DCNT_EVD_ALL_COUNTERS, 0);
  EXPECT_EQ(values[DCNT_EVD_WAIT], 1U);
  EXPECT_EQ(values[DCNT_EVD_WAIT_BLOCKED], 0U);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE], 2U);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE_FOUND], 1U);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE_NOT_FOUND], 1U);
}

TEST_F(Extension, HasNoCollectives) {
  require(feature::ib_extension);
  if (client_side.advertises(DAT_IB_COLL_BARRIER)) skip("collectives are outside this suite");
  expect_code(dat_extension_op(client_side.ia(), DAT_IB_COLLECTIVE_BARRIER_OP, cookie(0), 0),
              unsupported());
}

using Advertising = Extension;

TEST_F(Advertising, AnOptionalCallIsTakenExactlyWhenAdvertised) {
  const auto expect_as_advertised = [this](const Feature& feature, DAT_RETURN code) {
    SCOPED_TRACE(feature.name);
    expect_code(code, has(feature) ? DAT_RETURN{DAT_SUCCESS} : unsupported());
  };
  DAT_IA_HANDLE ia = client_side.ia();
  DAT_HANDLE made = DAT_HANDLE_NULL;
  DAT_SRQ_ATTR srq{.max_recv_dtos = 1, .max_recv_iov = 1};
  DAT_CONN_QUAL qualifier = 0;
  expect_as_advertised(feature::srqs, dat_srq_create(ia, client_side.pz(), &srq, &made));
  if (has(feature::srqs)) expect_as_advertised(feature::watermarks, dat_srq_set_lw(made, 1));
  expect_as_advertised(feature::rmrs, dat_rmr_create(client_side.pz(), &made));
  expect_as_advertised(feature::endpoint_rmrs, dat_rmr_create_for_ep(client_side.pz(), &made));
  expect_as_advertised(feature::provider_endpoints,
                       dat_psp_create_any(ia, &qualifier, client_side.evd(DAT_EVD_CR_FLAG),
                                          DAT_PSP_PROVIDER_FLAG, &made));
  expect_as_advertised(
      feature::zero_based,
      dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {page_aligned(client_side, 8).data()}, 8,
                     client_side.pz(), DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, &made, nullptr,
                     nullptr, nullptr, nullptr));
  connect();
  server.recv(server_side.buffer(8));
  server.recv(server_side.buffer(8));
  if (has(feature::ib_extension)) {
    expect_as_advertised(feature::fetch_and_add, add(1, result.local(), counter.remote()));
    expect_as_advertised(feature::compare_and_swap, swap(0, 1));
    expect_as_advertised(feature::immediate_data,
                         write_immediate(client_side.buffer(8), counter, 1));
  }
  expect_as_advertised(
      feature::invalidate,
      dat_ep_post_send_with_invalidate(client.handle, 0, nullptr, {}, no_flags, DAT_TRUE, 1));
}

}  // namespace
}  // namespace conformance
