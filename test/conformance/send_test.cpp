// Sends and receives, and the checks that every post makes.
#include <array>
#include <vector>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

using Sends = TwoSides;

TEST_F(Sends, CompleteOnBothSides) {
  connect();
  const Buffer from = client_side.buffer(100);
  const Buffer into = server_side.buffer(200);
  from.fill(1);
  server.recv(into, 0xfeedfacecafebeef);
  client.send(from, 0x0123456789abcdef);

  const DAT_EVENT event = next_event(client.request_evd, DAT_DTO_COMPLETION_EVENT);
  const Completion& sent = event.event_data.dto_completion_event_data;
  EXPECT_EQ(event.evd_handle, client.request_evd);
  EXPECT_EQ(sent.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(sent.ep_handle, client.handle);
  EXPECT_EQ(sent.user_cookie.as_64, 0x0123456789abcdefU);
  EXPECT_EQ(sent.transfered_length, 100U);
  EXPECT_EQ(sent.operation, DAT_DTO_SEND);

  const Completion received = next_success(server.recv_evd);
  EXPECT_EQ(received.ep_handle, server.handle);
  EXPECT_EQ(received.user_cookie.as_64, 0xfeedfacecafebeefU);
  EXPECT_EQ(received.transfered_length, 100U);
  EXPECT_EQ(received.operation, DAT_DTO_RECEIVE);
  EXPECT_TRUE(into.slice(0, 100).holds(1));
  EXPECT_TRUE(into.slice(100, 100).is_zero());
}

TEST_F(Sends, OfEverySizeAndAlignmentArriveExactly) {
  constexpr std::size_t margin = 16;
  connect();
  const Buffer source = client_side.buffer(2 * mib + 2 * margin);
  const Buffer target = server_side.buffer(2 * mib + 3 * margin);
  std::vector<std::size_t> sizes;
  for (std::size_t size = 1; size <= 130; ++size) sizes.push_back(size);
  for (std::size_t size = 256; size <= 128 * kib; size *= 2) {
    sizes.insert(sizes.end(), {size - 1, size, size + 1});
  }
  sizes.push_back(2 * mib + 3);
  for (const std::size_t size : sizes) {
    SCOPED_TRACE(size);
    const Buffer from = source.slice(size % 5, size);
    const Buffer around = target.slice(size % 7, size + 2 * margin);
    from.fill(size);
    std::fill(around.bytes.begin(), around.bytes.end(), 0);
    server.recv(around.slice(margin, size + margin));
    client.send(from);
    ASSERT_EQ(next_success(server.recv_evd).transfered_length, size);
    next_success(client.request_evd);
    ASSERT_TRUE(around.slice(margin, size).holds(size));
    ASSERT_TRUE(around.slice(0, margin).is_zero() && around.slice(margin + size, margin).is_zero());
  }
}

TEST_F(Sends, MatchReceivesInOrder) {
  constexpr std::size_t count = 100;
  constexpr std::size_t room = 40 * kib;
  const auto size_of = [](std::size_t i) { return i % 10 == 3 ? room - i : 1 + i * 3; };
  connect();
  const Buffer from = client_side.buffer(count * room);
  const Buffer into = server_side.buffer(count * room);
  for (std::size_t i = 0; i < count; ++i) server.recv(into.slice(i * room, room), i);
  for (std::size_t i = 0; i < count; ++i) {
    from.slice(i * room, size_of(i)).fill(i);
    client.send(from.slice(i * room, size_of(i)), i);
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Completion received = next_success(server.recv_evd);
    ASSERT_EQ(received.user_cookie.as_64, i);
    ASSERT_EQ(received.transfered_length, size_of(i));
    ASSERT_TRUE(into.slice(i * room, size_of(i)).holds(i));
  }
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
}

TEST_F(Sends, CrossEachOther) {
  constexpr std::size_t size = 4 * mib;
  connect();
  exchange();
  const Buffer near = client_side.buffer(2 * size);
  const Buffer far = server_side.buffer(2 * size);
  near.slice(0, size).fill(1);
  far.slice(0, size).fill(2);
  client.recv(near.slice(size, size));
  server.recv(far.slice(size, size));
  client.send(near.slice(0, size));
  server.send(far.slice(0, size));
  for (const Endpoint& endpoint : {client, server}) {
    next_success(endpoint.request_evd);
    next_success(endpoint.recv_evd);
  }
  EXPECT_TRUE(near.slice(size, size).holds(2));
  EXPECT_TRUE(far.slice(size, size).holds(1));
}

TEST_F(Sends, ProgressByDequeueAlone) {
  connect();
  const Buffer near = client_side.buffer(16);
  const Buffer far = server_side.buffer(8);
  for (std::uint64_t round = 0; round < 50; ++round) {
    near.slice(0, 8).fill(round);
    client.recv(near.slice(8, 8));
    server.recv(far);
    client.send(near.slice(0, 8));
    poll_event(server.recv_evd);
    server.send(far);
    for (DAT_EVD_HANDLE evd : {client.recv_evd, client.request_evd, server.request_evd}) {
      poll_event(evd);
    }
    ASSERT_TRUE(near.slice(8, 8).holds(round));
  }
}

TEST_F(Sends, UseReceivesPostedBeforeTheConnection) {
  prepare();
  const Buffer from = client_side.buffer(32);
  const Buffer into = server_side.buffer(32);
  from.fill(1);
  server.recv(into, 7);
  must(dat_ep_reset(server.handle));
  establish();
  client.send(from);
  expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 7, 1);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Sends, GatherAndScatterInArrayOrder) {
  for (const std::size_t unit : {std::size_t{3}, 20 * kib + 1}) {
    connect();
    const Buffer from = client_side.buffer(6 * unit);
    const Buffer into = server_side.buffer(12 * unit);
    const Bytes expected = client_side.memory(6 * unit);
    fill(expected, 1);
    std::copy_n(expected.begin(), unit, from.bytes.begin() + 5 * unit);
    std::copy_n(expected.begin() + unit, 5 * unit, from.bytes.begin());
    std::array gather{from.slice(5 * unit, unit).local(), from.slice(0, 2 * unit).local(),
                      from.slice(2 * unit, 3 * unit).local()};
    std::array scatter{into.slice(8 * unit, 4 * unit).local(), into.slice(0, 3 * unit).local(),
                       into.slice(4 * unit, 4 * unit).local()};
    must(dat_ep_post_recv(server.handle, 3, scatter.data(), cookie(0), no_flags));
    must(dat_ep_post_send(client.handle, 3, gather.data(), cookie(0), no_flags));
    EXPECT_EQ(next_success(server.recv_evd).transfered_length, 6 * unit);
    EXPECT_TRUE(std::equal(expected.begin(), expected.begin() + 4 * unit, &into.bytes[8 * unit]));
    EXPECT_TRUE(std::equal(expected.begin() + 4 * unit, expected.end(), into.bytes.begin()));
    EXPECT_TRUE(into.slice(2 * unit, 6 * unit).is_zero());
  }
}

