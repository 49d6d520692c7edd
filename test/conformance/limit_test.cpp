// Advertised limits are true, inputs are never changed, and a failure explains itself.
#include <sys/resource.h>

#include <array>
#include <cstring>
#include <vector>

#include "test/conformance/fixture.hpp"
#include "test/conformance/usage.hpp"

namespace conformance {
namespace {

/// An attribute of an endpoint, and the attribute of the IA that bounds it.
struct Limit {
  const char* name;
  DAT_COUNT DAT_EP_ATTR::*attribute;
  DAT_COUNT DAT_IA_ATTR::*bound;
};

constexpr std::array<Limit, 8> endpoint_limits{{
    {"max_recv_dtos", &DAT_EP_ATTR::max_recv_dtos, &DAT_IA_ATTR::max_dto_per_ep},
    {"max_request_dtos", &DAT_EP_ATTR::max_request_dtos, &DAT_IA_ATTR::max_dto_per_ep},
    {"max_recv_iov", &DAT_EP_ATTR::max_recv_iov, &DAT_IA_ATTR::max_iov_segments_per_dto},
    {"max_request_iov", &DAT_EP_ATTR::max_request_iov, &DAT_IA_ATTR::max_iov_segments_per_dto},
    {"max_rdma_read_in", &DAT_EP_ATTR::max_rdma_read_in, &DAT_IA_ATTR::max_rdma_read_per_ep_in},
    {"max_rdma_read_out", &DAT_EP_ATTR::max_rdma_read_out, &DAT_IA_ATTR::max_rdma_read_per_ep_out},
    {"max_rdma_read_iov", &DAT_EP_ATTR::max_rdma_read_iov,
     &DAT_IA_ATTR::max_iov_segments_per_rdma_read},
    {"max_rdma_write_iov", &DAT_EP_ATTR::max_rdma_write_iov,
     &DAT_IA_ATTR::max_iov_segments_per_rdma_write},
}};

/// `count` pieces of a buffer, with a gap after each.
std::vector<DAT_LMR_TRIPLET> scattered(const Buffer& buffer, std::size_t count, std::size_t piece) {
  std::vector<DAT_LMR_TRIPLET> segments;
  for (std::size_t i = 0; i < count; ++i)
    segments.push_back(buffer.slice(2 * i * piece, piece).local());
  return segments;
}

class Limits : public TwoSides {
 protected:
  [[nodiscard]] DAT_EP_ATTR largest() const {
    DAT_EP_ATTR attributes{.max_message_size = limits.max_message_size,
                           .max_rdma_size = limits.max_rdma_size};
    for (const Limit& limit : endpoint_limits) attributes.*limit.attribute = limits.*limit.bound;
    return attributes;
  }

  DAT_RETURN create(const DAT_EP_ATTR& attributes) {
    DAT_EP_HANDLE made = DAT_HANDLE_NULL;
    return dat_ep_create(client_side.ia(), client_side.pz(), nullptr, nullptr, nullptr, &attributes,
                         &made);
  }

  /// The last failure holds each of these words, on a provider that tells causes.
  void expect_explained(std::initializer_list<std::string> words) const {
    const std::string sentence = last_failure() != nullptr ? last_failure() : "";
    if (!has(feature::diagnostics)) return;
    for (const std::string& word : words) {
      EXPECT_NE(sentence.find(word), std::string::npos) << '"' << sentence << "\" lacks " << word;
    }
  }

  /// Writes scattered pieces to the server, and reads them back into scattered pieces.
  void check_scattered_rdma(std::size_t count, std::size_t piece) {
    const Buffer from = client_side.buffer(2 * count * piece);
    const Buffer into = client_side.buffer(2 * count * piece);
    const Buffer target = server_side.buffer(count * piece);
    const DAT_RMR_TRIPLET remote = target.remote();
    for (std::size_t i = 0; i < count; ++i) from.slice(2 * i * piece, piece).fill(i);
    const auto segments = static_cast<DAT_COUNT>(count);
    std::vector gather = scattered(from, count, piece);
    std::vector scatter = scattered(into, count, piece);
    must(dat_ep_post_rdma_write(client.handle, segments, gather.data(), cookie(0), &remote,
                                no_flags));
    EXPECT_EQ(next_success(client.request_evd).transfered_length, target.size());
    must(dat_ep_post_rdma_read(client.handle, segments, scatter.data(), cookie(1), &remote,
                               no_flags));
    EXPECT_EQ(next_success(client.request_evd).transfered_length, target.size());
    exchange();
    for (std::size_t i = 0; i < count; ++i)
      ASSERT_TRUE(target.slice(i * piece, piece).holds(i)) << i;
    EXPECT_EQ(std::memcmp(into.bytes.data(), from.bytes.data(), from.size()), 0);
  }

