// RDMA writes and reads.
#include <array>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

constexpr std::array<std::size_t, 14> sizes{
    1, 7, 8, 9, 63, 64, 65, 255, 1000, 4097, 16 * kib, 64 * kib + 1, 300 * kib, 2 * mib + 5};
constexpr std::size_t margin = 16;

using Rdma = TwoSides;

TEST_F(Rdma, WritesPlaceExactlyTheirBytes) {
  connect();
  for (const std::size_t size : sizes) {
    SCOPED_TRACE(size);
    const Buffer from = client_side.buffer(size + 3).slice(3, size);
    const Buffer target = server_side.buffer(size + 2 * margin);
    from.fill(size);
    client.write(from, target.slice(margin - 1, size + margin).remote(), size);
    const Completion done = next_success(client.request_evd);
    EXPECT_EQ(done.user_cookie.as_64, size);
    EXPECT_EQ(done.ep_handle, client.handle);
    EXPECT_EQ(done.transfered_length, size);
    EXPECT_EQ(done.operation, DAT_DTO_RDMA_WRITE);
    exchange();
    ASSERT_TRUE(target.slice(margin - 1, size).holds(size));
    ASSERT_TRUE(target.slice(0, margin - 1).is_zero());
    ASSERT_TRUE(target.slice(margin - 1 + size, margin + 1).is_zero());
  }
  must_be_empty(server.recv_evd);
  must_be_empty(server.request_evd);
}

TEST_F(Rdma, ReadsFetchExactlyTheRemoteLength) {
  connect();
  for (const std::size_t size : sizes) {
    SCOPED_TRACE(size);
    const Buffer source = server_side.buffer(size + 3).slice(3, size);
    const Buffer into = client_side.buffer(size + 2 * margin);
    source.fill(size);
    publish(server_side, source);
    client.read(into.slice(margin - 1, size + margin), source.remote(), size);
    const Completion done = next_success(client.request_evd);
    EXPECT_EQ(done.user_cookie.as_64, size);
    EXPECT_EQ(done.transfered_length, size);
    EXPECT_EQ(done.operation, DAT_DTO_RDMA_READ);
    ASSERT_TRUE(into.slice(margin - 1, size).holds(size));
    ASSERT_TRUE(into.slice(0, margin - 1).is_zero());
    ASSERT_TRUE(into.slice(margin - 1 + size, margin + 1).is_zero());
  }
  must_be_empty(server.recv_evd);
  must_be_empty(server.request_evd);
}

TEST_F(Rdma, WorksFromThePassiveSide) {
  connect();
  exchange();
  const Buffer near = server_side.buffer(200);
  const Buffer far = client_side.buffer(100);
  near.slice(0, 100).fill(1);
  server.write(near.slice(0, 100), far.remote(), 0);
  server.read(near.slice(100, 100), far.remote(), 1);
  expect_completions(server.request_evd, DAT_DTO_SUCCESS, 0, 2);
  EXPECT_TRUE(near.slice(100, 100).holds(1));
}

TEST_F(Rdma, GathersAndScattersInArrayOrder) {
  connect();
  for (const std::size_t unit : {std::size_t{8}, 40 * kib}) {
    const Buffer from = client_side.buffer(3 * unit);
    const Buffer into = client_side.buffer(3 * unit);
    const Buffer target = server_side.buffer(3 * unit);
    const DAT_RMR_TRIPLET remote = target.remote();
    std::array<DAT_LMR_TRIPLET, 3> gather{};
    std::array<DAT_LMR_TRIPLET, 3> scatter{};
    for (std::size_t i = 0; i < 3; ++i) {
      from.slice((2 - i) * unit, unit).fill(i);
      gather.at(i) = from.slice((2 - i) * unit, unit).local();
      scatter.at(i) = into.slice((i + 1) % 3 * unit, unit).local();
    }
    must(dat_ep_post_rdma_write(client.handle, 3, gather.data(), cookie(0), &remote, no_flags));
    must(dat_ep_post_rdma_read(client.handle, 3, scatter.data(), cookie(1), &remote, no_flags));
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
    exchange();
    for (std::size_t i = 0; i < 3; ++i) {
      EXPECT_TRUE(target.slice(i * unit, unit).holds(i));
      EXPECT_TRUE(into.slice((i + 1) % 3 * unit, unit).holds(i));
    }
  }
}

TEST_F(Rdma, OfNothingCompletes) {
  connect();
  const Buffer target = server_side.buffer(8);
  const DAT_RMR_TRIPLET empty = target.slice(0, 0).remote();
  must(dat_ep_post_rdma_write(client.handle, 0, nullptr, cookie(0), &empty, no_flags));
  must(dat_ep_post_rdma_read(client.handle, 0, nullptr, cookie(1), &empty, no_flags));
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  EXPECT_TRUE(target.is_zero());
}

TEST_F(Rdma, LaterWritesWin) {
  connect();
  const Buffer large = client_side.buffer(512 * kib);
  const Buffer small = client_side.buffer(16);
  const Buffer target = server_side.buffer(512 * kib);
  const Buffer tail = target.slice(target.size() - 16, 16);
  large.fill(1);
  small.fill(2);
  client.write(large, target.remote(), 0);
  client.write(small, tail.remote(), 1);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  EXPECT_TRUE(tail.holds(2));
  client.write(small, target.slice(0, 16).remote(), 0);
  client.write(large, target.remote(), 1);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  EXPECT_TRUE(target.holds(1));
}