TEST_F(Sends, OfNothingStillUseAReceive) {
  connect();
  const Buffer into = server_side.buffer(8);
  must(dat_ep_post_recv(server.handle, 0, nullptr, cookie(0), no_flags));
  server.recv(into, 1);
  for (std::uint64_t id = 0; id < 2; ++id) {
    must(dat_ep_post_send(client.handle, 0, nullptr, cookie(id), no_flags));
    const Completion received = next_success(server.recv_evd);
    EXPECT_EQ(received.user_cookie.as_64, id);
    EXPECT_EQ(received.transfered_length, 0U);
  }
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  EXPECT_TRUE(into.is_zero());
}

TEST_F(Sends, IgnoreTheAddressAndKeyOfAnEmptySegment) {
  constexpr DAT_LMR_TRIPLET empty{0xdead, 0, 0xbeef};
  connect();
  const Buffer from = client_side.buffer(16);
  const Buffer into = server_side.buffer(16);
  from.fill(1);
  std::array gather{empty, from.local(), empty};
  std::array scatter{into.slice(0, 5).local(), empty, into.slice(5, 11).local()};
  must(dat_ep_post_recv(server.handle, 3, scatter.data(), cookie(0), no_flags));
  must(dat_ep_post_send(client.handle, 3, gather.data(), cookie(0), no_flags));
  EXPECT_EQ(next_success(server.recv_evd).transfered_length, 16U);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Sends, LeaveTheSegmentArrayAsAdvertised) {
  connect();
  const Buffer from = client_side.buffer(mib);
  const Buffer into = server_side.buffer(mib);
  from.fill(1);
  DAT_LMR_TRIPLET scatter = into.local();
  DAT_LMR_TRIPLET gather = from.local();
  const bool reusable = client_side.provider().iov_ownership_on_return == DAT_IOV_CONSUMER;
  must(dat_ep_post_recv(server.handle, 1, &scatter, cookie(0), no_flags));
  if (reusable) scatter = {};
  must(dat_ep_post_send(client.handle, 1, &gather, cookie(0), no_flags));
  if (reusable) gather = {};
  next_success(server.recv_evd);
  next_success(client.request_evd);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Sends, SuppressedRaiseNoEventAndFreeTheirSlots) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_request_dtos = 4;
  connect(attributes);
  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
  for (std::uint64_t round = 0; round < 10; ++round) {
    for (std::uint64_t id = 0; id < 4; ++id) server.recv(into, id);
    for (int i = 0; i < 3; ++i) client.send(from, 99, DAT_COMPLETION_SUPPRESS_FLAG);
    client.send(from, round);
    expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 0, 4);
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, round, 1);
  }
  must_be_empty(client.request_evd);
}