  const DAT_IA_ATTR& limits = client_side.limits();
};

TEST_F(Limits, OneStructureMakesAnyNumberOfEndpoints) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_recv_dtos = attributes.max_request_dtos = 33;
  attributes.max_recv_iov = attributes.max_request_iov = 3;
  std::array<char, sizeof attributes> before{};
  std::memcpy(before.data(), &attributes, sizeof attributes);
  for (int i = 0; i < 3; ++i) {
    connect(attributes, attributes);
    exchange();
  }
  EXPECT_EQ(std::memcmp(before.data(), &attributes, sizeof attributes), 0);
}

TEST_F(Limits, WhatAQueryReportsIsAcceptedBack) {
  for (const DAT_EP_ATTR& asked : {DAT_EP_ATTR{}, modest_attributes(), largest()}) {
    connect(asked, asked);
    const DAT_EP_PARAM reported = client.query();
    prepare(reported.ep_attr, server.query().ep_attr);
    must(dat_ep_modify(client.handle, DAT_EP_FIELD_EP_ATTR_ALL, &reported));
    const DAT_EP_ATTR again = client.query().ep_attr;
    for (const Limit& limit : endpoint_limits) {
      EXPECT_EQ(again.*limit.attribute, reported.ep_attr.*limit.attribute) << limit.name;
    }
  }
}

TEST_F(Limits, InputsAreNeverChanged) {
  connect();
  const Buffer local = client_side.buffer(64);
  const Buffer far = server_side.buffer(64);
  std::array segments{local.slice(0, 0).local(), local.slice(0, 64).local()};
  const std::array before = segments;
  DAT_RMR_TRIPLET remote = far.remote();
  must(dat_ep_post_rdma_write(client.handle, 2, segments.data(), {}, &remote, no_flags));
  next_success(client.request_evd);
  EXPECT_EQ(std::memcmp(segments.data(), before.data(), sizeof before), 0);
  EXPECT_TRUE(remote.virtual_address == far.address() && remote.segment_length == 64);
  if (!has(feature::srqs)) return;
  DAT_SRQ_ATTR attributes{.max_recv_dtos = 5, .max_recv_iov = 1};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  must(dat_srq_create(client_side.ia(), client_side.pz(), &attributes, &srq));
  EXPECT_TRUE(attributes.max_recv_dtos == 5 && attributes.max_recv_iov == 1);
}

TEST_F(Limits, TheAdvertisedMaximaAreReachedTogether) {
  constexpr std::size_t piece = 5;
  prepare();
  server.recv_evd =
      server_side.evd(DAT_EVD_DTO_FLAG, std::min(limits.max_dto_per_ep, limits.max_evd_qlen));
  client = client_side.endpoint(largest());
  server = server_side.endpoint_on(server, largest());
  establish();
  check_scattered_rdma(static_cast<std::size_t>(std::min(limits.max_iov_segments_per_rdma_read,
                                                         limits.max_iov_segments_per_rdma_write)),
                       piece);

  const DAT_COUNT segments = limits.max_iov_segments_per_dto;
  const auto count = static_cast<std::size_t>(segments);
  const Buffer from = client_side.buffer(2 * count * piece);
  const Buffer into = server_side.buffer(2 * count * piece);
  for (std::size_t i = 0; i < count; ++i) from.slice(2 * i * piece, piece).fill(i);
  std::vector gather = scattered(from, count, piece);
  std::vector scatter = scattered(into, count, piece);
  for (DAT_COUNT i = 0; i < limits.max_dto_per_ep; ++i) {
    must(dat_ep_post_recv(server.handle, segments, scatter.data(), {}, no_flags));
  }
  must(dat_ep_post_send(client.handle, segments, gather.data(), {}, no_flags));
  next_success(server.recv_evd);
  EXPECT_EQ(std::memcmp(into.bytes.data(), from.bytes.data(), from.size()), 0);
}

TEST_F(Limits, TheRequestQueueTakesItsAdvertisedDepth) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_request_dtos = limits.max_dto_per_ep;
  connect(attributes);
  const Buffer local = client_side.buffer(1);
  const DAT_RMR_TRIPLET remote = server_side.buffer(1).remote();
  // No read completes behind a send that waits, so the queue really fills.
  has(feature::sends_wait) ? client.send(local) : client.read(local, remote);
  for (DAT_COUNT i = 1; i < limits.max_dto_per_ep; ++i) client.read(local, remote);
  expect_state(client, DAT_EP_STATE_CONNECTED);
}