TEST_F(Rdma, AReceiveVouchesForEarlierWrites) {
  connect();
  const Buffer from = client_side.buffer(mib);
  const Buffer target = server_side.buffer(mib);
  from.fill(1);
  must(dat_ep_post_recv(server.handle, 0, nullptr, cookie(0), no_flags));
  client.write(from, target.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG);
  must(dat_ep_post_send(client.handle, 0, nullptr, cookie(1), no_flags));
  next_success(server.recv_evd);
  EXPECT_TRUE(target.holds(1));
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 1, 1);
}

TEST_F(Rdma, AFenceHoldsARequestBehindEarlierReads) {
  constexpr std::size_t size = 512 * kib;
  connect();
  const Buffer local = client_side.buffer(size);
  const Buffer source = server_side.buffer(size);
  const Buffer copy = server_side.buffer(size);
  source.fill(1);
  publish(server_side, source);
  client.read(local, source.remote(), 0);
  client.write(local, copy.remote(), 1, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  EXPECT_TRUE(copy.holds(1));
}

TEST_F(Rdma, ReadsBeyondTheDepthWaitTheirTurn) {
  constexpr std::size_t count = 32;
  constexpr std::size_t size = 3000;
  for (const DAT_COUNT depth : {1, 4}) {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.max_rdma_read_in = attributes.max_rdma_read_out = depth;
    connect(attributes, attributes);
    const Buffer source = server_side.buffer(count * size);
    const Buffer into = client_side.buffer(count * size);
    source.fill(1);
    publish(server_side, source);
    for (std::size_t i = 0; i < count; ++i) {
      client.read(into.slice(i * size, size), source.slice(i * size, size).remote(), i);
    }
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
    EXPECT_TRUE(into.holds(1));
  }
}

TEST_F(Rdma, ReadsCrossEachOther) {
  constexpr std::size_t size = 2 * mib;
  connect();
  exchange();
  const Buffer near = client_side.buffer(2 * size);
  const Buffer far = server_side.buffer(2 * size);
  near.slice(0, size).fill(1);
  far.slice(0, size).fill(2);
  publish(client_side, near);
  publish(server_side, far);
  client.read(near.slice(size, size), far.slice(0, size).remote());
  server.read(far.slice(size, size), near.slice(0, size).remote());
  next_success(client.request_evd);
  next_success(server.request_evd);
  EXPECT_TRUE(near.slice(size, size).holds(2));
  EXPECT_TRUE(far.slice(size, size).holds(1));
}

/// The right to write must not hang on the resources for reads.
class ReadDepth : public TwoSides {
 protected:
  static DAT_EP_ATTR depths(DAT_COUNT in, DAT_COUNT out) {
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.max_rdma_read_in = in;
    attributes.max_rdma_read_out = out;
    return attributes;
  }

  static void modify_depths(const Endpoint& endpoint, DAT_COUNT in, DAT_COUNT out) {
    const DAT_EP_PARAM param{.ep_attr = depths(in, out)};
    must(dat_ep_modify(
        endpoint.handle,
        DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &param));
  }

  void expect_writes_work() {
    const Buffer from = client_side.buffer(100);
    from.fill(++seed_);
    publish(server_side, target);
    client.write(from, target.remote());
    next_success(client.request_evd);
    exchange();
    EXPECT_TRUE(target.holds(seed_));
  }

  void expect_reads_work() {
    client.read(into, target.remote());
    next_success(client.request_evd);
    EXPECT_TRUE(into.holds(seed_));
  }

  void expect_reads_fail() {
    client.read(into, target.remote());
    EXPECT_NE(next_completion(client.request_evd).status, DAT_DTO_SUCCESS);
    EXPECT_FALSE(into.holds(seed_));
  }

  DAT_RETURN post_read() {
    DAT_LMR_TRIPLET local = into.local();
    const DAT_RMR_TRIPLET remote = target.remote();
    return dat_ep_post_rdma_read(client.handle, 1, &local, {}, &remote, no_flags);
  }

  const Buffer target = server_side.buffer(100);
  const Buffer into = client_side.buffer(100);

 private:
  std::uint64_t seed_ = 0;
};

TEST_F(ReadDepth, ZeroEverywhereStillAllowsWrites) {
  connect(depths(0, 0), depths(0, 0));
  expect_writes_work();
  expect_code(post_read(), error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_CREDITS));
  expect_writes_work();
}

TEST_F(ReadDepth, ZeroAtThePassiveTargetFailsOnlyReads) {
  connect(depths(4, 4), depths(0, 4));
  expect_writes_work();
  expect_reads_fail();
}

TEST_F(ReadDepth, ZeroAtTheActiveTargetFailsOnlyReads) {
  prepare(depths(4, 4), depths(0, 4));
  support::connect(server, client_side, client);
  expect_writes_work();
  expect_reads_fail();
}

TEST_F(ReadDepth, OneWayIsEnoughForReads) {
  connect(depths(0, 2), depths(2, 0));
  expect_writes_work();
  expect_reads_work();
}

TEST_F(ReadDepth, CanBeRaisedFromZero) {
  prepare(depths(0, 0), depths(0, 0));
  modify_depths(client, 2, 2);
  modify_depths(server, 2, 2);
  establish();
  expect_writes_work();
  expect_reads_work();
}

TEST_F(ReadDepth, CanBeLoweredToZeroBetweenConnections) {
  connect();
  expect_writes_work();
  expect_reads_work();
  must(dat_ep_disconnect(client.handle, abrupt));
  for (const Endpoint& endpoint : {client, server}) {
    next_ending(endpoint.connect_evd);
    must(dat_ep_reset(endpoint.handle));
  }
  modify_depths(server, 0, 0);
  establish();
  EXPECT_EQ(server.query().ep_attr.max_rdma_read_in, 0);
  expect_writes_work();
  expect_reads_fail();
}

}  // namespace
}  // namespace conformance