TEST_F(Sends, LongerThanTheReceiveBreakTheConnection) {
  for (const std::size_t room : {std::size_t{16}, 100 * kib}) {
    SCOPED_TRACE(room);
    connect();
    const Buffer from = client_side.buffer(room + 1);
    const Buffer into = server_side.buffer(2 * room);
    from.fill(1);
    server.recv(into.slice(0, room), 0);
    server.recv(into.slice(room, room), 1);
    client.send(from);
    expect_completions(server.recv_evd, DAT_DTO_ERR_LOCAL_LENGTH, 0, 1);
    expect_completions(server.recv_evd, DAT_DTO_ERR_FLUSHED, 1, 1);
    expect_refused();
    EXPECT_TRUE(into.slice(room, room).is_zero());
  }
}

TEST_F(Sends, NeedNoEvdForAStreamThatIsNotWanted) {
  prepare();
  client = client_side.endpoint_on({.connect_evd = client.connect_evd});
  establish();
  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
  from.fill(1);
  server.recv(into);
  client.send(from);
  next_success(server.recv_evd);
  EXPECT_TRUE(into.holds(1));
}

/// The four posts that take local segments, with their arguments in one order.
struct Post {
  const char* name;
  bool writes_locally;
  DAT_RETURN (*call)(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*, const DAT_RMR_TRIPLET*);
};

constexpr std::array<Post, 4> posts{{
    {"recv", true,
     [](DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local, const DAT_RMR_TRIPLET*) {
       return dat_ep_post_recv(ep, count, local, cookie(0), no_flags);
     }},
    {"send", false,
     [](DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local, const DAT_RMR_TRIPLET*) {
       return dat_ep_post_send(ep, count, local, cookie(0), no_flags);
     }},
    {"rdma_write", false,
     [](DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local, const DAT_RMR_TRIPLET* remote) {
       return dat_ep_post_rdma_write(ep, count, local, cookie(0), remote, no_flags);
     }},
    {"rdma_read", true,
     [](DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local, const DAT_RMR_TRIPLET* remote) {
       return dat_ep_post_rdma_read(ep, count, local, cookie(0), remote, no_flags);
     }},
}};

/// A refused post leaves nothing queued, and the connection sound.
class PostChecks : public TwoSides {
 protected:
  PostChecks() { connect(); }

  void TearDown() override {
    if (HasFailure()) return;
    DAT_BOOLEAN recv_idle = DAT_FALSE;
    DAT_BOOLEAN request_idle = DAT_FALSE;
    must(dat_ep_get_status(client.handle, nullptr, &recv_idle, &request_idle));
    EXPECT_TRUE(recv_idle == DAT_TRUE && request_idle == DAT_TRUE);
    exchange();
  }

  void expect_all_refuse(DAT_LMR_TRIPLET segment, DAT_RETURN_TYPE expected, Where where = {}) {
    for (const Post& post : posts) {
      SCOPED_TRACE(post.name);
      expect_type(post.call(client.handle, 1, &segment, &remote), expected, where);
    }
  }

  const Buffer local = client_side.buffer(64);
  const DAT_RMR_TRIPLET remote = server_side.buffer(64).remote();
};