TEST_F(Limits, AsManyReadsAsAdvertisedAreServed) {
  DAT_EP_ATTR attributes = modest_attributes();
  const DAT_COUNT depth = std::min(limits.max_rdma_read_per_ep_in, limits.max_rdma_read_per_ep_out);
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = attributes.max_request_dtos = depth;
  connect(attributes, attributes);
  const auto count = static_cast<std::size_t>(depth);
  const Buffer source = server_side.buffer(count * 8);
  const Buffer into = client_side.buffer(count * 8);
  source.fill(1);
  publish(server_side, source);
  for (std::size_t i = 0; i < count; ++i)
    client.read(into.slice(i * 8, 8), source.slice(i * 8, 8).remote(), i);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
  EXPECT_TRUE(into.holds(1));
}

TEST_F(Limits, OnePastAnEndpointsLimitIsRefusedByName) {
  for (const Limit& limit : endpoint_limits) {
    SCOPED_TRACE(limit.name);
    DAT_EP_ATTR attributes = modest_attributes();
    attributes.*limit.attribute = limits.*limit.bound + 1;
    expect_code(create(attributes), bad_argument(6));
    expect_explained({limit.name, std::to_string(limits.*limit.bound)});
  }
}

TEST_F(Limits, AnEvdReachesItsLimitAndNoMore) {
  DAT_EVD_HANDLE evd = client_side.evd(DAT_EVD_DTO_FLAG, limits.max_evd_qlen);
  expect_code(dat_evd_resize(evd, limits.max_evd_qlen + 1), bad_argument(2));
  expect_code(
      dat_evd_create(client_side.ia(), limits.max_evd_qlen + 1, nullptr, DAT_EVD_DTO_FLAG, &evd),
      error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD));
  expect_explained({"max_evd_qlen", std::to_string(limits.max_evd_qlen)});
}

/// As many as an endpoint takes, unless the provider names a lower limit.
DAT_COUNT most_srq_segments(const Adapter& adapter) {
  const DAT_PROVIDER_ATTR& provider = adapter.provider();
  for (const DAT_NAMED_ATTR& attribute :
       std::span(provider.provider_specific_attr, provider.num_provider_specific_attr)) {
    if (attribute.name == std::string_view("DAPPLE_MAX_SRQ_IOV")) return std::stoi(attribute.value);
  }
  return adapter.limits().max_iov_segments_per_dto;
}