TEST_F(PostChecks, SegmentCountAndArray) {
  const DAT_IA_ATTR& limits = client_side.limits();
  const DAT_COUNT too_many =
      1 + std::max({limits.max_iov_segments_per_dto, limits.max_iov_segments_per_rdma_read,
                    limits.max_iov_segments_per_rdma_write});
  std::vector segments(static_cast<std::size_t>(too_many), local.slice(0, 1).local());
  const DAT_RMR_TRIPLET as_long = server_side.buffer(segments.size()).remote();
  for (const Post& post : posts) {
    SCOPED_TRACE(post.name);
    expect_code(post.call(client.handle, -1, segments.data(), &remote), bad_argument(2));
    expect_code(post.call(client.handle, too_many, segments.data(), &as_long), bad_argument(2));
    expect_code(post.call(client.handle, 1, nullptr, &remote), bad_argument(3));
  }
}

TEST_F(PostChecks, SegmentsLieInTheirLmr) {
  expect_all_refuse({local.address() + 1, 64, local.lmr_context}, DAT_INVALID_PARAMETER);
  expect_all_refuse({local.address() - 1, 64, local.lmr_context}, DAT_INVALID_PARAMETER);
  expect_all_refuse({~DAT_VADDR{31}, 64, local.lmr_context}, DAT_INVALID_PARAMETER);
}

TEST_F(PostChecks, KeysAreLive) {
  const Buffer freed = client_side.buffer(64);
  must(dat_lmr_free(freed.lmr));
  expect_all_refuse(freed.local(), DAT_PRIVILEGES_VIOLATION);
  expect_all_refuse({local.address(), 64, ~local.lmr_context}, DAT_PRIVILEGES_VIOLATION);
}

TEST_F(PostChecks, LmrsShareTheEndpointsPz) {
  const Buffer foreign = client_side.buffer(64, Adapter::all_rights, client_side.new_pz());
  expect_all_refuse(foreign.local(), DAT_PROTECTION_VIOLATION);
}

TEST_F(PostChecks, TargetsAreWritable) {
  DAT_LMR_TRIPLET read_only = client_side.buffer(64, DAT_MEM_PRIV_LOCAL_READ_FLAG).local();
  for (const Post& post : posts) {
    if (!post.writes_locally) continue;
    expect_type(post.call(client.handle, 1, &read_only, &remote), DAT_PRIVILEGES_VIOLATION);
  }
}

TEST_F(PostChecks, EverySegmentIsChecked) {
  std::array segments{local.slice(0, 32).local(), local.slice(32, 32).local()};
  segments[1].virtual_address += 1;
  for (const Post& post : posts) {
    expect_type(post.call(client.handle, 2, segments.data(), &remote), DAT_INVALID_PARAMETER);
  }
}

TEST_F(PostChecks, RdmaNeedsARemoteBufferThatFits) {
  DAT_LMR_TRIPLET whole = local.local();
  DAT_LMR_TRIPLET half = local.slice(0, 32).local();
  const DAT_RMR_TRIPLET small{remote.virtual_address, 63, remote.rmr_context};
  expect_code(dat_ep_post_rdma_write(client.handle, 1, &whole, {}, nullptr, no_flags),
              bad_argument(5));
  expect_code(dat_ep_post_rdma_read(client.handle, 1, &whole, {}, nullptr, no_flags),
              bad_argument(5));
  expect_type(dat_ep_post_rdma_write(client.handle, 1, &whole, {}, &small, no_flags),
              DAT_LENGTH_ERROR);
  expect_type(dat_ep_post_rdma_read(client.handle, 1, &half, {}, &remote, no_flags),
              DAT_LENGTH_ERROR);
}

TEST_F(PostChecks, FlagsSuitTheOperation) {
  DAT_LMR_TRIPLET segment = local.local();
  const auto send = [&](DAT_COMPLETION_FLAGS flags) {
    return dat_ep_post_send(client.handle, 1, &segment, {}, flags);
  };
  const auto recv = [&](DAT_COMPLETION_FLAGS flags) {
    return dat_ep_post_recv(client.handle, 1, &segment, {}, flags);
  };
  expect_code(send(DAT_COMPLETION_UNSIGNALLED_FLAG), bad_argument(5));
  expect_code(recv(DAT_COMPLETION_UNSIGNALLED_FLAG), bad_argument(5));
  expect_code(recv(DAT_COMPLETION_SUPPRESS_FLAG), bad_argument(5));
}

}  // namespace
}  // namespace conformance