TEST_F(Limits, AnSrqReachesItsLimitAndNoMore) {
  require(feature::srqs);
  DAT_SRQ_ATTR attributes{limits.max_recv_per_srq, most_srq_segments(client_side), 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  must(dat_srq_create(client_side.ia(), client_side.pz(), &attributes, &srq));
  DAT_LMR_TRIPLET segment = client_side.buffer(8).local();
  for (DAT_COUNT i = 0; i < limits.max_recv_per_srq; ++i)
    must(dat_srq_post_recv(srq, 1, &segment, {}));
  ++attributes.max_recv_dtos;
  expect_code(dat_srq_create(client_side.ia(), client_side.pz(), &attributes, &srq),
              bad_argument(3));
  expect_explained({"max_recv_dtos", std::to_string(limits.max_recv_per_srq)});
  attributes = {1, attributes.max_recv_iov + 1, 0};
  expect_code(dat_srq_create(client_side.ia(), client_side.pz(), &attributes, &srq),
              bad_argument(3));
  expect_explained({"max_recv_iov", std::to_string(attributes.max_recv_iov - 1)});
}

TEST_F(Limits, AMessagePastTheLimitIsRefused) {
  connect(largest());
  const Buffer piece = client_side.buffer(16 * mib);
  const DAT_RMR_TRIPLET remote{0, ~DAT_SEG_LENGTH{0}, 1};
  // One buffer, named often enough, is as long as need be.
  const std::size_t count = limits.max_rdma_size / piece.size() + 1;
  if (count > static_cast<std::size_t>(limits.max_iov_segments_per_rdma_write)) {
    skip("the limit cannot be passed with the segments that a write takes");
  }
  std::vector segments(count, piece.local());
  expect_type(dat_ep_post_rdma_write(client.handle, static_cast<DAT_COUNT>(count), segments.data(),
                                     {}, &remote, no_flags),
              DAT_LENGTH_ERROR);
  exchange();
}

TEST_F(Limits, OneRdmaTakes256ScatteredBuffers) {
  ASSERT_GE(limits.max_iov_segments_per_rdma_write, 256);
  ASSERT_GE(limits.max_iov_segments_per_rdma_read, 256);
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_request_dtos = 1;
  attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 256;
  connect(attributes);
  check_scattered_rdma(33, 100);
  check_scattered_rdma(256, 1);
  check_scattered_rdma(256, 4 * kib);
}

using Usage = Limits;

TEST_F(Usage, TellsHowManyObjectsAreInUse) {
  require(feature::diagnostics);
  connect();
  const Endpoint spare = client_side.endpoint();
  const Buffer buffer = client_side.buffer(10 * kib);
  must(dat_ep_free(spare.handle));
  const DAPPLE_USAGE usage = *usage_of(client_side);
  EXPECT_EQ(usage.pzs.live, 1U);
  EXPECT_EQ(usage.eps.live, 1U);
  EXPECT_EQ(usage.eps.peak, 2U);
  EXPECT_EQ(usage.eps.limit, static_cast<DAT_UINT64>(limits.max_eps));
  EXPECT_EQ(usage.connections.live, 1U);
  EXPECT_EQ(usage.lmrs.live, 1U);
  EXPECT_GE(usage.registered_bytes.live, buffer.size());
  must(dat_lmr_free(buffer.lmr));
  EXPECT_EQ(usage_of(client_side)->registered_bytes.live, 0U);
}

TEST_F(Usage, CountsTraffic) {
  require(feature::diagnostics);
  connect();
  const Buffer local = client_side.buffer(100);
  const Buffer remote = server_side.buffer(100);
  client.write(local, remote.remote(), 0);
  client.read(local.slice(0, 10), remote.slice(0, 10).remote(), 1,
              DAT_COMPLETION_BARRIER_FENCE_FLAG);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
  exchange();
  client.recv(local);
  must(dat_ep_disconnect(client.handle, abrupt));
  next_completion(client.recv_evd, DAT_DTO_ERR_FLUSHED);
  const DAPPLE_USAGE usage = *usage_of(client_side);
  EXPECT_EQ(usage.rdma_writes.bytes, 100U);
  EXPECT_EQ(usage.rdma_reads.bytes, 10U);
  EXPECT_EQ(usage.sends.operations, 1U);
  EXPECT_EQ(usage.failed_operations, 1U);
  EXPECT_EQ(usage_of(server_side)->receives.bytes, usage.sends.bytes);
}

TEST_F(Usage, AnEventThatReportsAFailureHasACause) {
  require(feature::diagnostics);
  connect();
  server.recv(server_side.buffer(8));
  client.send(client_side.buffer(16));
  expect_code(dat_pz_free(nullptr), bad_handle(DAT_INVALID_HANDLE_PZ));
  const std::string unrelated = last_failure();
  next_event(server.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_NE(last_failure(), unrelated);
  EXPECT_STRNE(last_failure(), "");
}

/// Lowers the limit on descriptors for as long as it lives.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    must_syscall(getrlimit(RLIMIT_NOFILE, &before_), "getrlimit");
    const rlimit lowered{limit, before_.rlim_max};
    must_syscall(setrlimit(RLIMIT_NOFILE, &lowered), "setrlimit");
  }
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &before_); }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;

 private:
  rlimit before_{};
};

TEST_F(Usage, RunningOutNamesTheResourceTheLimitAndTheCure) {
  require(feature::diagnostics);
  constexpr int limit = 123;
  DAT_RETURN code = DAT_SUCCESS;
  DAT_FD fd = -1;
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  {
    const DescriptorLimit lowered(limit);
    for (int i = 0; i <= limit && code == DAT_SUCCESS; ++i)
      code = dat_cno_fd_create(client_side.ia(), &fd, &cno);
  }
  expect_type(code, DAT_INSUFFICIENT_RESOURCES);
  expect_explained({"descriptor", std::to_string(limit), "ulimit -n"});
  must(dat_cno_fd_create(client_side.ia(), &fd, &cno));
}

}  // namespace
}  // namespace conformance
